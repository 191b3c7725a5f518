"""Measures that weight patients by the inverse chance of still being followed: Uno's C, AUC(t) and the Brier score."""

import numpy as np

from flowsurv.metrics.concordance import concordance
from flowsurv.metrics.kaplan_meier import at_risk


def still_followed(time: np.ndarray, event: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The Kaplan-Meier curve of censoring at `times`. At a tie, the death comes first."""
    steps, position = np.unique(time, return_inverse=True)
    exposed = at_risk(time, steps) - np.bincount(position, event)
    curve = np.cumprod(1 - np.bincount(position, ~event) / np.maximum(exposed, 1))
    return np.r_[1, curve][np.searchsorted(steps, times, side="right")]


def _weights(time: np.ndarray, event: np.ndarray, times: np.ndarray) -> np.ndarray:
    chance = still_followed(time, event, times)
    return np.divide(1, chance, out=np.zeros(len(chance)), where=chance > 0)


def uno_c(time: np.ndarray, event: np.ndarray, risk: np.ndarray, until: float) -> float:
    """Concordance for the deaths before `until`. Unlike Harrell's, it does not depend on the pattern of censoring."""
    weight = _weights(time, event, time) ** 2 * (time < until)
    return float(concordance(time, event, risk, np.ones((1, len(time))), weight)[0])


def auc(time: np.ndarray, event: np.ndarray, risk: np.ndarray, month: float) -> float:
    """How well risk tells those dead by `month` from those alive after it. NaN if either group is empty."""
    dead, alive = event & (time <= month), np.sort(risk[time > month])
    if not dead.any() or not len(alive):
        return np.nan
    beaten = (np.searchsorted(alive, risk[dead], "left") + np.searchsorted(alive, risk[dead], "right")) / 2
    return float(np.average(beaten / len(alive), weights=_weights(time, event, time[dead])))


def brier_terms(time: np.ndarray, event: np.ndarray, survival: np.ndarray, months: np.ndarray) -> np.ndarray:
    """Each patient's weighted squared error [patients, months]; the mean over patients is the Brier score."""
    dead = (event * _weights(time, event, time))[:, None] * (time[:, None] <= months)
    alive = _weights(time, event, months) * (time[:, None] > months)
    return dead * survival**2 + alive * (1 - survival) ** 2


def integrated_brier_terms(time: np.ndarray, event: np.ndarray, survival: np.ndarray, months: np.ndarray) -> np.ndarray:
    """Each patient's term, averaged over the span of `months`."""
    return np.trapezoid(brier_terms(time, event, survival, months), months) / np.ptp(months)
