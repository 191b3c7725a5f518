"""The densities that flows map tokens onto (Eq. 5–6 and 9–15)."""

import torch
from torch import Tensor, nn
from torch.distributions import LowRankMultivariateNormal, Normal

from flowsurv.model.flows import CouplingFlow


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
        """[members, patients, draws, tokens, width]. All patients and folds get the same noise, on any device."""
        members, _, size, factors = self.factor.shape
        noise = torch.randn(members, draws, size + factors, generator=torch.Generator().manual_seed(seed))
        noise = noise.to(context)
        z = noise[..., :size] * self.log_sd.exp() + noise[..., size:] @ self.factor[:, 0].mT
        context = context[:, :, None].expand(-1, -1, draws, -1, -1)
        return self.flow(context).inv(z.unflatten(-1, context.shape[-2:])[:, None].expand_as(context))
