"""Each modality as tokens of one shape, [members, patients, groups, width]. Channel 0 starts as its linear score."""

import torch
from torch import Tensor, nn

from flowsurv.model.attention import Block, LowRankAttention
from flowsurv.model.config import Architecture
from flowsurv.model.layers import Linear, TokenLinear, norm


class GeneEncoder(nn.Module):
    """One token a gene group, through a layer of its own; then the groups attend to one another."""

    unit: Tensor

    def __init__(self, sizes: Architecture, groups: int) -> None:
        super().__init__()
        self.register_buffer("unit", torch.ones(()))
        self.by_group = TokenLinear(sizes.members, groups, sizes.width, sizes.width, gain=0)
        self.block = Block(sizes.members, sizes.width, sizes.rank, sizes.heads) if sizes.transformer else None

    def forward(self, summaries: Tensor) -> Tensor:
        tokens = torch.cat([summaries[..., :1] / self.unit, summaries[..., 1:]], -1)
        tokens = tokens + self.by_group(tokens.tanh()) / tokens.shape[-1]
        return self.block(tokens)[0] if self.block else tokens


class SlideEncoder(nn.Module):
    """Tiles exchange information through a few learned tokens, which then pool them; the cost is linear in tiles."""

    unit: Tensor

    def __init__(self, sizes: Architecture, tokens: int) -> None:
        super().__init__()
        members, width = sizes.members, sizes.width
        self.tokens, self.transformer = tokens, sizes.transformer
        self.register_buffer("unit", torch.ones(()))
        self.by_token = TokenLinear(members, tokens, sizes.tile_components, width - 1)
        if sizes.transformer:
            self.embed = Linear(members, sizes.tile_components, width)
            self.seeds = nn.Parameter(torch.randn(members, 1, tokens, width))
            self.gather, self.spread = (Block(members, width, sizes.rank, sizes.heads) for _ in range(2))
            self.pool = LowRankAttention(members, width, sizes.rank, sizes.heads, sharpness=0)
            # As in grading, the worst areas count most: pooling starts out leaning towards tiles that score high.
            self.focus = nn.Parameter(torch.full((members, 1, 1), sizes.focus))
            self.merge = Linear(members, sizes.heads * sizes.rank, width, gain=0)

    def forward(self, tiles: Tensor, scores: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens, and the attention that each pays to each tile: [members, patients, tokens, tiles]."""
        members, patients, _ = scores.shape
        if not self.transformer:
            attention = (mask / mask.sum(-1, keepdim=True))[:, None].expand(members, -1, self.tokens, -1)
            return self._pooled(attention, tiles, scores), attention
        hidden = self.embed(tiles.expand(members, -1, -1, -1))
        padding = torch.where(mask, 0, -torch.inf)
        relay, _ = self.gather(self.seeds.expand(-1, patients, -1, -1), hidden, padding)
        hidden, _ = self.spread(hidden, relay)
        heard, attention = self.pool(norm(relay), hidden, padding + self.focus * scores / self.unit)
        return self._pooled(attention, tiles, scores) + self.merge(heard), attention

    def _pooled(self, attention: Tensor, tiles: Tensor, scores: Tensor) -> Tensor:
        components = torch.einsum("mptn,pnc->mptc", attention, tiles)
        return torch.cat([attention @ scores[..., None] / self.unit, self.by_token(components)], -1)
