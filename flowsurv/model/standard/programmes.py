"""Gene programmes, as the genes measure them and as a slide suggests them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_LEAST_KNOWN = 0.5


class Programmes(nn.Module):
    """A programme's score is the mean of its genes' normal scores, in SDs of the training patients."""

    columns: Tensor
    owners: Tensor
    gain: Tensor
    from_slide: Tensor
    """[tile features, programmes], for standardised bag means"""
    reach: Tensor
    """Half the width of the interval around a recovered score."""

    def __init__(self, tile_features: int, sets: Sequence[Sequence[int]]) -> None:
        super().__init__()
        pairs = torch.tensor([(column, owner) for owner, own in enumerate(sets) for column in own], dtype=torch.long)
        self.register_buffer("columns", pairs.view(-1, 2)[:, 0], persistent=False)
        self.register_buffer("owners", pairs.view(-1, 2)[:, 1], persistent=False)
        self.register_buffer("gain", torch.ones(len(sets)))
        self.register_buffer("from_slide", torch.zeros(tile_features, len(sets)))
        self.register_buffer("reach", torch.zeros(len(sets)))

    def measured(self, scaled: Tensor, known: Tensor) -> Tensor:
        """[patients, programmes]; NaN where fewer than half of a programme's genes are known."""
        enough = self._sums(known) >= _LEAST_KNOWN * self.owners.bincount(minlength=len(self.gain))
        return (self._sums(scaled) * self.gain).where(enough, torch.nan)

    def _sums(self, values: Tensor) -> Tensor:
        members = values[:, self.columns].float()
        return members.new_zeros(len(values), len(self.gain)).index_add(1, self.owners, members)
