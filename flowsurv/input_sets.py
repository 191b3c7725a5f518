"""The modalities, and the names of their combinations."""

from collections.abc import Collection, Sequence
from itertools import combinations

MODALITIES = ("slide", "genes", "clinical")


def set_name(modalities: Collection[str]) -> str:
    """For example `slide+genes`; empty for none."""
    return "+".join(modality for modality in MODALITIES if modality in modalities)


def members_of(name: str) -> list[str]:
    return name.split("+") if name else []


def input_sets(modalities: Collection[str] = MODALITIES) -> list[str]:
    """Every non-empty combination, smallest first."""
    present = members_of(set_name(modalities))
    return [set_name(chosen) for size in range(len(present)) for chosen in combinations(present, size + 1)]


def usual_set(names: Sequence[str]) -> str:
    """Of these sets, the one to show first."""
    return "slide+genes" if "slide+genes" in names else names[0]
