"""The fixed, linear first stage of each modality: principal components and a ridge Cox score.

With a hundred deaths, gradient descent cannot learn a map from thousands of inputs, so these are fitted in closed
form on the training patients, and the network starts from them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

_LEARNED_GROUPS = 6


@dataclass(frozen=True)
class Summaries:
    """A batch as the network takes it. Where a patient lacks a modality, its values are ignored."""

    tiles: Tensor
    """[patients, tiles, components]"""
    tile_scores: Tensor
    """[members, patients, tiles]"""
    tile_mask: Tensor
    """[patients, tiles], False for padding"""
    genes: Tensor
    """[members, patients, groups, width]: the group's share of the score, then its components"""
    clinical: Tensor
    """[members, patients]"""
    has: Tensor
    """[patients, 3]: slide, genes, clinical"""


class TileSummary(nn.Module):
    basis: Tensor
    offset: Tensor
    coefficients: Tensor

    def __init__(self, members: int, features: int, components: int) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(features, components))
        self.register_buffer("offset", torch.zeros(components))
        self.register_buffer("coefficients", torch.zeros(members, components))

    def forward(self, features: Tensor) -> Tensor:
        """[tiles, features] to [tiles, components]."""
        return torch.addmm(-self.offset, features, self.basis)

    def score(self, components: Tensor) -> Tensor:
        """[members, tiles]. The mean over a bag is its ridge score."""
        return self.coefficients @ components.T


class GeneSummary(nn.Module):
    """Given one group of many genes, it divides them into groups that training chooses."""

    columns: Tensor
    sizes: Tensor
    shares: Tensor
    basis: Tensor
    coefficients: Tensor

    def __init__(self, members: int, features: int, groups: Sequence[Sequence[int]], width: int) -> None:
        super().__init__()
        self.learns_groups = len(groups) == 1 and features >= 8 * _LEARNED_GROUPS
        sizes = [len(group) for group in groups] + [0] * (_LEARNED_GROUPS - 1) * self.learns_groups
        columns = torch.tensor([column for group in groups for column in group], dtype=torch.long)
        self.register_buffer("columns", columns, persistent=self.learns_groups)
        self.register_buffer("sizes", torch.tensor(sizes), persistent=self.learns_groups)
        self.register_buffer("shares", 1 / columns.bincount()[columns], persistent=False)
        self.register_buffer("basis", torch.zeros(len(columns), width - 1))
        self.register_buffer("coefficients", torch.zeros(members, features))

    def forward(self, scaled: Tensor) -> Tensor:
        """[patients, features] to [members, patients, groups, width]. A gene's score is split among its groups."""
        members, sizes = len(self.coefficients), self.sizes.tolist()
        maps = torch.cat([(self.coefficients[:, self.columns] * self.shares).T, self.basis], 1)
        parts = zip(scaled[:, self.columns].split(sizes, 1), maps.split(sizes), strict=True)
        out = torch.stack([values @ matrix for values, matrix in parts], 1)
        return torch.cat(
            [out[..., :members].permute(2, 0, 1)[..., None], out[..., members:].expand(members, -1, -1, -1)], -1
        )


class ClinicalSummary(nn.Module):
    mean: Tensor
    coefficients: Tensor

    def __init__(self, members: int, facts: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(facts))
        self.register_buffer("coefficients", torch.zeros(members, facts))

    def forward(self, values: Tensor) -> Tensor:
        """[patients, facts] to [members, patients]. An unknown fact counts as the training mean."""
        return self.coefficients @ (values - self.mean).nan_to_num().T
