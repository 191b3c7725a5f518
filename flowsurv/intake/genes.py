"""A gene file's samples, as profiles that fit a model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from flowsurv.checkpoint import Checkpoint
from flowsurv.errors import FlowSurvError
from flowsurv.genes.read import read_profiles

MIN_COVERAGE = 0.15
_MAX_MEDIAN_SCORE = 1.3


@dataclass(frozen=True, eq=False)
class GeneInput:
    """One sample: the model's features in order, on the training table's scale, NaN where unknown."""

    sample: str
    values: np.ndarray
    warnings: list[str]


def read_genes(model: Checkpoint, path: Path) -> list[GeneInput]:
    features = model.card.layout.genes
    if not features:
        raise FlowSurvError("This model was trained without genes, so it cannot take them.")
    table = read_profiles(path, features).reindex(columns=features)
    values = table.to_numpy(np.float32)
    known = np.isfinite(values).sum(1)
    if not len(known) or known.min() < MIN_COVERAGE * len(features):
        who = f" for {table.index[known.argmin()]}" if known.any() else ""
        raise FlowSurvError(
            f"{path.name} has {min(known, default=0)} of this model's {len(features)} gene features{who}; at least "
            f"{MIN_COVERAGE:.0%} are needed. Features are named like {features[0]}, and a bare symbol means RNA."
        )
    _check_scale(model, values, list(table.index), path.name)
    return [
        GeneInput(str(sample), row, _coverage_warnings(count, len(features)))
        for sample, row, count in zip(table.index, values, known, strict=True)
    ]


def _coverage_warnings(known: int, features: int) -> list[str]:
    return (
        []
        if known == features
        else [f"{known} of the model's {features} gene features were found; the rest count as unknown."]
    )


def _check_scale(model: Checkpoint, values: np.ndarray, samples: list[str], source: str) -> None:
    """Counts, TPM or their logs would give a confident wrong answer from a model of z-scores."""
    scaler = next(iter(model.folds.values())).gene_scaler
    if not scaler.is_rna.any():
        return
    raw = torch.from_numpy(values).to(scaler.knots)
    rna = raw[:, scaler.is_rna]
    shifted = scaler.ranked(raw)[:, scaler.is_rna].nanmedian(1).values.abs() > _MAX_MEDIAN_SCORE
    unsigned = ((scaler.knots < 0).float().mean() > 0.3) & (rna.isfinite().sum(1) >= 50) & ~(rna < 0).any(1)
    if (wrong := shifted | unsigned).any():
        raise FlowSurvError(
            f"The RNA values of {samples[int(wrong.int().argmax())]} in {source} are not on the scale that this model "
            "was trained on. The shipped models take per-gene z-scores, not counts, TPM or their logs."
        )
