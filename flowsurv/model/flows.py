"""Affine-coupling flows, and the densities that they map tokens onto (Eq. 5–6 and 9–15)."""

import torch
from torch import Tensor, nn
from torch.distributions import LowRankMultivariateNormal, Normal, Transform
from zuko.transforms import (
    ComposedTransform,
    CouplingTransform,
    DependentTransform,
    IdentityTransform,
    MonotonicAffineTransform,
)

from flowsurv.model.layers import mlp


class CouplingFlow(nn.Module):
    """An invertible map of each token, which starts as the identity. Layers take turns on the two halves."""

    def __init__(self, members: int, width: int, layers: int, context: int = 0) -> None:
        super().__init__()
        self.width = width
        self.nets = nn.ModuleList(mlp(members, width // 2 + context, width, width) for _ in range(layers))

    def forward(self, context: Tensor | None = None) -> Transform:
        """The transform, with zuko's `call_and_ladj` (value and log-determinant, Eq. 14) and `inv`."""

        def layer(net: nn.Module, fixed: Tensor) -> Transform:
            def affine(half: Tensor) -> Transform:
                shift, scale = net(half if context is None else torch.cat([half, context], -1)).chunk(2, -1)
                return DependentTransform(MonotonicAffineTransform(shift, scale), 1)

            return CouplingTransform(affine, fixed)

        if not self.nets:
            return DependentTransform(IdentityTransform(), 1)
        first = torch.arange(self.width) < self.width // 2
        return ComposedTransform(*(layer(net, ~first if i % 2 else first) for i, net in enumerate(self.nets)))


class ClassGaussians(nn.Module):
    """One diagonal Gaussian a risk class, which both modalities' flows share (Eq. 13 and 15)."""

    def __init__(self, members: int, classes: int, tokens: int, width: int) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(members, 1, classes, tokens, width))
        self.log_sd = nn.Parameter(torch.zeros(members, 1, classes, tokens, width))

    def log_prob(self, z: Tensor, possible: Tensor) -> Tensor:
        """Log density of z [members, patients, tokens, width], mixed over the `possible` [patients, classes]."""
        by_class = Normal(self.mean, self.log_sd.exp(), validate_args=False).log_prob(z[:, :, None]).sum((-1, -2))
        return (by_class + (possible / possible.sum(-1, keepdim=True)).log()).logsumexp(-1)


class ConditionalFlow(nn.Module):
    """p(tokens | context) (Eq. 5–6).

    The flow acts on each token. Its base Gaussian has a low-rank covariance across tokens: they move together, and
    independent draws would average out and understate how far the risk can move.
    """

    def __init__(self, members: int, tokens: int, width: int, layers: int, factors: int = 8) -> None:
        super().__init__()
        self.flow = CouplingFlow(members, width, layers, context=width)
        self.factor = nn.Parameter(0.05 * torch.randn(members, 1, tokens * width, factors))
        self.log_sd = nn.Parameter(torch.zeros(members, 1, tokens * width))

    def log_prob(self, x: Tensor, context: Tensor) -> Tensor:
        """Both are [members, patients, tokens, width]; the result is [members, patients]."""
        z, log_det = self.flow(context).call_and_ladj(x)
        base = LowRankMultivariateNormal(
            torch.zeros_like(self.log_sd), self.factor, (2 * self.log_sd).exp(), validate_args=False
        )
        return base.log_prob(z.flatten(-2)) + log_det.sum(-1)

    def sample(self, context: Tensor, draws: int, seed: int) -> Tensor:
        """[members, patients, draws, tokens, width]. Every patient gets the same noise, on every device."""
        members, _, size, factors = self.factor.shape
        noise = torch.randn(members, draws, size + factors, generator=torch.Generator().manual_seed(seed)).to(context)
        z = noise[..., :size] * self.log_sd.exp() + noise[..., size:] @ self.factor[:, 0].mT
        context = context[:, :, None].expand(-1, -1, draws, -1, -1)
        return self.flow(context).inv(z.unflatten(-1, context.shape[-2:])[:, None].expand_as(context))
