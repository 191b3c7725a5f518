"""How many of a model's gene features a sample has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flowsurv.genes.names import KIND_NAMES


@dataclass(frozen=True)
class Share:
    found: int
    total: int

    def __str__(self) -> str:
        return f"{self.found} of {self.total}"


@dataclass(frozen=True)
class Coverage(Share):
    kinds: dict[str, Share]
    """By `RNA`, `copy number` and `mutations`, of those that the model uses."""
    groups: dict[str, Share]
    explained: float = 1.0
    """The share of the variance of the model's gene score that the features found explain."""


def coverages(
    known: np.ndarray,
    kinds: Mapping[str, Sequence[int]],
    groups: Mapping[str, Sequence[int]],
    explained: Callable[[np.ndarray], Sequence[float]],
) -> list[Coverage]:
    """One for each row of [samples, features]. `kinds` and `groups` give positions."""

    def shares(row: np.ndarray, parts: Mapping[str, Sequence[int]]) -> dict[str, Share]:
        return {name: Share(int(row[list(places)].sum()), len(places)) for name, places in parts.items()}

    kinds = {KIND_NAMES[kind]: places for kind, places in kinds.items()}
    patterns = {row.tobytes(): row for row in known}
    made = {
        key: Coverage(int(row.sum()), len(row), shares(row, kinds), shares(row, groups), round(share, 3))
        for (key, row), share in zip(patterns.items(), explained(np.array(list(patterns.values()))), strict=True)
    }
    return [made[row.tobytes()] for row in known]
