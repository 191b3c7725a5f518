"""A case with part of an input left out: a share of its tiles, or whole gene groups."""

from dataclasses import dataclass, replace

import numpy as np

from flowsurv.model.layout import Layout
from flowsurv.prediction.case import Case


@dataclass(frozen=True)
class Dropout:
    tiles: float = 0.0
    """The share to leave out. They are drawn with a fixed seed, and a larger share leaves out those of a smaller."""
    groups: tuple[str, ...] = ()
    """Their genes count as unknown, also where another group shares them."""


def drop(case: Case, layout: Layout, dropout: Dropout) -> tuple[Case, list[np.ndarray]]:
    """What is left of the case, and the rows that each bag kept. The warnings say what is gone."""
    slide, genes = case.slide, case.genes
    rows = [_kept(len(bag.features), dropout.tiles) for bag in slide.bags] if slide else []
    if slide and dropout.tiles:
        note = (
            f"Only {sum(map(len, rows)):,} of {len(slide.features):,} tiles are used: the rest are left out at random."
        )
        bags = [bag.take(kept) for bag, kept in zip(slide.bags, rows, strict=True)]
        slide = replace(slide, bags=bags, warnings=[*slide.warnings, note])
    if genes and dropout.groups:
        values = genes.values.copy()
        values[[column for group in dropout.groups for column in layout.groups[group]]] = np.nan
        known = int(np.isfinite(values).sum())
        note = f"Left out as unknown: {', '.join(dropout.groups)}. {known} of {len(values)} gene features remain."
        genes = replace(genes, values=values, coverage=None, warnings=[*genes.warnings, note]) if known else None
    return replace(case, slide=slide, genes=genes), rows


def _kept(tiles: int, share: float) -> np.ndarray:
    if not share:
        return np.arange(tiles)
    return np.sort(np.random.default_rng(0).permutation(tiles)[: max(1, round(tiles * (1 - share)))])
