"""What the paper's model and those of checkpoint format 1 have in common."""

from abc import abstractmethod

import torch
from torch import Tensor

from flowsurv.model.fold import DRAWS, FoldModel, wanted
from flowsurv.model.layout import Layout
from flowsurv.model.tokens.recovery import Recovery

_TOKENS_WITHOUT_GENES = 4


def token_groups(layout: Layout) -> list[list[int]]:
    """The genes of each token. A slide has as many tokens, since the flows swap them one for one."""
    return list(layout.groups.values()) or [[]] * _TOKENS_WITHOUT_GENES


class TokenModel(FoldModel):
    """A modality's code is [tokens, width]."""

    @property
    @abstractmethod
    def recovery(self) -> Recovery: ...

    @abstractmethod
    def pool(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """A bag's tokens, and the attention that each pays to each tile: [members, tokens, tiles]."""

    @abstractmethod
    def taken(self, completed: Tensor) -> Tensor:
        """[members, patients, tokens]: the share that fusion takes from each slide token."""

    def encode_bag(self, features: Tensor) -> Tensor:
        return self.pool(features)[0]

    def completed(self, codes: Tensor, inputs: str) -> Tensor:
        return self.recovery.complete(codes, wanted(inputs)[None, :2].to(self.device))

    def errors(self, completed: Tensor, missing: int) -> Tensor:
        return self.recovery.density(missing).sample(completed[:, :, 1 - missing], DRAWS, seed=0)

    @torch.enable_grad()
    def explain_tiles(self, features: Tensor, slope: Tensor, completed: Tensor) -> tuple[Tensor, Tensor]:
        features = features.detach().requires_grad_()
        tokens, paid = self.pool(features)
        (by_value,) = torch.autograd.grad(tokens, features, slope)
        attention = (self.taken(completed) @ paid).detach().mean((0, 1))
        return attention, (by_value * (features.detach() - self.tile_novelty.centre)).sum(1)


def share_taken(attention: Tensor) -> Tensor:
    """From fusion's attention over both modalities' tokens: the residual path, and what every query attends to."""
    taken = 1 + attention[..., : attention.shape[-1] // 2].sum(-2)
    return taken / taken.sum(-1, keepdim=True)
