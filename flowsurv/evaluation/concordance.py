"""Harrell's C-index as the mean over folds, with bootstrap intervals that can be paired."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

RESAMPLES = 1000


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
    values = estimate.model_dump().values() if estimate else [np.nan] * 3
    return dict(zip((name, f"{prefix}lower", f"{prefix}upper"), values, strict=True))


def concordance(
    time: np.ndarray, event: np.ndarray, risk: np.ndarray, counts: np.ndarray, weight: np.ndarray | None = None
) -> np.ndarray:
    """C for each row of `counts` [samples, patients], which says how often each patient is taken. NaN without pairs.

    A pair counts when one patient died while the other was still followed; `weight` scales the pairs of each death.
    """
    died = np.flatnonzero(event)
    later = (time > time[died, None]) | ((time == time[died, None]) & ~event)
    right = later * (np.sign(risk[died, None] - risk) + 1) / 2
    first = counts[:, died] * (1 if weight is None else weight[died])
    pairs = (first * (counts @ later.T)).sum(1)
    return (first * (counts @ right.T)).sum(1) / np.where(pairs > 0, pairs, np.nan)


def resample(patients: int, seed: int) -> np.ndarray:
    """[1 + RESAMPLES, patients]: everyone once, then the bootstrap's counts."""
    drawn = np.random.default_rng(seed).multinomial(patients, np.full(patients, 1 / patients), RESAMPLES)
    return np.vstack([np.ones(patients), drawn])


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
    return pd.DataFrame(folds, columns=range(RESAMPLES + 1), dtype=float).mean().to_numpy()


def c_index(rows: pd.DataFrame) -> Estimate | None:
    """From held-out rows of one input set."""
    return Estimate.of(fold_mean_samples(rows))
