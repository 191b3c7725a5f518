"""What every kind of model learns first: the genes' scale, the tiles' usual range and the clinical score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import torch
from torch import Tensor

from flowsurv.genes.names import split_feature
from flowsurv.model.batches import Tiles
from flowsurv.model.fold import FoldModel
from flowsurv.model.unknowns import FACTORS, evenly
from flowsurv.training.linear import Ridge, principal_axes, row_length, unit_gain
from flowsurv.training.outcomes import Outcomes

_TILES_FOR_AXES = 20_000
_TILES_SAMPLED, _VALUES_SAMPLED = 400_000, 60_000_000
_FAMILIAR = 0.98
_LEAST_MARGIN, _OVERFIT = 1.25, 1.875
"""The axes were fitted to the training tiles, so new tiles of the same kind lie further from them: by this much more
for each axis a patient."""


@dataclass(frozen=True)
class Slides:
    """Of the training patients who have a slide."""

    means: Tensor
    gain: Tensor
    """About one over each feature's SD among the tiles."""
    median_tiles: float


@dataclass(frozen=True)
class Genes:
    """Of the training patients who have genes."""

    weighted: Tensor
    """The standardised features times `weight`, under which their total variance is 1."""
    weight: Tensor
    axes: Tensor
    """The leading principal axes of `weighted`."""


def prepare_tiles(model: FoldModel, bags: Sequence[Tiles]) -> tuple[Slides, Tensor]:
    """Also gives tiles from all over each bag, as their differences from its mean times `Slides.gain`.

    Each patient counts equally, and each bag is read once.
    """
    width = len(model.tile_novelty.centre)
    most = max(8, min(_TILES_SAMPLED, _VALUES_SAMPLED // width) // len(bags))
    counts = [len(evenly(torch.empty(len(bag), 0), most)) for bag in bags]
    # In one piece: among the bags as they come and go, many small samples would fragment the memory.
    tiles = torch.empty(sum(counts), width, device=model.device)
    samples, means = tiles.split(counts), tiles.new_empty(len(bags), width)
    for bag, sample, mean in zip(bags, samples, means, strict=True):
        features = bag.to(model.device)
        sample.copy_(evenly(features, most))
        mean.copy_(features.mean(0))
    few = [evenly(sample, max(8, _TILES_FOR_AXES // len(bags))) for sample in samples]
    weight = torch.cat([sample.new_full((len(sample), 1), 1 / len(sample) / len(bags)) for sample in few])
    centred = torch.cat(few).sub_(means.mean(0)).mul_(weight.sqrt())
    sd = centred.norm(dim=0)
    gain = 1 / (sd + 0.1 * sd.mean()).clamp(min=1e-12)
    standard = centred.mul_(gain)
    axes = principal_axes(standard, model.sizes.tile_components)
    variance = (standard @ axes).square().sum(0)
    scale = variance.mean().clamp(min=1e-12).rsqrt()

    summary, novelty = model.tile_summary, model.tile_novelty
    summary.basis = gain[:, None] * axes * scale
    summary.offset = means.mean(0) @ summary.basis

    rest = (((sd * gain).square().sum() - variance.sum()) / max(1, len(axes) - len(variance))).clamp(min=1e-2)
    novelty.centre, novelty.feature_weights = means.mean(0), gain**2 / rest
    novelty.component_weights = (1 / variance.maximum(rest) - 1 / rest) / scale**2
    margin = max(_LEAST_MARGIN, 1 + _OVERFIT * min(axes.shape) / len(bags))
    novelty.limit = margin * torch.stack([model.unfamiliar(sample) for sample in few]).quantile(_FAMILIAR)
    for sample, mean in zip(samples, means, strict=True):
        sample.sub_(mean).mul_(gain)
    return Slides(means, gain, median(map(len, bags))), tiles


def prepare_genes(
    model: FoldModel, values: Tensor, features: Sequence[str], kind_variance: Mapping[str, float]
) -> Genes:
    scaled, known = model.gene_scaler.fit(values), ~values.isnan()
    weight = torch.tensor([kind_variance[split_feature(name)[1]] for name in features]).sqrt().to(scaled)
    weight /= row_length(scaled * weight)
    axes = principal_axes(scaled * weight, max(FACTORS, model.sizes.components))
    model.gene_imputer.fit(scaled, known, scaled @ (weight[:, None] * axes[:, :FACTORS]), features)
    return Genes(model.gene_imputer(scaled, known, model.gene_coefficients)[0].mul_(weight), weight, axes)


def prepare_clinical(model: FoldModel, values: Tensor, outcomes: Outcomes, penalty: float, prior: Tensor) -> None:
    """A column of 0 and 1 keeps its scale, so that a rare level is not given a large effect by a few patients."""
    summary = model.clinical_summary
    summary.mean = values.nanmean(0).nan_to_num()
    centred = (values - summary.mean).nan_to_num()
    gain = unit_gain(centred)
    gain = torch.where(((values == 0) | (values == 1) | values.isnan()).all(0), gain.sign(), gain)
    start = (prior / gain).where(gain > 0, 0)
    fitted = Ridge(centred * gain).cox(outcomes.time, outcomes.event, outcomes.learns, penalty, start)
    summary.coefficients = fitted * gain


def halved(values: Tensor) -> Tensor:
    """Rounded before anything is scored, so that the half-size stored model is exactly the one that was scored."""
    return values.half().float()
