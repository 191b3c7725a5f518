"""Stored values and floating-point operations for one prediction."""

import pandas as pd
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from flowsurv.comparison.network_baselines import NETWORKS
from flowsurv.input_sets import members_of, set_name
from flowsurv.model.batches import Inputs
from flowsurv.model.kinds import new_model
from flowsurv.model.layout import Layout
from flowsurv.training.settings import Settings

TILES = 15_000


@torch.no_grad()
def cost_table(layout: Layout, settings: Settings) -> pd.DataFrame:
    """For one fold's model on a bag of `TILES` tiles. FlowSurv's row covers all of its members and its linear stage."""
    tiles, genes = torch.zeros(TILES, layout.tile_features), torch.zeros(1, len(layout.genes))

    def row(method: str, module: nn.Module, counter: FlopCounterMode) -> tuple[str, int, float]:
        return (
            method,
            sum(value.numel() for value in module.state_dict().values()),
            round(counter.get_total_flops() / 1e9, 3),
        )

    model = new_model(layout, settings.sizes).requires_grad_(False)
    with FlopCounterMode(display=False) as counter:
        inputs = Inputs([tiles if layout.tile_features else tiles[:0]], genes, torch.zeros(1, len(layout.clinical)))
        model(inputs, set_name(layout.modalities))
    rows = [row("FlowSurv", model, counter)]
    for method, baseline in NETWORKS.items():
        if set(members_of(baseline.inputs)) <= set(layout.modalities):
            network = baseline.build(layout).requires_grad_(False)
            with FlopCounterMode(display=False) as counter:
                network(tiles[None], torch.ones(1, TILES, dtype=torch.bool), genes)
            rows.append(row(method, network, counter))
    return pd.DataFrame(rows, columns=["method", "parameters", "gflop"])
