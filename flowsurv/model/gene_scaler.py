"""Put gene values on the scale of the training patients."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from flowsurv.genes.names import RNA, split_feature

KNOT_SCORES = torch.linspace(-2.6, 2.6, 27)
"""The normal scores at which each RNA gene's training quantiles are kept."""
_LIMIT = 6.0


class GeneScaler(nn.Module):
    """RNA becomes the normal score of its rank among the training patients; then every feature is standardised.

    Ranks tame the huge outliers of linear expression. An unknown value becomes 0, the training mean.
    """

    is_rna: Tensor
    knots: Tensor
    mean: Tensor
    gain: Tensor

    def __init__(self, features: Sequence[str]) -> None:
        super().__init__()
        is_rna = torch.tensor([split_feature(name)[1] == RNA for name in features], dtype=torch.bool)
        self.register_buffer("is_rna", is_rna, persistent=False)
        self.register_buffer("knots", torch.zeros(int(is_rna.sum()), len(KNOT_SCORES)))
        self.register_buffer("mean", torch.zeros(len(features)))
        self.register_buffer("gain", torch.zeros(len(features)))

    def fit(self, values: Tensor) -> Tensor:
        """Learn from the training patients' [patients, features], and return them scaled."""
        ordered = values[:, self.is_rna].T.sort().values  # Unknown values sort last.
        last = (ordered.isfinite().sum(1, keepdim=True) - 1).clamp(min=0)
        self.knots = ordered.gather(1, (torch.special.ndtr(KNOT_SCORES.to(values)) * last).round().long()).nan_to_num()
        ranked = self.ranked(values)
        self.mean = ranked.nanmean(0).nan_to_num()
        sd = (ranked - self.mean).square().nanmean(0).sqrt()
        self.gain = torch.where(sd > 1e-4, 1 / sd, 0)
        return self._standardised(ranked)

    def ranked(self, values: Tensor) -> Tensor:
        """The values with RNA as normal scores. Ties get their middle score; unknown stays NaN."""
        x = values[:, self.is_rna].T.contiguous()
        upper = torch.searchsorted(self.knots, x).clamp(1, len(KNOT_SCORES) - 1)
        low, high = self.knots.gather(1, upper - 1), self.knots.gather(1, upper)
        position = upper - 1 + torch.where(high > low, ((x - low) / (high - low)).clamp(0, 1), x > high)
        genes = (self.knots.diff() == 0).any(1)  # Only these have equal knots, of which a value may match several.
        first, end = (torch.searchsorted(self.knots[genes], x[genes], right=right) for right in (False, True))
        position[genes] = position[genes].where(first == end, (first + end - 1) / 2)
        scores = KNOT_SCORES[0] + position * (KNOT_SCORES[1] - KNOT_SCORES[0])
        ranked = values.clone()
        ranked[:, self.is_rna] = scores.masked_fill(x.isnan(), torch.nan).T
        return ranked

    def forward(self, values: Tensor) -> Tensor:
        return self._standardised(self.ranked(values))

    def _standardised(self, ranked: Tensor) -> Tensor:
        return ((ranked - self.mean) * self.gain).nan_to_num().clamp(-_LIMIT, _LIMIT)
