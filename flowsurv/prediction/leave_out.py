"""A case with part of an input left out: a share of its tiles, or whole gene groups."""

from dataclasses import dataclass, replace

import numpy as np

from flowsurv.errors import Note
from flowsurv.model.layout import Layout
from flowsurv.prediction.case import Case


@dataclass(frozen=True)
class LeftOut:
    tiles: float = 0.0
    """The share to leave out. They are drawn with a fixed seed, and a larger share leaves out those of a smaller."""
    groups: tuple[str, ...] = ()
    """Their genes count as unknown, also where another group shares them."""


def leave_out(case: Case, layout: Layout, left_out: LeftOut) -> tuple[Case, list[np.ndarray]]:
    """What is left of the case, and the rows that each bag kept. Its notes say what is gone."""
    slide, genes, notes = case.slide, case.genes, {}
    rows = [_kept(len(bag.features), left_out.tiles) for bag in slide.bags] if slide else []
    if slide and left_out.tiles:
        kept, total = sum(map(len, rows)), sum(len(bag.features) for bag in slide.bags)
        text = f"Only {kept:,} of {total:,} tiles are used: the rest are left out at random."
        notes["slide"] = Note("left-out", text)
        slide = replace(slide, bags=[bag.take(kept) for bag, kept in zip(slide.bags, rows, strict=True)])
    if genes and left_out.groups:
        values = genes.values.copy()
        values[[column for group in left_out.groups for column in layout.groups[group]]] = np.nan
        known = int(np.isfinite(values).sum())
        text = f"Left out as unknown: {', '.join(left_out.groups)}. {known} of {len(values)} gene features remain."
        notes["genes"] = Note("left-out", text)
        genes = replace(genes, values=values, coverage=None) if known else None
    return replace(case, slide=slide, genes=genes, left_out=notes), rows


def _kept(tiles: int, share: float) -> np.ndarray:
    if not share:
        return np.arange(tiles)
    return np.sort(np.random.default_rng(0).permutation(tiles)[: max(1, round(tiles * (1 - share)))])
