"""Refuse features that no encoder gives, since one such value is enough to spoil a prediction or a whole training."""

from collections.abc import Mapping

import numpy as np

from flowsurv.errors import FlowSurvError

LARGEST = 60_000
"""Just under where 16-bit numbers overflow. Encoders' features are hundreds of times smaller."""
MAX_RATIO = 30
"""How many times its usual tile's peak a bag may hold, and how far that usual peak may be from other bags'."""


def check_features(features: np.ndarray, name: str) -> None:
    """Each tile is judged by its peak, its largest absolute value.

    Some encoders have a few features that are far larger than the rest, but they are so in every tile.
    """
    if features.ndim != 2 or not features.size:
        raise FlowSurvError(f"{name} holds no tiles: its features have shape {features.shape}, not (tiles, width).")
    peaks = _peaks(features)
    if not np.isfinite(peaks).all():
        raise FlowSurvError(
            f"{name} holds features that are not finite numbers. Encode the slide again.", kind="absurd-features"
        )
    if peaks.max() > min(LARGEST, MAX_RATIO * _usual(peaks)):
        raise FlowSurvError(
            f"{name} holds an absurd value: tile {peaks.argmax() + 1:,} has a feature of size {peaks.max():,.6g}, far "
            "beyond what an encoder gives. The file is damaged, or its numbers overflowed. Encode the slide again.",
            kind="absurd-features",
        )


def usual_peak(features: np.ndarray) -> float:
    """The scale of a bag's features, for `check_alike`."""
    return _usual(_peaks(features[:: len(features) // 256 + 1]))


def check_alike(usual_peaks: Mapping[str, float]) -> None:
    """Refuse, by name, a bag that is on quite another scale than the rest of a cohort's."""
    usual = _usual(np.array(list(usual_peaks.values())))
    if odd := [name for name, peak in usual_peaks.items() if peak > MAX_RATIO * usual]:
        raise FlowSurvError(
            f"The features of {', '.join(odd[:5])} are {usual_peaks[odd[0]] / usual:,.0f} times the size of the other "
            "bags'. They are damaged, or were made in another way. Encode those slides again, or remove the bags.",
            kind="absurd-features",
        )


def _peaks(features: np.ndarray) -> np.ndarray:
    return np.maximum(features.max(1), -features.min(1))


def _usual(peaks: np.ndarray) -> float:
    """The lower median, so that of two the larger is judged by the smaller. Rows of zeros are padding."""
    return float(np.quantile(peaks[peaks > 0], 0.5, method="lower")) if peaks.any() else 0.0
