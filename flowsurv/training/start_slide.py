"""What the linear stage learns about tiles without outcomes: their principal axes, and their usual range."""

from collections.abc import Sequence

import torch
from torch import Tensor

from flowsurv.model.batches import Tiles
from flowsurv.model.fold import FoldModel
from flowsurv.model.unknowns import evenly
from flowsurv.training.linear import principal_axes

_TILES_FOR_AXES = 20_000
_FAMILIAR = 0.98
_MARGIN = 1.25
"""The axes were fitted to the training tiles, so new tiles of the same kind lie a little further from them."""


def fit_tiles(model: FoldModel, bags: Sequence[Tiles]) -> Tensor:
    """Each patient counts equally, and each bag is read once. Returns the bags' mean components."""
    samples, sums = [], []
    for bag in bags:
        features = bag.to(model.device)
        samples.append(evenly(features, max(8, _TILES_FOR_AXES // len(bags))).clone())
        sums.append(features.mean(0))
    means = torch.stack(sums)
    weight = torch.cat([sample.new_full((len(sample), 1), 1 / len(sample) / len(bags)) for sample in samples])
    centred = (torch.cat(samples) - means.mean(0)) * weight.sqrt()
    sd = centred.norm(dim=0)
    gain = 1 / (sd + 0.1 * sd.mean()).clamp(min=1e-12)
    standard = centred * gain
    axes = principal_axes(standard, model.sizes.tile_components)
    variance = (standard @ axes).square().sum(0)
    scale = variance.mean().clamp(min=1e-12).rsqrt()

    summary, novelty = model.tile_summary, model.tile_novelty
    summary.basis = gain[:, None] * axes * scale
    summary.offset = means.mean(0) @ summary.basis

    rest = ((standard.square().sum() - variance.sum()) / max(1, len(axes) - len(variance))).clamp(min=1e-2)
    novelty.centre, novelty.feature_weights = means.mean(0), gain**2 / rest
    novelty.component_weights = (1 / variance.maximum(rest) - 1 / rest) / scale**2
    novelty.limit = _MARGIN * torch.stack([model.unfamiliar(sample) for sample in samples]).quantile(_FAMILIAR)
    return summary(means)
