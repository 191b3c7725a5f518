"""Risk groups, their Kaplan-Meier curves and the log-rank test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

GROUP_NAMES = {
    2: ("Low risk", "High risk"),
    3: ("Low risk", "Middle risk", "High risk"),
    4: ("Lowest risk", "Lower risk", "Higher risk", "Highest risk"),
}


@dataclass(frozen=True)
class Curve:
    """A step function from time 0, with its 95% band."""

    times: np.ndarray
    survival: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.survival[np.searchsorted(self.times, times, side="right") - 1]

    @property
    def median(self) -> float:
        """The first time at or below one half; NaN if that is not reached."""
        return float(next(iter(self.times[self.survival <= 0.5 + 1e-12]), np.nan))


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> Curve:
    """The product-limit estimate, with Greenwood's log-log band."""
    times, position = np.unique(time, return_inverse=True)
    deaths, alive = np.bincount(position, event), at_risk(time, times)
    survival = np.cumprod(1 - deaths / alive)
    with np.errstate(divide="ignore", invalid="ignore"):
        power = np.exp(-1.959964 * np.sqrt(np.cumsum(deaths / (alive * (alive - deaths)))) / np.log(survival))
    power = np.where(np.isfinite(power), power, 1)
    lower, upper = survival**power, survival ** (1 / power)
    return Curve(np.r_[0, times], np.r_[1, survival], np.r_[1, lower], np.r_[1, upper])


def at_risk(time: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How many patients are still followed at each of `times`."""
    return len(time) - np.searchsorted(np.sort(time), times, side="left")


def risk_group(percentile: np.ndarray, groups: int) -> np.ndarray:
    """From 0 (lowest risk). Percentiles are among each fold's training patients, so those set the cut-offs."""
    return np.minimum(np.asarray(percentile) * groups // 100, groups - 1).astype(int)


def log_rank_p(rows: pd.DataFrame, group: np.ndarray) -> float | None:
    """None where it is not estimable: one group, or no death while two groups are followed."""
    from lifelines.statistics import multivariate_logrank_test

    first_death = rows.loc[rows["event"] == 1, "time"].min()
    if len(set(group[rows["time"].to_numpy() >= first_death])) < 2:
        return None
    return float(multivariate_logrank_test(rows["time"], group, rows["event"]).p_value)
