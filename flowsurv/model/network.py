"""The network: encode what is there, recover what is not, fuse, and score."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flowsurv.model.attention import Block
from flowsurv.model.config import Architecture
from flowsurv.model.encoders import GeneEncoder, SlideEncoder
from flowsurv.model.recovery import GENES, SLIDE, Recovery
from flowsurv.model.summaries import Summaries


@dataclass(frozen=True)
class Fused:
    parts: Tensor
    """[members, patients, 2]: what the slide's and the genes' tokens add to the log hazard"""
    hidden: Tensor
    """[members, patients, 2, tokens, width]"""
    take: Tensor
    """[members, patients, tokens]: the share that fusion takes from each slide token"""


class Network(nn.Module):
    """Tokens of both modalities travel as one tensor, [members, patients, 2, tokens, width]."""

    def __init__(self, sizes: Architecture, tokens: int) -> None:
        super().__init__()
        members, width = sizes.members, sizes.width
        self.slide = SlideEncoder(sizes, tokens)
        self.genes = GeneEncoder(sizes, tokens)
        self.recovery = Recovery(sizes, tokens)
        self.position = nn.Parameter(0.1 * torch.randn(members, 1, 2, tokens, width))
        self.fusion = Block(members, width, sizes.rank, sizes.heads) if sizes.transformer else None
        self.head = nn.Parameter(torch.zeros(members, 1, 2, tokens, width))

    def encode(self, batch: Summaries) -> tuple[Tensor, Tensor]:
        """The tokens, zero for an absent modality, and the slide tokens' attention to the tiles."""
        has_slide, has_genes = batch.has[:, SLIDE], batch.has[:, GENES]
        tiles, scores, real = batch.tiles, batch.tile_scores, batch.tile_mask & has_slide[:, None]
        if not real.all():
            tiles, scores = tiles.where(real[..., None], 0), scores.where(real, 0)
        slide, attention = self.slide(tiles, scores, real | ~has_slide[:, None])
        genes = self.genes(batch.genes.where(has_genes[:, None, None], 0))
        return torch.stack([slide, genes], 2).where(batch.has[:, :2, None, None], 0), attention

    def recover(self, tokens: Tensor) -> Tensor:
        """Each modality's tokens as the other's predict them."""
        return torch.stack([self.recovery(tokens[:, :, 1 - missing], missing) for missing in (SLIDE, GENES)], 2)

    def complete(self, tokens: Tensor, has: Tensor) -> Tensor:
        """Real tokens where `has` [patients, 2], and recovered ones elsewhere."""
        known = has[..., None, None]
        real = tokens.where(known, 0).unbind(2)
        sides = [
            real[side] if has[:, side].all() else real[side].where(known[:, side], self.recovery(real[1 - side], side))
            for side in (SLIDE, GENES)
        ]
        return torch.stack(sides, 2)

    def fuse(self, tokens: Tensor) -> Fused:
        count, width = tokens.shape[-2:]
        hidden, take = tokens, tokens.new_ones(*tokens.shape[:2], count)
        if self.fusion:
            mixed, attention = self.fusion((tokens + self.position).flatten(2, 3))
            hidden = mixed.view_as(tokens) - self.position
            take = take + attention[..., :count].sum(-2)  # The residual path, and what every query attends to.
        # The linear scores pass whole: slide tokens each hold the bag's score, gene tokens a share of theirs.
        linear = hidden[..., 0].sum(-1) * torch.stack([self.slide.unit / count, self.genes.unit], -1).view(-1, 1, 2)
        learned = (hidden * self.head).sum((-1, -2)) / (count * width) ** 0.5
        return Fused(linear + learned, hidden, take / take.sum(-1, keepdim=True))

    def outlook(self, tokens: Tensor, missing: int | None, draws: int) -> Tensor:
        """`Fused.parts` of completed tokens, [members, patients, 1 or 1 + draws, 2].

        First as they are; then, if a modality is `missing`, with each seeded draw of it from p(missing | observed).
        """
        if missing is None:
            return self.fuse(tokens).parts[:, :, None]
        drawn = tokens[:, :, None].repeat(1, 1, 1 + draws, 1, 1, 1)
        drawn[:, :, 1:, missing] += self.recovery.density(missing).sample(tokens[:, :, 1 - missing], draws, seed=0)
        return self.fuse(drawn.flatten(1, 2)).parts.unflatten(1, (-1, 1 + draws))
