"""What a prediction rests on: attention over the tiles, and signed contributions to the risk."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.input_sets import members_of
from flowsurv.model.encoders import SlideEncoder
from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.layers import with_members
from flowsurv.model.recovery import GENES, SLIDE
from flowsurv.prediction.case import Case
from flowsurv.prediction.predict import encode, usable

_TOGETHER = 30_000
"""Tiles."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """A contribution is gradient × (value − training mean), in units of risk: positive raises it.

    The tables of a modality that was not used are empty.
    """

    tiles: pd.DataFrame
    """One row a tile, in the order of the bags: `bag`, `tile` (its row there), `attention`, `percentile`, `risk`."""
    groups: pd.Series
    genes: pd.Series

    def top_tiles(self, count: int = 5) -> pd.DataFrame:
        return self.tiles.nlargest(count, "attention")


def explain(model: Checkpoint, case: Case, inputs: str) -> Explanation:
    inputs = usable(model, case, inputs)
    layout, used = model.card.layout, members_of(inputs)
    ensemble = encode(model, [case], inputs)
    features = torch.from_dlpack(case.slide.features) if case.slide and "slide" in used else None
    values = torch.tensor(case.genes.values.astype(np.float32))[None] if case.genes and "genes" in used else None
    folds = [_explain_fold(fold, own, inputs, features, values) for fold, own in ensemble.pairs()]
    attention, tiles, groups, genes = (
        torch.stack(parts).mean(0).cpu().double().numpy() for parts in zip(*folds, strict=True)
    )

    table = pd.DataFrame({"attention": attention, "risk": tiles})
    counts = [len(bag.features) for bag in case.slide.bags] if case.slide and "slide" in used else []
    table = table.assign(bag=np.repeat(np.arange(len(counts)), counts))
    table["tile"] = table.groupby("bag").cumcount()
    table["percentile"] = 100 * (table["attention"].rank() - 0.5) / max(1, len(table))
    if "genes" not in used:
        return Explanation(table, pd.Series(dtype=float), pd.Series(dtype=float))
    if len(layout.groups) == 1:  # Each fold divided the genes in its own way, so only their total can be averaged.
        groups = groups.sum(keepdims=True)
    return Explanation(table, pd.Series(groups, index=list(layout.groups)), pd.Series(genes, index=layout.genes))


@torch.enable_grad()
def _explain_fold(
    model: FoldModel, encoded: Encoded, inputs: str, features: Tensor | None, values: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The tiles' attention, and the contributions of the tiles, the gene groups and the genes."""
    tokens, nothing = encoded.tokens.clone().requires_grad_(), torch.zeros(0, device=model.device)
    encoded = replace(encoded, tokens=tokens, clinical=encoded.clinical.clone())
    (slope,) = torch.autograd.grad(model.risk(encoded, inputs).mean(), tokens)
    of_slide = of_genes = nothing, nothing
    if features is not None:
        take = model.network.fuse(model.completed(encoded, inputs)).take.detach()
        of_slide = _explain_tiles(model, features.to(model.device), slope[:, :, SLIDE], take)
    if values is not None:
        scaled = model.scale_genes(values)[0].requires_grad_()
        groups = model.gene_summary(scaled)
        by_group, by_gene = torch.autograd.grad(model.network.genes(groups), (groups, scaled), slope[:, :, GENES])
        of_genes = (by_group * groups.detach()).sum((0, 1, 3)), (by_gene * scaled.detach())[0]
    return *of_slide, *of_genes


def _explain_tiles(model: FoldModel, features: Tensor, slope: Tensor, take: Tensor) -> tuple[Tensor, Tensor]:
    """`slope` is the risk's gradient on the slide tokens. On a large bag the members take turns, to save memory."""
    tiles, members = model.tile_summary(features).requires_grad_(), len(slope)
    every = torch.ones(1, len(tiles), dtype=torch.bool, device=model.device)
    attention, contribution = torch.zeros(2, len(tiles), device=model.device)
    for chosen in [slice(None)] if len(tiles) < _TOGETHER else [slice(member, member + 1) for member in range(members)]:
        encoder = model.network.slide if len(tiles) < _TOGETHER else _only(model.network.slide, chosen)
        tokens, paid = encoder(tiles[None], model.tile_summary.score(tiles)[chosen, None], every)
        (by_tile,) = torch.autograd.grad(tokens, tiles, slope[chosen])
        attention += torch.einsum("mpt,mptn->n", take[chosen], paid.detach()) / members
        contribution += by_tile.mul_(tiles.detach()).sum(1)
    return attention, contribution


def _only(encoder: SlideEncoder, members: slice) -> SlideEncoder:
    return with_members(encoder, lambda _, tensor: tensor[members] if tensor.ndim else tensor)
