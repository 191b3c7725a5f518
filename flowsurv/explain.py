"""What a prediction rests on: attention over the tiles, and signed contributions to the risk."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowsurv.checkpoint import Checkpoint
from flowsurv.input_sets import members_of
from flowsurv.intake.case import Case, as_inputs
from flowsurv.model.batches import Inputs, Summarised
from flowsurv.model.fold import Encoded, FoldModel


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
    layout, used = model.card.layout, members_of(inputs)
    raw = as_inputs([case], layout)
    folds = [_explain_fold(network, raw, inputs) for fold, network in model.folds.items() if case.fold in (None, fold)]
    attention, tiles, groups, genes = (
        torch.stack(parts).mean(0).cpu().double().numpy() for parts in zip(*folds, strict=True)
    )

    table = pd.DataFrame({"attention": attention, "risk": tiles})
    counts = [len(bag.features) for bag in case.slide.bags] if case.slide and "slide" in used else []
    table = table.iloc[: sum(counts)].assign(bag=np.repeat(np.arange(len(counts)), counts))
    table["tile"] = table.groupby("bag").cumcount()
    table["percentile"] = 100 * (table["attention"].rank() - 0.5) / max(1, len(table))
    if "genes" not in used:
        return Explanation(table, pd.Series(dtype=float), pd.Series(dtype=float))
    if len(layout.groups) == 1:  # Each fold divided the genes in its own way, so only their total can be averaged.
        groups = groups.sum(keepdims=True)
    return Explanation(table, pd.Series(groups, index=list(layout.groups)), pd.Series(genes, index=layout.genes))


@torch.enable_grad()
def _explain_fold(model: FoldModel, raw: Inputs, inputs: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    data = Summarised(model, raw)
    batch = data.batch(torch.tensor([0]))
    tiles = batch.tiles.requires_grad_()
    scaled = model.scale_genes(raw.genes)[0].requires_grad_()
    groups = model.gene_summary(scaled)
    batch = replace(batch, tile_scores=model.tile_summary.score(tiles[0])[:, None], genes=groups)
    tokens, attention = model.network.encode(batch)
    encoded = Encoded(tokens, batch.clinical, batch.has, data.gene_sd)
    by_tile, by_group, by_gene = torch.autograd.grad(model.risk(encoded, inputs).mean(), (tiles, groups, scaled))
    with torch.no_grad():
        take = model.network.fuse(model.completed(encoded, inputs)).take
        return (
            torch.einsum("mpt,mptn->n", take, attention) / len(take),
            (by_tile * tiles).sum((0, 2)),
            (by_group * groups).sum((0, 1, 3)),
            (by_gene * scaled)[0],
        )
