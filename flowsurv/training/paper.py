"""Train the paper's network end to end, stopped by the C-index of the training patients whom it leaves out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import torch
from torch import Tensor

from flowsurv.model.batches import Inputs, Tiles, padded
from flowsurv.model.fold import Encoded, encode
from flowsurv.model.readout import GENES, NETWORK
from flowsurv.model.tokens.network import INTERVALS, risk_of
from flowsurv.model.tokens.paper import PaperModel
from flowsurv.runtime.device import free_gpu_memory
from flowsurv.training.optimise import Stopping, optimise
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.prepare import Slides, halved
from flowsurv.training.settings import Settings
from flowsurv.training.timeline import bin_edges

_PATIENCE = 10
"""Epochs."""
_PATIENTS_FOR_SLOPES = 64
_COPIES_A_STEP = 8
"""A generous bound on a step's memory, as a multiple of its padded bags."""


def fit_paper(
    model: PaperModel, inputs: Inputs, outcomes: Outcomes, settings: Settings, slides: Slides | None
) -> Encoded:
    device, network = model.device, model.network
    network.edges = bin_edges(outcomes.time, outcomes.event, INTERVALS)
    if slides:
        model.tile_gain = slides.gain
    inputs = replace(inputs, bags=_near(inputs.bags, model, settings.batch))
    has_genes = inputs.has[:, GENES].to(device)
    genes = model.scale_genes(inputs.genes)[0].where(has_genes[:, None], torch.nan)
    learners, judges = (rows.nonzero()[:, 0] for rows in (outcomes.learns.any(0), outcomes.left_out))

    def batch(rows: Tensor, most: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
        bags = [inputs.bags[row].to(device) for row in rows.tolist()]
        bags = [bag[torch.randperm(len(bag))[:most]] if most else bag for bag in bags]
        tiles, mask = padded([*bags, model.tile_gain[None]])  # One more bag, so that there is always a tile.
        return model.standardised(tiles[:-1]), mask[:-1], genes[rows]

    def loss(chosen: Tensor) -> Tensor:
        own, given = outcomes[learners[chosen]], batch(learners[chosen], settings.tiles_a_step)
        losses = network.train().weighted_losses(*given, own.time, own.event, settings.loss_weights)
        return (losses * own.learns).mean(1).sum()

    def concordance() -> Tensor:
        logits = [network.eval().by_member(*batch(rows)) for rows in judges.split(settings.batch)]
        risk, own = risk_of(torch.cat(logits, 1)), outcomes[judges]
        pairs = own.event[:, None] & (own.time[:, None] < own.time) & ~own.learns[:, :, None] & ~own.learns[:, None]
        return (pairs & (risk[:, :, None] > risk[:, None])).sum((1, 2)) / pairs.sum((1, 2)).clamp(min=1)

    epoch = math.ceil(len(learners) / settings.batch)
    descent = settings.changed(steps=min(settings.steps, settings.epochs * epoch))
    stopping = Stopping(concordance, epoch, _PATIENCE * epoch, keep_start=False)
    optimise(network.requires_grad_().parameters(), loss, len(learners), descent, stopping)
    for parameter in network.eval().requires_grad_(False).parameters():
        parameter.copy_(halved(parameter))
    if has_genes.any():
        model.gene_slopes = halved(_gene_slopes(model, genes[has_genes][:_PATIENTS_FOR_SLOPES]))
    return encode([model], inputs)[0]


def _near(bags: Sequence[Tiles], model: PaperModel, batch: int) -> list[Tiles]:
    """The bags, of which a GPU holds as many as fit: bringing one there takes longer than learning from it.

    They get half of the memory that a step leaves free, since another worker may share the card.
    """
    sizes = [len(bag) * model.tile_gain.nbytes for bag in bags]
    room = (free_gpu_memory(model.device) - _COPIES_A_STEP * model.sizes.members * batch * max(sizes)) / 2
    return [bag.to(model.device) if held < room else bag for bag, held in zip(bags, accumulate(sizes), strict=True)]


@torch.enable_grad()
def _gene_slopes(model: PaperModel, scaled: Tensor) -> Tensor:
    tokens = model.encode_genes(scaled.requires_grad_())
    scores = model.scores(model.completed(torch.stack([tokens, tokens], 2), "genes"), "genes")[..., NETWORK]
    return torch.stack([torch.autograd.grad(own.sum(), scaled, retain_graph=True)[0].mean(0) for own in scores])
