"""A case with part of an input left out: a share of its tiles, all but a region, or whole gene groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flowsurv.errors import FlowSurvError
from flowsurv.intake.case import Case
from flowsurv.intake.slides import SlideInput
from flowsurv.model.layout import Layout
from flowsurv.slides.bags import Bag
from flowsurv.slides.region import region_mask

_CELL = 16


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
        bags = [_rows_of(bag, kept) for bag, kept in zip(slide.bags, rows, strict=True)]
        slide = replace(slide, bags=bags, warnings=[*slide.warnings, note])
    if genes and dropout.groups:
        values = genes.values.copy()
        values[[column for group in dropout.groups for column in layout.groups[group]]] = np.nan
        known = int(np.isfinite(values).sum())
        note = f"Left out as unknown: {', '.join(dropout.groups)}. {known} of {len(values)} gene features remain."
        genes = replace(genes, values=values, warnings=[*genes.warnings, note]) if known else None
    return replace(case, slide=slide, genes=genes), rows


def within(slide: SlideInput, region: Path) -> SlideInput:
    """The tiles of an encoded slide that lie mostly in a GeoJSON region, as if only those had been encoded."""
    (bag,) = slide.bags
    assert bag.coords is not None and bag.side is not None
    corners = np.rint(bag.coords * _CELL / bag.side).astype(int)
    mask = region_mask(region, tuple(corners.max(0)[::-1] + _CELL), bag.side / _CELL)
    inside = np.flatnonzero([mask[y : y + _CELL, x : x + _CELL].mean() >= 0.5 for x, y in corners.tolist()])
    if not len(inside):
        raise FlowSurvError("The region covers less than half of every tissue tile. Clear it and draw a larger one.")
    warnings = [line for line in slide.warnings if "tumour tiles" not in line]
    return replace(slide, bags=[_rows_of(bag, inside)], warnings=warnings)


def _kept(tiles: int, share: float) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(tiles)[: max(1, round(tiles * (1 - share)))])


def _rows_of(bag: Bag, rows: Sequence[int] | np.ndarray) -> Bag:
    return replace(
        bag,
        features=bag.features[rows],
        coords=None if bag.coords is None else bag.coords[rows],
        tile_names=[bag.tile_names[row] for row in rows] if bag.tile_names else [],
    )
