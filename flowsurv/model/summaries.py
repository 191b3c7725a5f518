"""The linear maps that every kind of model has."""

import torch
from torch import Tensor, nn


class TileSummary(nn.Module):
    """The principal components of a tile."""

    basis: Tensor
    offset: Tensor

    def __init__(self, features: int, components: int) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(features, components))
        self.register_buffer("offset", torch.zeros(components))

    def forward(self, features: Tensor) -> Tensor:
        """[tiles, features] to [tiles, components]."""
        return torch.addmm(-self.offset, features, self.basis)


class ClinicalSummary(nn.Module):
    """A Cox score of the covariates."""

    mean: Tensor
    coefficients: Tensor

    def __init__(self, members: int, columns: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("coefficients", torch.zeros(members, columns))

    def forward(self, values: Tensor) -> Tensor:
        """[patients, columns] to [members, patients]. An unknown value counts as the training mean."""
        return self.coefficients @ (values - self.mean).nan_to_num().T
