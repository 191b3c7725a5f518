"""How a real modality differs from its recovery: a conditional flow (Eq. 5–6)."""

import torch
from torch import Tensor, nn

from flowsurv.model.flows import CouplingFlow

BENT = 8
"""The flow bends this many leading sources, given as many leading recovered values. The others stay Gaussian."""


class ErrorFlow(nn.Module):
    """The error is `sources` · `mixing`, with sources of variance 1. The first axis is the missing modality."""

    mixing: Tensor

    def __init__(self, size: int, layers: int) -> None:
        super().__init__()
        self.register_buffer("mixing", torch.zeros(2, size, size))
        self.flow = CouplingFlow(2, BENT, layers, context=BENT, spline=True)

    def log_prob(self, sources: Tensor, recovered: Tensor) -> Tensor:
        """[2, patients], up to a constant, for the leading sources. Both arguments are [2, patients, size]."""
        z, log_det = self.flow(recovered[..., :BENT]).call_and_ladj(sources[..., :BENT])
        return log_det - z.square().sum(-1) / 2

    def sample(self, recovered: Tensor, draws: int, bend: bool = True) -> Tensor:
        """[2, patients, draws, size]. All patients get the same evenly spread noise, on any device."""
        evenly = torch.quasirandom.SobolEngine(recovered.shape[-1], scramble=True, seed=0).draw(draws)
        noise = torch.special.ndtri(evenly.clamp(1e-3, 1 - 1e-3)).to(recovered).expand(*recovered.shape[:2], -1, -1)
        if bend:
            context = recovered[:, :, None, :BENT].expand(-1, -1, draws, -1)
            noise = torch.cat([self.flow(context).inv(noise[..., :BENT]), noise[..., BENT:]], -1)
        return noise @ self.mixing[:, None]
