"""Two kinds of doubt about an input: genes that were not measured, and tiles unlike any in training."""

import torch
from torch import Tensor, nn

FACTORS = 8
_TILES_JUDGED = 512


class GeneImputer(nn.Module):
    """A factor model of the standardised genes, x = L·f + noise, which infers unknown genes from known ones."""

    loadings: Tensor
    inflation: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("loadings", torch.zeros(features, FACTORS))
        self.register_buffer("inflation", torch.ones(()))

    def forward(self, scaled: Tensor, known: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """`scaled` [patients, features] filled in, and the SD [members, patients] of each score's unknown part."""
        if (known.all(1) | ~known.any(1)).all():
            return scaled, scaled.new_zeros(len(coefficients), len(scaled))
        noise = self._noise()
        weight, eye = known / noise, torch.eye(FACTORS, device=scaled.device)
        posterior = torch.linalg.inv(
            eye + torch.einsum("pf,fij->pij", weight, self.loadings[:, :, None] * self.loadings[:, None])
        )
        factors = torch.einsum("pij,pj->pi", posterior, (scaled * weight) @ self.loadings)
        unknown = (~known).to(scaled.dtype)
        exposure = torch.einsum("pf,mfi->mpi", unknown, coefficients[..., None] * self.loadings)
        variance = (
            torch.einsum("mpi,pij,mpj->mp", exposure, posterior, exposure) + (coefficients**2 * noise) @ unknown.T
        )
        return scaled.where(known, factors @ self.loadings.T), self.inflation * variance.sqrt()

    def prior_sd(self, coefficients: Tensor) -> Tensor:
        """The SD of the score that the factor model expects with no gene known. `inflation` corrects it."""
        return ((coefficients @ self.loadings).square().sum(1) + coefficients**2 @ self._noise()).mean().sqrt()

    def _noise(self) -> Tensor:
        return (1 - self.loadings.square().sum(1)).clamp(min=0.1)


class TileNovelty(nn.Module):
    """The squared Mahalanobis distance of tiles from the training tiles, under probabilistic PCA."""

    centre: Tensor
    feature_weights: Tensor
    component_weights: Tensor
    limit: Tensor

    def __init__(self, features: int, components: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("feature_weights", torch.zeros(features))
        self.register_buffer("component_weights", torch.zeros(components))
        self.register_buffer("limit", torch.ones(()))

    def forward(self, features: Tensor, components: Tensor) -> Tensor:
        """The median tile's distance, as a multiple of the limit."""
        distance = (
            features - self.centre
        ).square() @ self.feature_weights + components.square() @ self.component_weights
        return distance.quantile(0.5) / self.limit


def evenly(tiles: Tensor, most: int = _TILES_JUDGED) -> Tensor:
    """At most `most` rows, spread through the bag."""
    return tiles[:: max(1, -(-len(tiles) // most))]
