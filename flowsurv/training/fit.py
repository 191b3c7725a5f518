"""Fit one fold's model. It is given the training patients and nothing else."""

from dataclasses import dataclass

import torch

from flowsurv.model.batches import Tiles
from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.kinds import new_model
from flowsurv.model.readout import GENES, SLIDE
from flowsurv.model.standard.fold import StandardModel
from flowsurv.model.tokens.paper import PaperModel
from flowsurv.runtime.device import best_device, in_use, log, one_thread
from flowsurv.training.calibrate import calibrate, calibrate_bands
from flowsurv.training.dataset import Dataset
from flowsurv.training.optimise import seeded
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.paper import fit_paper
from flowsurv.training.parent import Inherited, trusted
from flowsurv.training.prepare import Slides, prepare_clinical, prepare_genes, prepare_tiles
from flowsurv.training.settings import Settings
from flowsurv.training.standard.components import find_detectors
from flowsurv.training.standard.flow import fit_flow
from flowsurv.training.standard.network import fit_network
from flowsurv.training.standard.start import Start
from flowsurv.training.timeline import bin_edges


@dataclass(frozen=True)
class Fit:
    """A model with its training patients as it saw them."""

    model: FoldModel
    encoded: Encoded
    outcomes: Outcomes


def fit_fold(train: Dataset, settings: Settings, seed: int, inherited: Inherited | None = None) -> FoldModel:
    fit = fit_start(train, settings, seed, inherited)
    fit_risks(fit, settings, seed)
    fit_bands(fit, settings, seed)
    return fit.model


@torch.no_grad()
def fit_start(train: Dataset, settings: Settings, seed: int, inherited: Inherited | None = None) -> Fit:
    """All that reads the raw inputs: the standard model's linear stage, or the whole of the paper's network."""
    log.info(in_use())
    device, layout, inputs = best_device(), train.layout, train.inputs
    outcomes, has = Outcomes.of(train, settings.sizes.members, seed, device), inputs.has.to(device)
    inherited = inherited or Inherited.nothing(layout)
    with seeded(seed):
        model = new_model(layout, settings.sizes).to(device).requires_grad_(False)
        model.readout.edges = bin_edges(outcomes.time, outcomes.event, settings.sizes.bins)
        if (rows := has[:, -1]).any():
            values = inputs.clinical.to(device)[rows]
            prior = trusted(inherited.clinical.to(device), (values - values.nanmean(0)).nan_to_num(), outcomes[rows])
            prepare_clinical(model, values, outcomes[rows], settings.clinical_penalty, prior)
        slides = genes = None
        if has[:, SLIDE].any():
            slides = _fit_tiles(model, [bag for bag in inputs.bags if len(bag)])
        if (rows := has[:, GENES]).any():
            values = inputs.genes.to(device)
            genes = prepare_genes(model, values if rows.all() else values[rows], layout.genes, settings.kind_variance)
        if isinstance(model, StandardModel):
            encoded = Start(model, inputs, outcomes, settings, inherited).fit(slides, genes)
        else:
            assert isinstance(model, PaperModel)
            encoded = fit_paper(model, inputs, outcomes, settings, slides)
        if genes:
            scores = (model.gene_coefficients / genes.weight.clamp(min=1e-12)) @ genes.weighted.T
            model.gene_imputer.calibrate(model.gene_coefficients, outcomes[rows].unseen(scores).std())
    return Fit(model, encoded, outcomes)


def _fit_tiles(model: FoldModel, bags: list[Tiles]) -> Slides:
    """All that needs the sample of tiles, which is large and is freed before the genes are fitted."""
    slides, sample = prepare_tiles(model, bags)
    if isinstance(model, StandardModel):
        model.bag_pool.detectors = find_detectors(slides, sample, model.bag_pool.detectors.shape[1])
    return slides


@one_thread()
def fit_risks(fit: Fit, settings: Settings, seed: int) -> None:
    """The rest of a model, but for the width of its bands."""
    if isinstance(fit.model, StandardModel):
        with seeded(seed):
            fit_network(fit.model, fit.encoded, fit.outcomes, settings)
    calibrate(fit.model, fit.encoded, fit.outcomes, settings)


@one_thread()
def fit_bands(fit: Fit, settings: Settings, seed: int) -> None:
    if isinstance(fit.model, StandardModel):
        with seeded(seed):
            fit_flow(fit.model, fit.encoded, fit.outcomes, settings)
    calibrate_bands(fit.model, fit.encoded, fit.outcomes)
