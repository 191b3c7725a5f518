"""Give a new model its linear start, from the training patients alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from flowsurv.model.batches import Inputs, Summarised
from flowsurv.model.fold import FoldModel
from flowsurv.model.losses import JITTER, Outcomes
from flowsurv.model.recovery import GENES, SLIDE
from flowsurv.training.linear import Teacher, principal_axes, regression, ridge_cox, row_length
from flowsurv.training.settings import Settings
from flowsurv.training.start_genes import fit_genes
from flowsurv.training.start_slide import fit_tiles

MIN_PAIRS = 8
_CLINICAL = 2


@torch.no_grad()
def fit_summaries(
    model: FoldModel, inputs: Inputs, outcomes: Outcomes, learns: Tensor, features: Sequence[str], settings: Settings
) -> Tensor:
    """Fit the linear stage; member m sees the outcomes where `learns[m]`.

    Deaths are few, but every patient has an age and a stage. So the clinical score teaches the slide and gene scores
    where to start; they do not need it at prediction.

    Returns [2, members, patients]: how each slide and gene score would change had its patient been left out.
    """
    has = inputs.has.to(model.device)
    changes = torch.zeros(2, *learns.shape, device=model.device)
    time, event = outcomes.time, outcomes.event

    facts, rows = inputs.clinical.to(model.device), has[:, _CLINICAL]
    if rows.any():
        model.clinical_summary.mean = facts.nanmean(0).nan_to_num()
        centred = (facts[rows] - model.clinical_summary.mean).nan_to_num()
        sd = centred.square().mean(0).sqrt()
        gain = torch.where(sd > 1e-4, 1 / sd, 0)
        fitted, _ = ridge_cox(centred * gain, time[rows], event[rows], settings.clinical_penalty, learns[:, rows])
        model.clinical_summary.coefficients = fitted * gain
    lesson = settings.teacher_weight * model.clinical_summary(facts)

    def ridge(x: Tensor, modality: int, penalty: float, teacher_penalty: float) -> Tensor:
        rows = has[:, modality]
        teacher = Teacher(lesson[:, rows], teacher_penalty) if lesson.any() else None
        fitted, changes[modality][:, rows] = ridge_cox(x, time[rows], event[rows], penalty, learns[:, rows], teacher)
        return fitted

    if has[:, SLIDE].any():
        means = fit_tiles(model, [bag for bag in inputs.bags if len(bag)])
        size = row_length(means)
        model.tile_summary.coefficients = ridge(means / size, SLIDE, *settings.slide_penalties) / size

    if has[:, GENES].any():
        scaled, weight = fit_genes(
            model, inputs.genes.to(model.device)[has[:, GENES]], features, settings.kind_variance
        )
        coefficients = (ridge(scaled * weight, GENES, *settings.gene_penalties) * weight).half().float()
        model.gene_summary.coefficients = coefficients
        unseen = coefficients @ scaled.T + changes[GENES][:, has[:, GENES]]
        model.gene_imputer.calibrate(coefficients, unseen.std())
    return changes


def prevalidate(model: FoldModel, data: Summarised, changes: Tensor) -> None:
    """Give the network each patient's scores as if they were new. In-sample scores would teach it to overtrust them."""
    data.tile_scores[:, :-1] += changes[SLIDE].repeat_interleave(data.counts, dim=1)
    sizes = model.gene_summary.sizes
    data.genes[..., 0] += changes[GENES][..., None] * sizes / sizes.sum().clamp(min=1)
    model.network.slide.unit = row_length(data.tile_scores.reshape(-1, 1))
    model.network.genes.unit = row_length(data.genes[..., :1].reshape(-1, 1))


@torch.no_grad()
def fit_recovery(model: FoldModel, tokens: Tensor, rows: Tensor, decode: bool) -> None:
    """Solve the linear parts of recovery for the present flows, each member on its `rows`.

    The decoder becomes a regression, and the conditional flow's base Gaussian takes the shape of its errors.
    """
    recovery = model.network.recovery
    able = [(member, chosen) for member, chosen in enumerate(rows) if chosen.sum() >= MIN_PAIRS]
    for missing in (SLIDE, GENES):
        observed, real = tokens[:, :, 1 - missing], tokens[:, :, missing]
        decoder, density = recovery.decoder(missing), recovery.density(missing)
        swapped = recovery.swap(observed, missing).flatten(-2)
        for member, chosen in able if decode else []:
            fitted = regression(swapped[member, chosen], real[member, chosen].flatten(-2), model.sizes.decoder_rank)
            decoder.down[member], decoder.up[member], decoder.bias[member] = fitted
        latent = density.flow(observed)(real - recovery(observed, missing)).flatten(-2)
        for member, chosen in able:
            error = latent[member, chosen]
            axes = principal_axes(error, density.factor.shape[-1])
            density.factor[member, 0] = axes * (error @ axes).square().mean(0).sqrt()
            density.log_sd[member, 0] = ((error - error @ axes @ axes.T).square().mean(0) + JITTER**2).log() / 2
