"""Name the cancer that a raw RNA file resembles, and the shipped model for it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from flowsurv.checkpoint.card import Card
from flowsurv.checkpoint.store import load_card, shipped_names
from flowsurv.errors import FlowSurvError
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.names import RNA, split_feature
from flowsurv.genes.read import Paths, read_files
from flowsurv.genes.reference import unpack
from flowsurv.genes.tissues import Likeness, in_words
from flowsurv.genes.units import Z_SCORES, unit_of

_LEAST_CORRELATION = 0.3


@dataclass(frozen=True)
class Resemblance:
    tissue: str
    """In words, such as `lung adenocarcinoma` or `normal lung`."""
    model: str | None
    """The model of that cancer, if there is one that takes raw RNA."""
    normal: bool


def resembles(genes: Paths, models: Iterable[str] | None = None) -> Resemblance | None:
    """What the samples are most like, on average, by the medians that `models` carry; by default the shipped ones.

    None if the files cannot be read, hold no raw human RNA, or are like no tissue.
    """
    cards = {name: load_card(name) for name in (shipped_names() if models is None else models)}
    atlases = {name: card.rna.atlas for name, card in cards.items() if card.rna.atlas}
    if not (judge := next(iter(atlases), None)):
        return None
    try:
        found = _likenesses(cards[judge], genes)
    except FlowSurvError:
        return None
    atlas = atlases[judge]
    means = {tissue: np.mean([one.correlations[tissue] for one in found] or 0) for tissue in atlas.tissues}
    if means[best := max(means, key=means.__getitem__)] < _LEAST_CORRELATION:
        return None
    model = next((name for name, one in atlases.items() if best in one.own), None)
    return Resemblance(in_words(best), model, best in atlas.normals)


def _likenesses(card: Card, genes: Paths) -> list[Likeness]:
    scale, found = card.rna, list[Likeness]()
    symbols = [symbol for symbol, kind in map(split_feature, card.layout.genes) if kind == RNA]
    reference, lengths = next(iter(scale.references.values())), unpack(scale.lengths) if scale.lengths else None
    for parts in read_files(genes, find=GeneNames(symbols).find).values():
        for part in parts:
            values = part.of_genes(symbols)
            if part.kind != RNA or part.mouse or not scale.atlas:
                continue
            unit = unit_of(values, part.path.name, None, part.measure, reference.typical)
            if unit.measure != Z_SCORES:
                unit = reference.align(values, unit, lengths, part.path.name, sure=False)[1]
                found += filter(None, scale.atlas.compare(unit.per_base(values, lengths)))
    return found
