"""Slide tokens for a large bag, without sending every tile through every network.

A slide token is a pool of the tiles, leaning towards those that score high, plus what the transformer changes. The pool
takes two products with the raw features, and is computed from every tile. The transformer's change is computed on two
weighted samples of the tiles. It is used only if they agree.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from flowsurv.model.fold import FoldModel
from flowsurv.model.layers import long_product

LARGE = 4096
"""Tiles. Up to here, sampling would save little."""
_SAMPLE = 512
_AGREEMENT = 0.01
"""Between the two samples' tokens, as a root mean square over all members. Tokens vary by about 1 between patients."""


def estimate_tokens(folds: Sequence[FoldModel], features: Tensor) -> Tensor | None:
    """[members of all folds, tokens, width] for a bag [tiles, features]. None if the samples disagree."""
    summaries, encoders = [fold.tile_summary for fold in folds], [fold.network.slide for fold in folds]
    direction = torch.cat([summary.basis @ summary.coefficients.T for summary in summaries], 1)
    offset = torch.cat([summary.coefficients @ summary.offset for summary in summaries])
    scores = long_product(features, direction, -offset).T.contiguous()
    by_fold = zip(encoders, scores[:, None].chunk(len(folds)), strict=True)
    attention = torch.cat([encoder.leaning(own) for encoder, own in by_fold])[:, 0].softmax(-1)
    rows, weights = _samples(scores.mean(0), attention.mean(0))
    sampled, tokens = features[rows.flatten()], []
    for summary, encoder, pooled in zip(summaries, encoders, (attention @ features).chunk(len(folds)), strict=True):
        tiles = summary(sampled).unflatten(0, rows.shape)
        own = summary.score(tiles.flatten(0, 1)).unflatten(1, rows.shape)
        share = (encoder.leaning(own) + weights.log()).softmax(-1)
        missed = summary(pooled)[:, None] - torch.einsum("mpn,pnc->mpc", share, tiles)
        score = missed @ summary.coefficients[..., None]
        tokens.append(encoder(tiles, own, weights)[0] + encoder.as_tokens(score[:, :, None], missed[:, :, None]))
    first, second = torch.cat(tokens).unbind(1)
    return (first + second) / 2 if (first - second).square().mean().sqrt() < _AGREEMENT else None


def _samples(score: Tensor, attention: Tensor) -> tuple[Tensor, Tensor]:
    """Rows [2, sample], and how many tiles each stands for, up to a factor.

    They lie evenly along the tiles' ranking by score, so the bag's order does not matter. Half of a tile's chance is
    its attention, so that a few tiles that dominate the pool are never missed.
    """
    order = score.argsort()
    chance = (attention + 1 / len(score)) / 2
    stops = (torch.arange(2 * _SAMPLE, device=score.device) + 0.5) / (2 * _SAMPLE)
    rows = order[torch.searchsorted(chance[order].cumsum(0), stops).clamp(max=len(score) - 1)].view(-1, 2).T
    return rows, 1 / chance[rows]
