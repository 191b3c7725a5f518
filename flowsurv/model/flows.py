"""Affine-coupling flows, and the densities that they map tokens onto (Eq. 5–6 and 9–15)."""

from collections.abc import Callable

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


class _HalfCoupling(CouplingTransform):
    """One half of a token stays fixed. Slices do in a fraction of the time what zuko does with lists of positions."""

    def __init__(self, meta: Callable[[Tensor], Transform], first_is_fixed: bool) -> None:
        Transform.__init__(self)
        self.meta, self._order = meta, slice(None, None, 1 if first_is_fixed else -1)

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        fixed, moved = x.chunk(2, -1)[self._order]
        return fixed, moved

    def merge(self, x_a: Tensor, x_b: Tensor, shape: torch.Size) -> Tensor:
        return torch.cat([x_a, x_b][self._order], -1)


class CouplingFlow(nn.Module):
    """An invertible map of each token, which starts as the identity. Layers take turns on the two halves."""

    def __init__(self, members: int, width: int, layers: int, context: int = 0) -> None:
        super().__init__()
        self.nets = nn.ModuleList(mlp(members, width // 2 + context, width, width) for _ in range(layers))

    def forward(self, context: Tensor | None = None) -> Transform:
        """The transform, with zuko's `call_and_ladj` (value and log-determinant, Eq. 14) and `inv`."""

        def layer(net: nn.Module, first_is_fixed: bool) -> Transform:
            def affine(half: Tensor) -> Transform:
                shift, scale = net(half if context is None else torch.cat([half, context], -1)).chunk(2, -1)
                return DependentTransform(MonotonicAffineTransform(shift, scale), 1)

            return _HalfCoupling(affine, first_is_fixed)

        if not self.nets:
            return DependentTransform(IdentityTransform(), 1)
        return ComposedTransform(*(layer(net, i % 2 == 0) for i, net in enumerate(self.nets)))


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
        self.members = members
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
        """[members, patients, draws, tokens, width]. All patients and folds get the same noise, on any device."""
        members, _, size, factors = self.factor.shape
        noise = torch.randn(self.members, draws, size + factors, generator=torch.Generator().manual_seed(seed))
        noise = noise.to(context).repeat(members // self.members, 1, 1)
        z = noise[..., :size] * self.log_sd.exp() + noise[..., size:] @ self.factor[:, 0].mT
        context = context[:, :, None].expand(-1, -1, draws, -1, -1)
        return self.flow(context).inv(z.unflatten(-1, context.shape[-2:])[:, None].expand_as(context))
