"""Splits of patients that share the events evenly."""

from collections.abc import Iterable, Sequence

import numpy as np

FOLDS = 5


def deal_folds(event: np.ndarray, count: int, seed: int, groups: Iterable[Sequence[int]] = ()) -> np.ndarray:
    """A fold number for each patient: shuffle, put the events first, and deal in turn.

    The rows of each of `groups` share a fold.
    """
    shuffled = np.random.default_rng(seed).permutation(len(event))
    folds = np.empty(len(event), dtype=int)
    folds[shuffled[np.argsort(~event[shuffled].astype(bool), kind="stable")]] = np.arange(len(event)) % count
    for rows in groups:
        folds[list(rows)] = folds[rows[0]]
    return folds
