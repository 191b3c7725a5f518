"""The network that learns what the linear scores leave: foci, interactions and curves."""

import torch
from torch import Tensor, nn

from flowsurv.model.attention import Block
from flowsurv.model.config import Architecture
from flowsurv.model.layers import Linear, TokenLinear


class Network(nn.Module):
    """Each modality's components become a token. A low-rank transformer mixes the two, and a head multiplies them."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        members, width = sizes.members, sizes.width
        self.embed = TokenLinear(members, 2, sizes.components, width, gain=0.5)
        self.position = nn.Parameter(torch.randn(members, 1, 2, width))
        self.block = Block(members, width, sizes.rank, sizes.heads) if sizes.transformer else None
        self.left = Linear(members, 2 * width, sizes.rank, gain=0)
        self.right = Linear(members, 2 * width, sizes.rank)

    def forward(self, components: Tensor) -> Tensor:
        """[members, patients, 2, components], with zeros for a modality that is missing, to [members, patients]."""
        tokens = self.embed(components)
        if self.block:
            tokens = self.block(tokens + self.position)[0] - self.position
        hidden = tokens.flatten(2)
        return (self.left(hidden) * self.right(hidden)).mean(-1)

    def use_of_inputs(self) -> Tensor:
        """[members]: the sum of the lengths of the components' weights. As a penalty, it switches off useless ones."""
        return self.embed.weight.square().sum(-1).add(1e-8).sqrt().sum((1, 2))
