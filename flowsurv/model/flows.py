"""Coupling flows (Eq. 5–6 and 14)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.distributions import Transform
from zuko.transforms import (
    ComposedTransform,
    CouplingTransform,
    DependentTransform,
    IdentityTransform,
    MonotonicAffineTransform,
    MonotonicRQSTransform,
)

from flowsurv.model.layers import mlp

_KNOTS, _REACH = 8, 3.0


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
    """An invertible map of each token, which starts as the identity. Layers take turns on the two halves.

    A layer shifts and scales its half. With `spline` it bends it instead, which can give one value two peaks.
    """

    def __init__(self, members: int, width: int, layers: int, context: int = 0, spline: bool = False) -> None:
        super().__init__()
        self.spline = spline
        outputs = width // 2 * (3 * _KNOTS - 1 if spline else 2)
        self.nets = nn.ModuleList(mlp(members, width // 2 + context, width, outputs) for _ in range(layers))

    def forward(self, context: Tensor | None = None) -> Transform:
        """The transform, with zuko's `call_and_ladj` (value and log-determinant, Eq. 14) and `inv`."""

        def layer(net: nn.Module, first_is_fixed: bool) -> Transform:
            def move(half: Tensor) -> Transform:
                shape = net(half if context is None else torch.cat([half, context], -1))
                if self.spline:
                    knots = shape.unflatten(-1, (half.shape[-1], -1)).split(_KNOTS, -1)
                    return DependentTransform(MonotonicRQSTransform(*knots, bound=_REACH), 1)
                return DependentTransform(MonotonicAffineTransform(*shape.chunk(2, -1)), 1)

            return _HalfCoupling(move, first_is_fixed)

        if not self.nets:
            return DependentTransform(IdentityTransform(), 1)
        return ComposedTransform(*(layer(net, i % 2 == 0) for i, net in enumerate(self.nets)))
