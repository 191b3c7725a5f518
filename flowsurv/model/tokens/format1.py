"""The model of checkpoint format 1. Users have stored such models, so it predicts as it did; it is no longer trained.

The first channel of each token carries a ridge Cox score, and the other channels principal components.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from flowsurv.model.attention import Block, LowRankAttention
from flowsurv.model.config import Architecture
from flowsurv.model.layers import Linear, TokenLinear, norm
from flowsurv.model.layout import Layout
from flowsurv.model.tokens.fold import TokenModel, share_taken, token_groups
from flowsurv.model.tokens.recovery import Recovery

_LEARNED_GROUPS = 6


class GeneSummary(nn.Module):
    """One group of many genes was divided into groups that training chose."""

    columns: Tensor
    sizes: Tensor
    shares: Tensor
    basis: Tensor
    coefficients: Tensor

    def __init__(self, members: int, features: int, groups: Sequence[Sequence[int]], width: int) -> None:
        super().__init__()
        learned = len(groups) == 1 and features >= 8 * _LEARNED_GROUPS
        sizes = [len(group) for group in groups] + [0] * (_LEARNED_GROUPS - 1) * learned
        columns = torch.tensor([column for group in groups for column in group], dtype=torch.long)
        self.register_buffer("columns", columns, persistent=learned)
        self.register_buffer("sizes", torch.tensor(sizes), persistent=learned)
        self.register_buffer("shares", 1 / columns.bincount()[columns], persistent=False)
        self.register_buffer("basis", torch.zeros(len(columns), width - 1))
        self.register_buffer("coefficients", torch.zeros(members, features))

    def forward(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        """Each group's share of the score and its components, both [members, patients, groups, ...]."""
        members, sizes = len(self.coefficients), self.sizes.tolist()
        maps = torch.cat([(self.coefficients[:, self.columns] * self.shares).T, self.basis], 1)
        parts = zip(scaled[:, self.columns].split(sizes, 1), maps.split(sizes), strict=True)
        out = torch.stack([values @ matrix for values, matrix in parts], 1)
        return out[..., :members].permute(2, 0, 1)[..., None], out[..., members:].expand(members, -1, -1, -1)


class GeneEncoder(nn.Module):
    unit: Tensor

    def __init__(self, sizes: Architecture, groups: int) -> None:
        super().__init__()
        self.register_buffer("unit", torch.ones(()))
        self.by_group = TokenLinear(sizes.members, groups, sizes.width, sizes.width)
        self.block = Block(sizes.members, sizes.width, sizes.rank, sizes.heads) if sizes.transformer else None

    def forward(self, scores: Tensor, components: Tensor) -> Tensor:
        tokens = torch.cat([scores / self.unit, components], -1)
        tokens = tokens + self.by_group(tokens.tanh()) / tokens.shape[-1]
        return self.block(tokens)[0] if self.block else tokens


class SlideEncoder(nn.Module):
    """Tiles exchange information through a few learned tokens, which then pool them."""

    unit: Tensor
    coefficients: Tensor

    def __init__(self, sizes: Architecture, tokens: int) -> None:
        super().__init__()
        members, width = sizes.members, sizes.width
        self.tokens, self.transformer = tokens, sizes.transformer
        self.register_buffer("unit", torch.ones(()))
        self.register_buffer("coefficients", torch.zeros(members, sizes.tile_components))
        self.by_token = TokenLinear(members, tokens, sizes.tile_components, width - 1)
        if sizes.transformer:
            self.embed = Linear(members, sizes.tile_components, width)
            self.seeds = nn.Parameter(torch.zeros(members, 1, tokens, width))
            self.gather, self.spread = (Block(members, width, sizes.rank, sizes.heads) for _ in range(2))
            self.pool = LowRankAttention(members, width, sizes.rank, sizes.heads)
            self.focus = nn.Parameter(torch.zeros(members, 1, 1))
            self.merge = Linear(members, sizes.heads * sizes.rank, width)

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """One bag's components [tiles, components] to its tokens and their attention."""
        scores = (self.coefficients @ tiles.T / self.unit)[:, None]
        attention, change = torch.full_like(scores[:, None], 1 / len(tiles)).expand(-1, -1, self.tokens, -1), 0
        if self.transformer:
            hidden = self.embed(tiles.expand(len(scores), 1, -1, -1))
            relay = self.gather(self.seeds, hidden)[0]
            heard, attention = self.pool(norm(relay), self.spread(hidden, relay)[0], self.focus * scores)
            change = self.merge(heard)
        tokens = torch.cat([attention @ scores[..., None], self.by_token(attention @ tiles)], -1) + change
        return tokens[:, 0], attention[:, 0]


class Network(nn.Module):
    def __init__(self, sizes: Architecture, tokens: int) -> None:
        super().__init__()
        members, width = sizes.members, sizes.width
        self.slide = SlideEncoder(sizes, tokens)
        self.genes = GeneEncoder(sizes, tokens)
        self.recovery = Recovery(sizes, tokens)
        self.position = nn.Parameter(torch.zeros(members, 1, 2, tokens, width))
        self.fusion = Block(members, width, sizes.rank, sizes.heads) if sizes.transformer else None
        self.head = nn.Parameter(torch.zeros(members, 1, 2, tokens, width))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The slide's and the genes' part of the score, [members, patients, 2], and fusion's attention."""
        count, width = tokens.shape[-2:]
        hidden, attention = tokens, tokens.new_zeros(*tokens.shape[:2], 1, 2 * count)
        if self.fusion:
            mixed, attention = self.fusion((tokens + self.position).flatten(2, 3))
            hidden = mixed.view_as(tokens) - self.position
        # Slide tokens each hold the bag's score, and gene tokens a share of theirs.
        linear = hidden[..., 0].sum(-1) * torch.stack([self.slide.unit / count, self.genes.unit])
        return linear + (hidden * self.head).sum((-1, -2)) / (count * width) ** 0.5, attention


class Format1Model(TokenModel):
    def __init__(self, layout: Layout, sizes: Architecture) -> None:
        super().__init__(layout, sizes)
        self.gene_summary = GeneSummary(sizes.members, len(layout.genes), token_groups(layout), sizes.width)
        self.code_shape = (len(self.gene_summary.sizes), sizes.width)
        self.network = Network(sizes, self.code_shape[0])

    @property
    def recovery(self) -> Recovery:
        return self.network.recovery

    @property
    def gene_coefficients(self) -> Tensor:
        return self.gene_summary.coefficients

    def pool(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.slide(self.tile_summary(features))

    def encode_genes(self, scaled: Tensor) -> Tensor:
        return self.network.genes(*self.gene_summary(scaled))

    def taken(self, completed: Tensor) -> Tensor:
        return share_taken(self.network(completed)[1])

    def scores(self, completed: Tensor, inputs: str) -> Tensor:
        return nn.functional.pad(self.network(completed)[0], (0, 1))
