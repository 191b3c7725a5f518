"""Layers of an ensemble that runs as one network.

Every parameter and activation has a leading `members` axis. Members share no weight, so they train independently,
at the cost in Python calls of one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


def weights(members: int, *shape: int, gain: float = 1.0) -> nn.Parameter:
    """Matrices [members, ..., inputs, outputs] that scale the size of their input by about `gain`."""
    return nn.Parameter(torch.randn(members, *shape) * (gain / max(1, shape[-2]) ** 0.5))


def project(x: Tensor, matrix: Tensor) -> Tensor:
    """[members, ..., inputs] by [members, inputs, outputs]."""
    return (x.flatten(1, -2) @ matrix).unflatten(1, x.shape[1:-1])


def norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


class Linear(nn.Module):
    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = weights(members, inputs, outputs, gain=gain)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x.flatten(1, -2), self.weight).unflatten(1, x.shape[1:-1])


class TokenLinear(nn.Module):
    """A linear map of its own for each token of [members, patients, tokens, inputs]."""

    def __init__(self, members: int, tokens: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = weights(members, tokens, inputs, outputs, gain=gain)

    def forward(self, x: Tensor) -> Tensor:
        return (x.transpose(1, 2) @ self.weight).transpose(1, 2)


def mlp(members: int, inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Two layers whose output starts at zero."""
    return nn.Sequential(Linear(members, inputs, hidden), nn.GELU(), Linear(members, hidden, outputs, gain=0))
