"""Recover one modality's tokens from the other's (Eq. 5–15)."""

from typing import cast

import torch
from torch import Tensor, nn

from flowsurv.model.config import Architecture
from flowsurv.model.flows import CouplingFlow
from flowsurv.model.readout import GENES, SLIDE
from flowsurv.model.tokens.densities import ClassGaussians, ConditionalFlow


class Decoder(nn.Module):
    """The light decoder of IV-B: a low-rank linear map across all tokens. It starts out giving zero."""

    def __init__(self, members: int, size: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(members, size, rank) / size**0.5)
        self.up = nn.Parameter(torch.zeros(members, rank, size))
        self.bias = nn.Parameter(torch.zeros(members, 1, size))

    def forward(self, tokens: Tensor) -> Tensor:
        return (tokens.flatten(-2) @ self.down @ self.up + self.bias).view_as(tokens)


class Recovery(nn.Module):
    """Both directions. Each list is indexed by `SLIDE` and `GENES`; decoders and densities by the missing one."""

    def __init__(self, sizes: Architecture, tokens: int) -> None:
        super().__init__()
        members, width = sizes.members, sizes.width
        self.flows = nn.ModuleList(CouplingFlow(members, width, sizes.flow_layers) for _ in range(2))
        self.classes = ClassGaussians(members, sizes.classes, tokens, width)
        self.decoders = nn.ModuleList(Decoder(members, tokens * width, sizes.decoder_rank) for _ in range(2))
        self.densities = nn.ModuleList(ConditionalFlow(members, tokens, width, sizes.flow_layers) for _ in range(2))

    def density(self, missing: int) -> ConditionalFlow:
        return cast(ConditionalFlow, self.densities[missing])

    def swap(self, observed: Tensor, missing: int) -> Tensor:
        """Observed flow, latent, inverse of the missing modality's flow (Eq. 10–11). No class is used."""
        return self.flows[missing]().inv(self.flows[1 - missing]()(observed))

    def forward(self, observed: Tensor, missing: int) -> Tensor:
        return self.decoders[missing](self.swap(observed, missing))

    def complete(self, tokens: Tensor, has: Tensor) -> Tensor:
        """Of [members, patients, 2, tokens, width]: real tokens where `has` [patients, 2], recovered ones elsewhere."""
        known = has[..., None, None]
        real = tokens.where(known, 0).unbind(2)
        sides = [
            real[side] if has[:, side].all() else real[side].where(known[:, side], self(real[1 - side], side))
            for side in (SLIDE, GENES)
        ]
        return torch.stack(sides, 2)

    def class_log_prob(self, tokens: Tensor, modality: int, possible: Tensor) -> Tensor:
        """Eq. 12, for each member and patient."""
        latent, log_det = self.flows[modality]().call_and_ladj(tokens)
        return self.classes.log_prob(latent, possible) + log_det.sum(-1)
