"""Harrell's C-index as the mean over folds, with bootstrap intervals that can be paired."""

from functools import lru_cache

import numpy as np
import pandas as pd
from pydantic import BaseModel

RESAMPLES = 1000
_DIRECT = 128


class Estimate(BaseModel):
    """A value with its 95% interval."""

    value: float
    lower: float
    upper: float

    @classmethod
    def of(cls, samples: np.ndarray) -> "Estimate | None":
        """From the value followed by its bootstrap replicates. None if it is not estimable."""
        if not np.isfinite(samples[0]) or not np.isfinite(samples[1:]).any():
            return None
        lower, upper = np.nanquantile(samples[1:], [0.025, 0.975])
        return cls(value=round(samples[0], 5), lower=round(lower, 5), upper=round(upper, 5))

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.lower:.3f} to {self.upper:.3f})"


def cells(estimate: Estimate | None, name: str, prefix: str | None = None) -> dict[str, float]:
    """As table cells, NaN if not estimable. The limits are `lower` and `upper` after `prefix`, by default `name_`."""
    prefix = f"{name}_" if prefix is None else prefix
    values = (estimate.value, estimate.lower, estimate.upper) if estimate else [np.nan] * 3
    return dict(zip((name, f"{prefix}lower", f"{prefix}upper"), values, strict=True))


def concordance(
    time: np.ndarray, event: np.ndarray, risk: np.ndarray, counts: np.ndarray, weight: np.ndarray | None = None
) -> np.ndarray:
    """C for each row of `counts` [samples, patients], which says how often each patient is taken. NaN without pairs.

    A pair counts when one patient died while the other was still followed; `weight` scales the pairs of each death.
    """
    order = np.lexsort((~event, time))
    exits = np.unique(np.stack([time, ~event], 1)[order], axis=0, return_inverse=True)[1].ravel()
    taken = np.ascontiguousarray(counts.T[order], dtype=float)
    deaths = taken * (event * (1 if weight is None else weight))[order, None]
    right, pairs = _pairs(exits, risk[order], deaths, taken)
    return right / np.where(pairs > 0, pairs, np.nan)


def _pairs(exits: np.ndarray, risk: np.ndarray, deaths: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The rightly ordered pairs and all pairs, [2, samples], of patients sorted by the rank of their exit.

    A large group is halved. Pairs across the halves come from one sort by risk, so the work grows as n log n.
    """
    if len(exits) <= _DIRECT:
        later = exits > exits[:, None]
        right = later * (np.sign(risk[:, None] - risk) + 1) / 2
        return (deaths * (np.stack([right, later]) @ taken)).sum(1)
    if exits[0] == exits[-1]:
        return np.zeros((2, taken.shape[1]))
    half = np.searchsorted(exits, max(exits[len(exits) // 2], exits[0] + 1))
    by_risk = half + np.argsort(risk[half:])
    below = np.vstack([np.zeros(taken.shape[1]), taken[by_risk].cumsum(0)])
    beaten = sum(below[np.searchsorted(risk[by_risk], risk[:half], side)] for side in ("left", "right")) / 2
    across = np.stack([(deaths[:half] * beaten).sum(0), deaths[:half].sum(0) * below[-1]])
    halves = slice(half), slice(half, None)
    return across + sum(_pairs(exits[part], risk[part], deaths[part], taken[part]) for part in halves)


def resample(patients: int, seed: int) -> np.ndarray:
    """[1 + RESAMPLES, patients]: everyone once, then the bootstrap's counts."""
    return np.vstack([np.ones(patients), _drawn(patients, seed)])


@lru_cache(maxsize=16)
def _drawn(patients: int, seed: int) -> np.ndarray:
    return (
        np.random.default_rng(seed).multinomial(patients, np.full(patients, 1 / patients), RESAMPLES).astype(np.uint8)
    )


def fold_mean_samples(rows: pd.DataFrame, seed: int = 0) -> np.ndarray:
    """The mean of the folds' C-indexes, then its replicates. The same patients get the same resamples."""
    folds = [
        concordance(
            part["time"].to_numpy(float),
            part["event"].to_numpy(bool),
            part["risk"].to_numpy(float),
            resample(len(part), seed * 1000 + index),
        )
        for index, (_, part) in enumerate(rows.sort_values("case_id").groupby("fold"))
    ]
    return pd.DataFrame(np.reshape(folds, (-1, RESAMPLES + 1))).mean().to_numpy()


def paired_samples(ours: pd.DataFrame, theirs: pd.DataFrame, seed: int = 0) -> np.ndarray:
    """Our C-index minus theirs on the patients that both scored, then its bootstrap replicates."""
    both = ours["case_id"][ours["case_id"].isin(theirs["case_id"])]
    first, second = (fold_mean_samples(rows[rows["case_id"].isin(both)], seed) for rows in (ours, theirs))
    return first - second


def c_index(rows: pd.DataFrame) -> Estimate | None:
    """From held-out rows of one input set."""
    return Estimate.of(fold_mean_samples(rows))
