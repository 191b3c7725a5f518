"""Give a new model its linear start, from the training patients alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from flowsurv.genes.names import split_feature
from flowsurv.model.batches import Inputs, Summarised
from flowsurv.model.fold import FoldModel
from flowsurv.model.losses import JITTER, Outcomes
from flowsurv.model.recovery import GENES, SLIDE
from flowsurv.training.linear import principal_axes, regression, ridge_cox
from flowsurv.training.settings import Settings

MIN_PAIRS = 8
_TILES_FOR_AXES = 20_000


@torch.no_grad()
def fit_summaries(
    model: FoldModel, inputs: Inputs, outcomes: Outcomes, learns: Tensor, features: Sequence[str], settings: Settings
) -> Tensor:
    """Fit the linear stage; member m sees the outcomes where `learns[m]`.

    Returns [2, members, patients]: how each slide and gene score would change had its patient been left out.
    """
    has = inputs.has.to(model.device)
    changes = torch.zeros(2, *learns.shape, device=model.device)

    def ridge(x: Tensor, modality: int, penalty: float) -> tuple[Tensor, Tensor]:
        rows = has[:, modality]
        return ridge_cox(x, outcomes.time[rows], outcomes.event[rows], penalty, learns[:, rows])

    if has[:, SLIDE].any():
        means = _fit_tile_axes(model, [bag for bag in inputs.bags if len(bag)])
        size = _size(means)
        coefficients, changes[SLIDE][:, has[:, SLIDE]] = ridge(means / size, SLIDE, settings.slide_penalty)
        model.tile_summary.coefficients = coefficients / size

    if has[:, GENES].any():
        values = inputs.genes.to(model.device)[has[:, GENES]]
        model.gene_scaler.fit(values)
        scaled = model.gene_scaler(values)
        weight = torch.tensor([settings.kind_variance[split_feature(name)[1]] for name in features]).sqrt().to(scaled)
        weight /= _size(scaled * weight)
        coefficients, changes[GENES][:, has[:, GENES]] = ridge(scaled * weight, GENES, settings.gene_penalty)
        summary = model.gene_summary
        summary.coefficients = coefficients * weight
        summary.basis = torch.cat(
            [_group_axes(scaled[:, g], weight[g], summary.basis.shape[1]) for g in summary.columns.split(summary.sizes)]
        )

    if has[:, 2].any():
        values = inputs.clinical.to(model.device)[has[:, 2]]
        model.clinical_summary.mean = values.nanmean(0).nan_to_num()
        centred = (values - model.clinical_summary.mean).nan_to_num()
        sd = centred.square().mean(0).sqrt()
        gain = torch.where(sd > 1e-4, 1 / sd, 0)
        model.clinical_summary.coefficients = ridge(centred * gain, 2, settings.clinical_penalty)[0] * gain
    return changes


def prevalidate(model: FoldModel, data: Summarised, changes: Tensor) -> None:
    """Give the network each patient's scores as if they were new. In-sample scores would teach it to overtrust them."""
    data.tile_scores[:, :-1] += changes[SLIDE].repeat_interleave(data.counts, dim=1)
    sizes = torch.tensor(model.gene_summary.sizes, device=model.device)
    data.genes[..., 0] += changes[GENES][..., None] * sizes / sizes.sum().clamp(min=1)
    model.network.slide.unit = _size(data.tile_scores.reshape(-1, 1))
    model.network.genes.unit = _size(data.genes[..., :1].reshape(-1, 1))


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


def _size(x: Tensor) -> Tensor:
    """The root mean square length of the rows."""
    return x.square().sum(1).mean().sqrt().clamp(min=1e-3)


def _fit_tile_axes(model: FoldModel, bags: Sequence[Tensor]) -> Tensor:
    """Principal axes of the standardised tiles, each patient counting equally. Returns the bags' mean components."""
    each = max(1, _TILES_FOR_AXES // len(bags))
    samples = [bag[:: -(-len(bag) // each)] for bag in bags]
    weight = torch.cat([torch.full((len(sample), 1), 1 / len(sample) / len(bags)) for sample in samples]).to(
        model.device
    )
    means = torch.stack([bag.mean(0) for bag in bags]).to(model.device)
    tiles = (torch.cat(samples).to(model.device) - means.mean(0)) * weight.sqrt()
    sd = tiles.norm(dim=0)
    gain = 1 / (sd + 0.1 * sd.mean()).clamp(min=1e-12)
    basis = gain[:, None] * principal_axes(tiles * gain, model.sizes.tile_components)
    model.tile_summary.basis = basis * basis.shape[1] ** 0.5 / (tiles @ basis).norm().clamp(min=1e-12)
    model.tile_summary.offset = means.mean(0) @ model.tile_summary.basis
    return model.tile_summary(means)


def _group_axes(scaled: Tensor, weight: Tensor, count: int) -> Tensor:
    """One group's principal axes, scaled so that its components have a mean variance of 1."""
    axes = weight[:, None] * principal_axes(scaled * weight, count)
    return axes * count**0.5 / _size(scaled @ axes)
