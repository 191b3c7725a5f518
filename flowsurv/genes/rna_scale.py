"""The scale of a model's RNA features, and what its card carries to put new samples on it."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from flowsurv.genes.reference import Reference, unpack
from flowsurv.genes.tissues import Atlas
from flowsurv.genes.units import Z_SCORES

AS_GIVEN = "as given"
TRAINING = "training"
"""The reference that a model trained on raw values makes of its own patients."""
MIN_GENES = 50
"""Fewer genes cannot tell a sample's depth."""
TYPE_SCORES = np.linspace(-2.6, 2.6, 14)
"""The normal scores at which a cancer type's quantiles are kept."""


class RnaScale(BaseModel):
    """Arrays are packed, and follow the order of the model's RNA features."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    unit: str = Z_SCORES
    """Of the training table. Z-scores and values `as given` are used as they are; others go through `own_depth`."""
    references: dict[str, Reference] = {}
    types: dict[str, str] = {}
    """[genes, TYPE_SCORES] quantiles of the training table, for each cancer type that has its own reference."""
    lengths: str | None = None
    """Relative to the median gene."""
    gdc: dict[str, Reference] = {}
    """For a reference whose tumours went through another pipeline than GDC's, its counterpart from GDC's medians."""
    atlas: Atlas | None = None
    """What tells whether a raw profile is of this model's cancer."""

    @property
    def is_raw(self) -> bool:
        return self.unit not in (Z_SCORES, AS_GIVEN)

    def check_size(self, genes: int) -> None:
        references = (*self.references.values(), *self.gdc.values())
        arrays = [self.lengths, *(a for r in references for a in (r.mean, r.sd, r.score_mean, r.score_sd))]
        sizes = {unpack(a).size for a in arrays if a} | {unpack(a).size / len(TYPE_SCORES) for a in self.types.values()}
        sizes |= {self.atlas.logs().shape[1]} if self.atlas else set()
        if sizes - {genes}:
            raise ValueError("its RNA references do not fit its genes")


def own_depth(linear: np.ndarray, typical: np.ndarray | None = None) -> np.ndarray:
    """Log expression relative to each sample's own well-expressed genes, so that no patient affects another's values.

    `typical` log expression corrects for the genes that a sample lacks.
    """
    depth = _upper_level(linear)
    if typical is not None and np.isnan(linear).any():
        usual = np.exp(typical)[None]
        depth *= _upper_level(usual) / _upper_level(np.where(np.isnan(linear), np.nan, usual))
    return np.log1p(1000 * linear / depth)


def _upper_level(linear: np.ndarray) -> np.ndarray:
    """The geometric mean of each row's quantiles from 60% to 98%, of those above zero."""
    last = np.maximum(np.isfinite(linear).sum(1, keepdims=True) - 1, 0)
    upper = np.take_along_axis(np.sort(linear, 1), (np.linspace(0.6, 0.98, 96) * last).round().astype(int), 1)
    return np.exp(np.ma.log(np.ma.masked_invalid(upper)).mean(1).filled(0))[:, None]


def at_scores(quantiles: np.ndarray, knots: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[samples, genes] values at these normal scores, from [genes, knots] quantiles at evenly spaced scores."""
    place = np.clip((np.nan_to_num(scores) - knots[0]) / (knots[1] - knots[0]), 0, len(knots) - 1)
    low, genes = np.minimum(place.astype(int), len(knots) - 2), np.arange(len(quantiles))
    below, above = quantiles[genes, low], quantiles[genes, low + 1]
    return np.where(np.isnan(scores), np.nan, below + (place - low) * (above - below))
