"""Low-rank bilinear attention with Tucker-factored projections (Eq. 16–19).

One side of an attention is a few tokens, [members, patients, tokens, width]. The other may be a whole slide's tiles.
It is laid out as columns, [members, patients, width, count], so that a processor works along the long axis.
"""

from typing import cast

import torch
from torch import Tensor, nn

from flowsurv.model.layers import Linear, column_norm, mlp, norm, project, weights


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

    All projections are applied to the few tokens, so a column costs one product for its scores and one for its value.
    """

    def __init__(self, members: int, width: int, rank: int, heads: int, sharpness: float = 1.0) -> None:
        super().__init__()
        self.heads, self.rank = heads, rank
        self.query, self.key, self.value = (Tucker(members, width, rank) for _ in range(3))
        self.u = weights(members, width, heads * rank)
        self.u_v = weights(members, width, heads * rank)
        self.a = weights(members, heads, rank, rank, gain=sharpness)

    def forward(self, x: Tensor, columns: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The tokens attend to the columns. `bias` [..., patients, count] is added to the scores; −∞ hides padding.

        Returns the heads' outputs side by side, and the heads' mean attention, [members, patients, tokens, count].
        """
        scores = self._by_head(x, self._form()) @ columns
        scores = scores if bias is None else scores + bias[..., None, :]
        # A CPU's softmax is slow along a short last axis.
        attention = scores.softmax(-1) if scores.shape[-1] >= 16 else scores.mT.softmax(-2).mT
        mixed = (attention @ columns.mT).unflatten(2, (self.heads, -1))
        heard = torch.einsum("mphtd,mhdr->mpthr", mixed, self._split(self.value(self.u_v))).flatten(-2)
        return heard, attention if self.heads == 1 else attention.unflatten(2, (self.heads, -1)).mean(2)

    def for_columns(self, columns: Tensor, y: Tensor, merge: Linear) -> Tensor:
        """The columns attend to the tokens: `merge` of the heads' outputs, as columns."""
        scores = (self._by_head(y, self._form().mT) @ columns).unflatten(2, (self.heads, -1))
        to_value = self._split(self.value(self.u_v)) @ merge.weight.unflatten(1, (self.heads, -1))
        values = self._by_head(y, to_value) + merge.bias[:, None] / self.heads  # Each head's attention sums to 1.
        return values.mT @ scores.softmax(-2).flatten(2, 3)

    def _form(self) -> Tensor:
        """[members, heads, width, width]: a query x and a key y have the score x · form · yᵀ."""
        return self._split(self.query(self.u)) @ (self.a / self.rank**0.5) @ self._split(self.key(self.u)).mT

    def _split(self, matrix: Tensor) -> Tensor:
        return matrix.unflatten(-1, (self.heads, self.rank)).transpose(1, 2)

    def _by_head(self, tokens: Tensor, matrices: Tensor) -> Tensor:
        """The tokens through each head's matrix: [members, patients, heads × tokens, width]."""
        side_by_side = project(tokens, matrices.transpose(1, 2).flatten(2))
        return side_by_side.unflatten(-1, (self.heads, -1)).transpose(2, 3).flatten(2, 3)


class Block(nn.Module):
    """A pre-norm transformer block that starts as the identity."""

    def __init__(self, members: int, width: int, rank: int, heads: int) -> None:
        super().__init__()
        self.attention = LowRankAttention(members, width, rank, heads)
        self.merge = Linear(members, heads * rank, width, gain=0)
        self.feed = mlp(members, width, width, width)

    def forward(self, x: Tensor, normed: Tensor | None = None, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Self-attention, or attention to columns that are `normed` already. Returns new tokens and the attention."""
        query = norm(x)
        heard, attention = self.attention(query, query.mT if normed is None else normed, bias)
        x = x + self.merge(heard)
        return x + self.feed(norm(x)), attention

    def for_columns(self, columns: Tensor, normed: Tensor, y: Tensor) -> Tensor:
        """The same block, with the columns as queries and the tokens `y` as keys."""
        first, activation, second = cast(tuple[Linear, nn.Module, Linear], self.feed)
        columns = columns + self.attention.for_columns(normed, norm(y), self.merge)
        return columns + second.for_columns(activation(first.for_columns(column_norm(columns))))
