"""Fit one fold's model. It is given the training patients and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flowsurv.cohorts.folds import deal_folds
from flowsurv.model.batches import Summarised
from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.hazards import possible_classes
from flowsurv.model.losses import Outcomes, losses
from flowsurv.runtime.device import best_device, one_thread
from flowsurv.runtime.progress import Progress, silent
from flowsurv.training.calibrate import calibrate, calibrate_bands
from flowsurv.training.dataset import Dataset
from flowsurv.training.optimise import optimise, seeded
from flowsurv.training.settings import Settings
from flowsurv.training.start import fit_recovery, fit_summaries, prevalidate
from flowsurv.training.timeline import bin_edges, fit_baseline

TILES_KEPT = 2048
"""For each training patient, so that memory does not grow with the slides. Prediction uses every tile."""


@dataclass(frozen=True)
class Fit:
    """A model with its training patients as it saw them, and the member that left each one out."""

    model: FoldModel
    encoded: Encoded
    outcomes: Outcomes
    left_out_by: Tensor


def total_loss(terms: dict[str, Tensor], settings: Settings) -> Tensor:
    return torch.stack([settings.loss_weights[name] * term for name, term in terms.items()]).sum(0)


@one_thread()
def fit_fold(
    train: Dataset, settings: Settings, seed: int, task: str = "Training", progress: Progress = silent
) -> FoldModel:
    total = settings.steps + 1
    progress(task, 0, total)
    fit = fit_risks(train, settings, seed, lambda step: progress(task, step, total))
    calibrate_bands(fit.model, fit.encoded, fit.left_out_by)
    progress(task, total, total)
    return fit.model


@one_thread()
def fit_risks(train: Dataset, settings: Settings, seed: int, report: Callable[[int], None] = lambda step: None) -> Fit:
    """All of a model but the width of its bands."""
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
        data = Summarised(model, train.inputs, TILES_KEPT)
        prevalidate(model, data, changes)
        paired = learns & data.has[:, :2].all(1)
        fit_recovery(model, data.encode(model).tokens, paired, decode=settings.loss_weights["reconstruction"] > 0)
        baseline = nn.Parameter(fit_baseline(edges, time, event, torch.zeros_like(time)).repeat(sizes.members, 1))

        def loss(rows: Tensor) -> Tensor:
            chosen = Outcomes(time[rows], event[rows], outcomes.classes[rows])
            terms = losses(model.network, data.batch(rows, settings.tiles_a_step), chosen, edges, baseline)
            return (total_loss(terms, settings) * learns[:, rows]).mean(1).sum()

        parameters = [*model.network.parameters(), baseline]
        optimise(parameters, loss, len(time), settings, report)

    model.requires_grad_(False)
    fit_recovery(model, data.encode(model).tokens, paired, decode=settings.loss_weights["reconstruction"] > 0)
    # Rounded before anything is scored, so that the half-size stored model is exactly the one that was scored.
    for parameter in model.parameters():
        parameter.copy_(parameter.half())
    encoded = data.encode(model)
    calibrate(model, encoded, outcomes, left_out_by, settings)
    return Fit(model, encoded, outcomes, left_out_by)
