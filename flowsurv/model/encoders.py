"""Each modality as tokens of one shape, [members, patients, groups, width]. Channel 0 starts as its linear score."""

import torch
from torch import Tensor, nn

from flowsurv.model.attention import Block, LowRankAttention
from flowsurv.model.config import Architecture
from flowsurv.model.layers import Linear, TokenLinear, column_norm, norm


class GeneEncoder(nn.Module):
    """One token a gene group, through a layer of its own; then the groups attend to one another."""

    unit: Tensor

    def __init__(self, sizes: Architecture, groups: int) -> None:
        super().__init__()
        self.register_buffer("unit", torch.ones(()))
        self.by_group = TokenLinear(sizes.members, groups, sizes.width, sizes.width, gain=0)
        self.block = Block(sizes.members, sizes.width, sizes.rank, sizes.heads) if sizes.transformer else None

    def forward(self, summaries: Tensor) -> Tensor:
        tokens = torch.cat([summaries[..., :1] / self.unit.view(-1, 1, 1, 1), summaries[..., 1:]], -1)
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

    def forward(self, tiles: Tensor, scores: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens, and the attention that each pays to each tile: [members, patients, tokens, tiles].

        `weights` [patients, tiles] says how many tiles each one stands for: 0 or False for padding.
        """
        members, patients, _ = scores.shape
        if not self.transformer:
            attention = (weights / weights.sum(-1, keepdim=True))[:, None].expand(members, -1, self.tokens, -1)
            return self._pooled(attention, tiles, scores), attention
        # All members share the tiles, so one product embeds them for all.
        maps = self.embed.weight.mT.flatten(0, 1).expand(patients, -1, -1)
        embedded = torch.baddbmm(self.embed.bias.view(-1, 1), maps, tiles.mT)
        hidden = embedded.unflatten(1, (members, -1)).transpose(0, 1).contiguous()
        normed, padding = column_norm(hidden), weights.to(tiles).log()
        relay, _ = self.gather(self.seeds.expand(-1, patients, -1, -1), normed, padding)
        hidden = self.spread.for_columns(hidden, normed, relay)
        heard, attention = self.pool(norm(relay), hidden, padding + self.leaning(scores))
        return self._pooled(attention, tiles, scores) + self.merge(heard), attention

    def leaning(self, scores: Tensor) -> Tensor:
        """The part of the pooling attention's logits that comes from the tiles' scores alone."""
        return self.focus / self.unit * scores if self.transformer else torch.zeros_like(scores)

    def as_tokens(self, score: Tensor, components: Tensor) -> Tensor:
        """A linear map of a pooled score [members, patients, tokens or 1, 1] and its components."""
        by_token = self.by_token(components.expand(-1, -1, self.tokens, -1))
        return torch.cat([(score / self.unit).expand(-1, -1, self.tokens, -1), by_token], -1)

    def _pooled(self, attention: Tensor, tiles: Tensor, scores: Tensor) -> Tensor:
        return self.as_tokens(attention @ scores[..., None], torch.einsum("mptn,pnc->mptc", attention, tiles))
