"""The standard model's fixed first stage, which is fitted in closed form on the training patients.

With a hundred deaths, gradient descent cannot learn a map from thousands of inputs. So each modality is reduced to a
ridge Cox score and a few components, and the network works on those.
"""

import math

import torch
from torch import Tensor, nn

SHARPNESS = 1.5
"""How far a detector's pooling leans from the mean of the tiles towards their maximum."""


class Summary(nn.Module):
    """A linear map onto a score for each member, followed by components that all members share."""

    coefficients: Tensor
    axes: Tensor

    def __init__(self, members: int, features: int, components: int) -> None:
        super().__init__()
        self.register_buffer("coefficients", torch.zeros(members, features))
        self.register_buffer("axes", torch.zeros(features, components))

    def forward(self, x: Tensor) -> Tensor:
        """[patients, features] to [members, patients, 1 + components]."""
        scores = self.coefficients @ x.T
        return torch.cat([scores[..., None], (x @ self.axes).expand(len(scores), -1, -1)], -1)


class BagPool(nn.Module):
    """A bag as its mean tile, followed by how strongly each detector answers anywhere in it.

    A detector is a direction in which a few tiles stand out from the rest of their slide. It is pooled over all tiles
    by log-mean-exp, which sees a focus of 1% that the mean hides.
    """

    detectors: Tensor
    centre: Tensor
    gain: Tensor

    def __init__(self, features: int, detectors: int) -> None:
        super().__init__()
        self.register_buffer("detectors", torch.zeros(features, detectors))
        self.register_buffer("centre", torch.zeros(features + detectors))
        self.register_buffer("gain", torch.zeros(features + detectors))

    def forward(self, features: Tensor) -> Tensor:
        """[tiles, features] to [features + detectors], standardised over the training patients."""
        return self.standardised(torch.cat([features.mean(0), self.pooled(features)]))

    def logits(self, features: Tensor) -> Tensor:
        """[tiles, detectors]"""
        answers = features @ self.detectors
        return SHARPNESS * (answers - answers.mean(0))

    def pooled(self, features: Tensor) -> Tensor:
        return self.logits(features).logsumexp(0) - math.log(len(features))

    def standardised(self, pooled: Tensor) -> Tensor:
        return (pooled - self.centre) * self.gain

    def by_tile(self, features: Tensor, weights: Tensor) -> Tensor:
        """[tiles, outputs]: each tile through a linear map [features, outputs] of the standardised bag mean."""
        width = features.shape[1]
        scaled = self.gain[:width, None] * weights
        return torch.addmm(-self.centre[:width] @ scaled, features, scaled)
