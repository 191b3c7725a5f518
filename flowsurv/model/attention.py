"""Low-rank bilinear attention with Tucker-factored projections (Eq. 16–19)."""

import torch
from torch import Tensor, nn

from flowsurv.model.layers import Linear, mlp, norm, project, weights


class Tucker(nn.Module):
    """W = P S Rᵀ, with P and R [width, rank] and S [rank, rank] (Eq. 19)."""

    def __init__(self, members: int, width: int, rank: int) -> None:
        super().__init__()
        self.p = weights(members, width, rank)
        self.s = nn.Parameter(torch.eye(rank).repeat(members, 1, 1))
        self.r = weights(members, width, rank, gain=(width / rank) ** 0.5)

    def forward(self, right: Tensor) -> Tensor:
        """W · right, without forming W."""
        return self.p @ (self.s @ (self.r.mT @ right))


class LowRankAttention(nn.Module):
    """softmax(Q U A (K U)ᵀ / √rank) (V U_V) for each head, where Q = X W_Q, K = Y W_K and V = Y W_V.

    The factors are multiplied out before they meet the tokens, so each token costs one product a role.
    """

    def __init__(self, members: int, width: int, rank: int, heads: int, sharpness: float = 1.0) -> None:
        super().__init__()
        self.heads, self.rank = heads, rank
        self.query, self.key, self.value = (Tucker(members, width, rank) for _ in range(3))
        self.u = weights(members, width, heads * rank)
        self.u_v = weights(members, width, heads * rank)
        self.a = weights(members, heads, rank, rank, gain=sharpness)

    def forward(self, x: Tensor, y: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """x [members, patients, queries, width] attends to y [members, patients, keys, width].

        `bias` [..., patients, keys] is added to the scores; −∞ hides padding. Returns the heads' outputs side by side,
        and the attention averaged over heads, [members, patients, queries, keys].
        """
        to_query = torch.einsum("mdhr,mhrs->mdhs", self.query(self.u).unflatten(-1, (self.heads, -1)), self.a)
        q = self._split(project(x, to_query.flatten(-2) / self.rank**0.5))
        k = self._split(project(y, self.key(self.u)))
        v = self._split(project(y, self.value(self.u_v)))
        scores = k @ q.mT  # Keys first: softmax over a short last axis is slow on a CPU.
        if bias is not None:
            scores = scores + bias[..., None, :, None]
        attention = scores.softmax(-2).mT
        return (attention @ v).transpose(2, 3).flatten(-2), attention.mean(2)

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, self.rank)).transpose(2, 3)


class Block(nn.Module):
    """A pre-norm transformer block that starts as the identity."""

    def __init__(self, members: int, width: int, rank: int, heads: int) -> None:
        super().__init__()
        self.attention = LowRankAttention(members, width, rank, heads)
        self.merge = Linear(members, heads * rank, width, gain=0)
        self.feed = mlp(members, width, width, width)

    def forward(self, x: Tensor, y: Tensor | None = None, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Self-attention, or attention to `y`. Returns the new tokens and the attention."""
        query = norm(x)
        heard, attention = self.attention(query, query if y is None else norm(y), bias)
        x = x + self.merge(heard)
        return x + self.feed(norm(x)), attention
