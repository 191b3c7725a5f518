"""Fingerprints of patients' data, by which a patient is known again under any name.

Of the genes, up to 256 values are kept, each rounded to a fine step and taken modulo 16, which tells equal from unequal
but not high from low. Of the slide, up to 64 extremes are kept: the largest or smallest value that a feature takes in
any tile. They do not depend on the order of the tiles, and a part of the tiles, such as one of two slides, keeps a part
of them.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowsurv.genes.reference import row_medians
from flowsurv.runtime.blocks import by_columns

_GENE_PROBES, _TILE_PROBES = 256, 64
_STEPS, _CODES, _UNKNOWN = 8, 16, 255
_CLEAR_LEAD, _CLEAR_RATIO = 10, 4
"""Genes match if everyone else differs in 10 more values than four times as many as the match does."""
_TILE_TOLERANCE = 0.05
"""As a share of how much an extreme varies between patients."""
_FEWEST_EXTREMES = 8


class Likeness(NamedTuple):
    """One input against each known patient. Where neither is true, the two cannot be compared."""

    same: np.ndarray
    """The input is that patient's, whatever its name."""
    differs: np.ndarray
    """The input is not that patient's, whatever its name."""

    @classmethod
    def unknown(cls, patients: int) -> "Likeness":
        return cls(np.zeros(patients, bool), np.zeros(patients, bool))


def extremes(tiles: np.ndarray) -> np.ndarray:
    """Each feature's largest value, then its smallest with the sign turned. NaN for a bag without tiles."""
    return np.r_[tiles.max(0), -tiles.min(0)] if len(tiles) else np.full(2 * tiles.shape[1], np.nan)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """One row a patient. `gene_probes` and `tile_probes` say which of the genes and of the `extremes` are kept."""

    gene_probes: np.ndarray
    gene_scale: np.ndarray
    genes: np.ndarray
    tile_probes: np.ndarray
    tile_scale: np.ndarray
    tiles: np.ndarray

    @classmethod
    def of(cls, genes: np.ndarray, tile_extremes: np.ndarray) -> "Fingerprints":
        """From [patients, genes] and [patients, extremes], with NaN for what a patient lacks."""
        gene_probes, gene_scale = _probes(genes, _GENE_PROBES)
        tile_probes, tile_scale = _probes(tile_extremes, _TILE_PROBES)
        codes = _codes(genes[:, gene_probes], gene_scale)
        tiles = _standard(tile_extremes[:, tile_probes], tile_scale).astype(np.float16)
        return cls(gene_probes, gene_scale, codes, tile_probes, tile_scale, tiles)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    def of_cohort(self, patients: pd.DataFrame) -> str:
        """One digest of these patients' ids, outcomes and data."""
        return hashlib.sha256(
            outcomes_digest(patients).encode() + self.genes.tobytes() + self.tiles.tobytes()
        ).hexdigest()

    def compare(self, genes: np.ndarray, tile_extremes: np.ndarray) -> Sequence[Likeness]:
        """One patient's values, in the columns that `of` was given."""
        return (
            self._by_genes(_codes(genes[self.gene_probes], self.gene_scale)),
            self._by_tiles(_standard(tile_extremes[self.tile_probes], self.tile_scale)),
        )

    @cached_property
    def duplicates(self) -> list[list[int]]:
        """The groups of rows that hold the same genes or the same slide."""
        from scipy.cluster.hierarchy import DisjointSet  # Slow to import, and a prediction does not need it.

        linked = DisjointSet(range(len(self.genes)))
        for row, (genes, tiles) in enumerate(zip(self.genes, self._tiles, strict=True)):
            for other in np.flatnonzero(self._by_genes(genes).same | self._by_tiles(tiles).same):
                linked.merge(row, int(other))
        return [sorted(group) for group in linked.subsets() if len(group) > 1]

    @cached_property
    def _tiles(self) -> np.ndarray:
        return self.tiles.astype(np.float32)

    def _by_genes(self, codes: np.ndarray) -> Likeness:
        """Many strangers have the same few mutations, so being equal is not enough: all others must be far off."""
        found, known = Likeness.unknown(len(self.genes)), codes != _UNKNOWN
        theirs = self.genes if known.all() else self.genes[:, known]
        shared = theirs != _UNKNOWN
        rows = np.flatnonzero(shared.sum(1) > 0.75 * known.sum())
        if len(rows) < 2:
            return found
        # Neighbouring codes count as equal, so that rounding changes nothing.
        unequal = (((theirs - codes[known] + 1) & (_CODES - 1) > 2) & shared).sum(1)[rows]
        nearest = np.sort(unequal)[: max(3, len(rows) // 10)]
        if len(gaps := np.flatnonzero(nearest[1:] >= _CLEAR_LEAD + _CLEAR_RATIO * nearest[:-1])):
            found.same[rows] = unequal <= nearest[gaps[0]]
        found.differs[rows] = ((unequal > nearest[0]) | (unequal > np.median(unequal) / 2)) & ~found.same[rows]
        return found

    def _by_tiles(self, values: np.ndarray) -> Likeness:
        """Where one set of tiles is a part of the other, some extremes are equal, and the rest lie on one side."""
        if len(values) < _FEWEST_EXTREMES or np.isnan(values).any():
            return Likeness.unknown(len(self.tiles))
        beyond = values - self._tiles
        above, below = (beyond > _TILE_TOLERANCE).sum(1), (beyond < -_TILE_TOLERANCE).sum(1)
        has_slide = ~np.isnan(beyond[:, 0])
        equal, nested = len(values) - above - below, np.minimum(above, below) <= len(values) // 20
        same = has_slide & nested & (equal >= max(_FEWEST_EXTREMES, len(values) // 4))
        return Likeness(same, has_slide & ~(nested & (equal >= 3)))


def outcomes_digest(patients: pd.DataFrame) -> str:
    """Of the ids, times and events in a table of patients, in whatever order."""
    table = patients[["time", "event"]].astype(float).sort_index()
    return hashlib.sha256(table.to_csv(header=False, float_format="%.2f", lineterminator="\n").encode()).hexdigest()


def _probes(values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns in which most patients stand apart from the median, and [2, columns] of their medians and spreads."""
    centre, spread, apart = by_columns(_scatter, values)
    chosen = np.sort(np.argsort(-apart, kind="stable")[: min(most, np.count_nonzero(apart))])
    return chosen.astype(np.int32), np.stack([centre[chosen], spread[chosen]]).astype(np.float32)


def _scatter(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column: its median, the mean distance from that, and how many patients stand apart from it."""
    centre = row_medians(values.T)
    off = np.abs(values - centre)
    spread = np.nansum(off, 0) / np.isfinite(off).sum(0).clip(min=1)
    return centre, spread, (off > spread / 4).sum(0)


def _standard(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.arcsinh((values - scale[0]) / scale[1], dtype=np.float32)


def _codes(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    steps = np.rint(_STEPS * _standard(values, scale))
    return np.where(np.isfinite(steps), np.nan_to_num(steps) % _CODES, _UNKNOWN).astype(np.uint8)
