"""Splits of patients that share the deaths evenly."""

import numpy as np

FOLDS = 5


def deal_folds(event: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold number for each patient: shuffle, put the deaths first, and deal in turn."""
    shuffled = np.random.default_rng(seed).permutation(len(event))
    folds = np.empty(len(event), dtype=int)
    folds[shuffled[np.argsort(~event[shuffled].astype(bool), kind="stable")]] = np.arange(len(event)) % count
    return folds
