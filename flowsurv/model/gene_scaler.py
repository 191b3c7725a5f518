"""Put gene values on the scale of the training patients."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from flowsurv.genes.names import RNA, split_feature

KNOT_SCORES = torch.linspace(-2.6, 2.6, 27)
"""The normal scores at which each RNA gene's training quantiles are kept."""
_LIMIT = 6.0
_VALUES_A_BLOCK = 200_000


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
        for columns, knots in self._rna_blocks(len(values)):
            # NumPy sorts many times faster than torch does on a CPU. Unknown values sort last.
            ordered = torch.from_numpy(np.sort(values[:, columns].T.contiguous().cpu().numpy())).to(values.device)
            last = (ordered.isfinite().sum(1, keepdim=True) - 1).clamp(min=0)
            places = (torch.special.ndtr(KNOT_SCORES.to(values)) * last).round().long()
            knots.copy_(ordered.gather(1, places).nan_to_num())
        ranked, size = self.ranked(values), _block_size(len(values))
        for part, mean, gain in zip(ranked.split(size, 1), self.mean.split(size), self.gain.split(size), strict=True):
            mean.copy_(part.nanmean(0).nan_to_num())
            sd = (part - mean).square().nanmean(0).sqrt()
            gain.copy_(torch.where(sd > 1e-4, 1 / sd, 0))
        return self._standardise(ranked)

    def ranked(self, values: Tensor) -> Tensor:
        """The values with RNA as normal scores. Ties get their middle score; unknown stays NaN."""
        ranked = values.clone()
        for columns, knots in self._rna_blocks(len(values)):
            ranked[:, columns] = _normal_scores(values[:, columns].T.contiguous(), knots).T
        return ranked

    def forward(self, values: Tensor) -> Tensor:
        return self._standardise(self.ranked(values))

    def _standardise(self, ranked: Tensor) -> Tensor:
        return ranked.sub_(self.mean).mul_(self.gain).nan_to_num_().clamp_(-_LIMIT, _LIMIT)

    def _rna_blocks(self, patients: int) -> Iterator[tuple[Tensor, Tensor]]:
        size = _block_size(patients)
        return zip(self.is_rna.nonzero()[:, 0].split(size), self.knots.split(size), strict=True)


def _block_size(patients: int) -> int:
    """So many genes at a time that the work stays in the processor's cache, and takes no more memory."""
    return max(16, _VALUES_A_BLOCK // max(1, patients))


def _normal_scores(x: Tensor, knots: Tensor) -> Tensor:
    """[genes, patients], interpolated between each gene's knots."""
    upper = torch.searchsorted(knots, x).clamp(1, len(KNOT_SCORES) - 1)
    low, high = knots.gather(1, upper - 1), knots.gather(1, upper)
    position = upper - 1 + torch.where(high > low, ((x - low) / (high - low)).clamp(0, 1), x > high)
    genes = (knots.diff() == 0).any(1)  # Only these have equal knots, of which a value may match several.
    first, end = (torch.searchsorted(knots[genes], x[genes], right=right) for right in (False, True))
    position[genes] = position[genes].where(first == end, (first + end - 1) / 2)
    return (KNOT_SCORES[0] + position * (KNOT_SCORES[1] - KNOT_SCORES[0])).masked_fill(x.isnan(), torch.nan)
