"""Low-rank bilinear attention with Tucker-factored projections (Eq. 16–19).

Queries and keys are both [members, patients, count, width]. Either may be a whole slide's tiles.
"""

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
        return self.p.bmm(self.s.bmm(self.r.mT.bmm(right)))


class LowRankAttention(nn.Module):
    """softmax(Q U A (K U)ᵀ / √rank) (V U_V) for each head, where Q = X W_Q, K = Y W_K and V = Y W_V.

    The projections are multiplied together first, so no token is ever taken through a full W.
    """

    def __init__(self, members: int, width: int, rank: int, heads: int) -> None:
        super().__init__()
        self.heads, self.rank = heads, rank
        self.query, self.key, self.value = (Tucker(members, width, rank) for _ in range(3))
        self.u = weights(members, width, heads * rank)
        self.u_v = weights(members, width, heads * rank)
        self.a = weights(members, heads, rank, rank)

    def forward(self, x: Tensor, y: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`x` attends to `y`. `bias` [..., patients, keys] is added to the scores; −∞ hides padding.

        Returns the heads' outputs side by side, and the heads' mean attention, [members, patients, queries, keys].
        """
        by_head = self.query(self.u).unflatten(-1, (self.heads, -1)).transpose(1, 2) @ (self.a / self.rank**0.5)
        query = self._heads(x, by_head.transpose(1, 2).flatten(2))
        scores = query @ self._heads(y, self.key(self.u)).mT
        scores = scores if bias is None else scores + bias[..., None, None, :]
        # A CPU's softmax is slow along a short last axis.
        attention = scores.softmax(-1) if scores.shape[-1] >= 16 else scores.mT.softmax(-2).mT
        heard = attention @ self._heads(y, self.value(self.u_v))
        return heard.transpose(2, 3).flatten(-2), attention.mean(2)

    def _heads(self, tokens: Tensor, matrix: Tensor) -> Tensor:
        """[members, patients, heads, count, rank]"""
        return project(tokens, matrix).unflatten(-1, (self.heads, -1)).transpose(2, 3)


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
