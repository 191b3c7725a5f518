"""Fit one fold's model. It is given the training patients and nothing else."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from flowsurv.cohorts.folds import deal_folds
from flowsurv.hardware import best_device
from flowsurv.model.batches import Summarised
from flowsurv.model.fold import FoldModel
from flowsurv.model.hazards import possible_classes
from flowsurv.model.losses import Outcomes, losses
from flowsurv.model.network import Network
from flowsurv.progress import Progress, silent
from flowsurv.training.calibrate import calibrate
from flowsurv.training.dataset import Dataset
from flowsurv.training.optimise import optimise, seeded
from flowsurv.training.settings import Settings
from flowsurv.training.start import fit_recovery, fit_summaries, prevalidate
from flowsurv.training.timeline import bin_edges, fit_baseline


def fit_fold(
    train: Dataset, settings: Settings, seed: int, task: str = "Training", progress: Progress = silent
) -> FoldModel:
    total = settings.steps + 1
    progress(task, 0, total)
    device, sizes = best_device(), settings.sizes
    time, event = train.time.to(device), train.event.to(device)
    cuts = time[event].quantile(torch.linspace(0, 1, sizes.classes + 1, device=device))[1:-1]
    outcomes = Outcomes(time, event, possible_classes(cuts, time, event))
    left_out_by = torch.from_numpy(deal_folds(train.event.numpy(), sizes.members, seed)).to(device)
    learns = left_out_by != torch.arange(sizes.members, device=device)[:, None]

    with seeded(seed):
        model = train.layout.new_model(sizes).to(device)
        edges = model.readout.edges = bin_edges(time, event, sizes.bins)
        changes = fit_summaries(model, train.inputs, outcomes, learns, train.layout.genes, settings)
        _round_to_half(model.gene_summary.basis, model.gene_summary.coefficients)
        data = Summarised(model, train.inputs)
        prevalidate(model, data, changes)
        paired = learns & data.has[:, :2].all(1)
        fit_recovery(model, data.encode(model).tokens, paired, decode=settings.loss_weights["reconstruction"] > 0)
        baseline = nn.Parameter(fit_baseline(edges, time, event, torch.zeros_like(time)).repeat(sizes.members, 1))

        def loss(rows: Tensor) -> Tensor:
            chosen = Outcomes(time[rows], event[rows], outcomes.classes[rows])
            terms = losses(model.network, data.batch(rows, settings.tiles_a_step), chosen, edges, baseline)
            total = torch.stack([settings.loss_weights[name] * term for name, term in terms.items()]).sum(0)
            return (total * learns[:, rows]).mean(1).sum()

        groups = [*_parameter_groups(model.network, settings), {"params": [baseline], "lr": settings.learning_rate}]
        optimise(groups, loss, len(time), settings.steps, settings.batch, lambda step: progress(task, step, total))

    model.requires_grad_(False)
    fit_recovery(model, data.encode(model).tokens, paired, decode=settings.loss_weights["reconstruction"] > 0)
    _round_to_half(*model.parameters())
    calibrate(model, data.encode(model), outcomes, left_out_by, settings)
    progress(task, total, total)
    return model


def _parameter_groups(network: Network, settings: Settings) -> list[dict[str, Any]]:
    by_rate = defaultdict(list)
    for name, parameter in network.named_parameters():
        rate = settings.learning_rate
        if name.startswith(("slide.pool.", "slide.embed.")):
            rate = settings.attention_rate
        elif name.startswith(("recovery.flows.", "recovery.classes.", "recovery.densities.")):
            rate = settings.flow_rate
        by_rate[rate].append(parameter)
    return [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]


def _round_to_half(*tensors: Tensor) -> None:
    """Round before anything is scored, so that the half-size stored model is exactly the one that was scored."""
    for tensor in tensors:
        tensor.copy_(tensor.half())
