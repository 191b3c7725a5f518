"""Train and score the baseline networks with FlowSurv's own loop, loss, bins and gene scaling."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd
import torch
from torch import Tensor, nn

from flowsurv.comparison.linear_baselines import scored_rows
from flowsurv.comparison.networks import CoAttention, Concatenation
from flowsurv.input_sets import input_sets, members_of
from flowsurv.model.batches import Inputs, padded
from flowsurv.model.fold import wanted
from flowsurv.model.gene_scaler import GeneScaler
from flowsurv.model.hazards import hazard_logits, survival_loss
from flowsurv.model.layout import Layout
from flowsurv.model.unknowns import evenly
from flowsurv.runtime.device import best_device
from flowsurv.training.dataset import Dataset
from flowsurv.training.optimise import optimise, seeded
from flowsurv.training.settings import Descent, Settings
from flowsurv.training.timeline import bin_edges, fit_baseline

_DESCENT = Descent(steps=50, batch=32, learning_rate=2e-4, weight_decay=0)
_TILES_KEPT, _TILES_A_STEP = 512, 64


@dataclass(frozen=True)
class Baseline:
    inputs: str
    build: Callable[[Layout], nn.Module]


NETWORKS = {
    "SNN": Baseline("genes", lambda layout: Concatenation(layout, slide=False)),
    "Attention MIL": Baseline("slide", lambda layout: Concatenation(layout, genes=False)),
    "Concatenation": Baseline("slide+genes", Concatenation),
    "MCAT-style co-attention": Baseline("slide+genes", CoAttention),
}


def fit_and_score(baseline: Baseline, train: Dataset, test: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """These networks cannot recover a modality, so one that is absent or switched off is given as its mean."""
    device, layout = best_device(), train.layout
    train = train[train.inputs.has[:, wanted(baseline.inputs)].any(1).numpy()]
    time, event = train.time.to(device), train.event.to(device)
    scaler = GeneScaler(layout.genes)
    scaled = scaler.fit(train.inputs.genes)
    average = torch.zeros(1, layout.tile_features, device=device)
    bags = [evenly(bag.to(device), _TILES_KEPT).clone() if len(bag) else average[:0] for bag in train.inputs.bags]
    pooled = torch.cat([*bags, average, average])
    mean, sd = pooled.mean(0), pooled.var(0).add(1e-6).sqrt() if layout.tile_features else 1

    def risk(network: nn.Module, inputs: Inputs, name: str, most: int | None = None) -> Tensor:
        """For inputs whose genes are scaled already."""
        tiles = [bag.to(device) if len(bag) and "slide" in name else mean[None] for bag in inputs.bags]
        tiles = [(bag[torch.randperm(len(bag))[:most]] - mean) / sd for bag in tiles]
        return network(*padded(tiles), inputs.genes.to(device) * ("genes" in name))

    with seeded(seed):
        network = baseline.build(layout).to(device)
        edges = bin_edges(time, event, settings.sizes.bins)
        hazards = nn.Parameter(fit_baseline(edges, time, event, torch.zeros_like(time)))
        kept = Inputs(bags, scaled, train.inputs.clinical)

        def loss(rows: Tensor) -> Tensor:
            logits = hazard_logits(hazards, risk(network, kept[rows], baseline.inputs, _TILES_A_STEP))
            return survival_loss(logits, edges, time[rows], event[rows]).mean()

        descent = _DESCENT.model_copy(update={"steps": min(settings.steps, _DESCENT.steps)})
        optimise([*network.parameters(), hazards], loss, len(time), descent)

        network.eval().requires_grad_(False)
        tables = []
        for name in input_sets(members_of(baseline.inputs)):
            part = test[test.inputs.has[:, wanted(name)].any(1).numpy()]
            if len(part.inputs):
                inputs = replace(part.inputs, genes=scaler(part.inputs.genes))
                risks = [risk(network, inputs[rows], name) for rows in torch.arange(len(inputs)).split(4)]
                tables.append(scored_rows(part, name, torch.cat(risks)))
    return pd.concat(tables) if tables else pd.DataFrame()
