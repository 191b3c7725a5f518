"""The paper's network, from tiles and genes to hazards. It can be trained in a loop of your own."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from flowsurv.model.attention import Block
from flowsurv.model.config import Architecture
from flowsurv.model.hazards import possible_classes, survival_loss
from flowsurv.model.layers import Linear, norm, weights
from flowsurv.model.readout import GENES, SLIDE
from flowsurv.model.tokens.recovery import Recovery

PAPER_SIZES = Architecture(kind="paper", members=1, width=256, rank=32, decoder_rank=32)
LOSS_WEIGHTS = {"survival": 1.0, "likelihood": 0.1, "reconstruction": 0.1, "alignment": 0.05}
INTERVALS = 4
_DROPOUT = 0.25
_SUBSETS = ((True, True), (True, False), (False, True))
_JITTER = 0.1
"""Tokens lie near a subspace, where a density has no maximum; the likelihoods see them with this much noise."""


class Network(nn.Module):
    """Encode each modality as tokens, recover a missing one through the flows, fuse them, and give hazards.

    `groups` lists the columns of `genes` that make each token. All methods take a batch as:

    - `tiles` [patients, tiles, tile_features], standardised and padded to one length;
    - `mask` [patients, tiles], False for padding. A patient without a slide has no True;
    - `genes` [patients, genes], standardised. A patient without genes has a row of NaN.

    Time is cut into four intervals by `edges`, five months from 0 that you may set.
    """

    edges: Tensor
    columns: Tensor

    def __init__(self, tile_features: int, groups: Sequence[Sequence[int]], sizes: Architecture = PAPER_SIZES) -> None:
        super().__init__()
        members, width, count = sizes.members, sizes.width, len(groups)
        self.classes, self.group_sizes = sizes.classes, [len(group) for group in groups]
        self.register_buffer("edges", torch.tensor([0.0, 12, 24, 48, 120]))
        columns = torch.tensor([column for group in groups for column in group], dtype=torch.long)
        self.register_buffer("columns", columns, persistent=False)
        self.embed = Linear(members, tile_features, width)
        self.seeds = nn.Parameter(torch.randn(members, 1, count, width))
        self.by_group = nn.Parameter(torch.cat([weights(members, size, width) for size in self.group_sizes], 1))
        self.mix = Linear(members, width, width)
        self.gather, self.within, self.fusion = (
            Block(members, width, sizes.rank, sizes.heads) if sizes.transformer else None for _ in range(3)
        )
        self.recovery = Recovery(sizes, count)
        self.position = nn.Parameter(0.1 * torch.randn(members, 1, 2, count, width))
        self.head = nn.Sequential(
            Linear(members, 2 * width, width), nn.ReLU(), nn.Dropout(_DROPOUT), Linear(members, width, INTERVALS, 0.1)
        )

    def forward(self, tiles: Tensor, mask: Tensor, genes: Tensor) -> Tensor:
        """The logits [patients, 4] of dying in each interval, for one who reached it (Eq. 1)."""
        return self.by_member(tiles, mask, genes).mean(0)

    def by_member(self, tiles: Tensor, mask: Tensor, genes: Tensor) -> Tensor:
        return self.fuse(self.recovery.complete(*self._encode(tiles, mask, genes)))[0]

    def loss(
        self,
        tiles: Tensor,
        mask: Tensor,
        genes: Tensor,
        time: Tensor,
        event: Tensor,
        weights: Mapping[str, float] = LOSS_WEIGHTS,
    ) -> Tensor:
        """Eq. 20 and the flows' likelihoods, as a mean over patients. `time` is in months; `event` is boolean."""
        return self.weighted_losses(tiles, mask, genes, time, event, weights).mean()

    def weighted_losses(
        self, tiles: Tensor, mask: Tensor, genes: Tensor, time: Tensor, event: Tensor, weights: Mapping[str, float]
    ) -> Tensor:
        """[members, patients]. A term that `weights` does not name has its usual weight."""
        weights = {**LOSS_WEIGHTS, **weights}
        terms = self.losses(tiles, mask, genes, time, event, likelihood=weights["likelihood"] > 0)
        return torch.stack([weights[name] * term for name, term in terms.items()]).sum(0)

    def losses(
        self, tiles: Tensor, mask: Tensor, genes: Tensor, time: Tensor, event: Tensor, likelihood: bool = True
    ) -> dict[str, Tensor]:
        """Each term as [members, patients]. Terms over tokens are per dimension.

        A patient counts once in each subset of the inputs that they have.
        """
        tokens, has = self._encode(tiles, mask, genes)
        # Detached: a flow or a decoder that could move its own inputs and targets would collapse them.
        fixed, paired = tokens.detach(), has.all(-1)
        recovered = torch.stack([self.recovery(fixed[:, :, 1 - side], side) for side in (SLIDE, GENES)], 2)
        subsets = torch.tensor(_SUBSETS, device=has.device)
        logits, hidden, _ = self.fuse(torch.cat([tokens.where(one[:, None, None], recovered) for one in subsets], 1))
        survival = survival_loss(logits.unflatten(1, (len(subsets), -1)), self.edges, time, event)
        real, *others = hidden.chunk(len(subsets), 1)
        apart = torch.stack([(other - real.detach()).square().mean((2, 3, 4)) for other in others])
        terms = {
            "survival": (survival * (has | ~subsets[:, None]).all(-1)).mean(1),
            "reconstruction": paired * (recovered - fixed).square().mean((2, 3, 4)),
            "alignment": paired * apart.mean(0),
        }
        if likelihood:
            terms["likelihood"] = -self._log_prob(fixed, recovered.detach(), has, time, event)
        return terms

    def encode_tiles(self, tiles: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens [members, patients, tokens, width], and their attention [members, patients, tokens, tiles]."""
        members, _, count, _ = self.seeds.shape
        hidden = functional.dropout(self.embed(tiles.expand(members, -1, -1, -1)).relu(), _DROPOUT, self.training)
        bias = mask.to(tiles).log()
        if self.gather:
            tokens, attention = self.gather(self.seeds.expand(-1, len(tiles), -1, -1), hidden, bias)
            return norm(tokens - self.seeds + attention @ hidden), attention
        attention = bias.softmax(-1)[:, None].expand(members, -1, count, -1)
        return norm(attention @ hidden), attention

    def encode_genes(self, genes: Tensor) -> Tensor:
        """A self-normalising network for each group; then the groups attend to one another."""
        sizes = self.group_sizes
        groups = zip(genes[:, self.columns].split(sizes, 1), self.by_group.split(sizes, 1), strict=True)
        hidden = functional.selu(torch.stack([values @ matrix for values, matrix in groups], 2))
        tokens = functional.selu(self.mix(functional.alpha_dropout(hidden, _DROPOUT, self.training)))
        return norm(self.within(tokens)[0] if self.within else tokens)

    def fuse(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From both modalities' tokens: the hazard logits, the hidden tokens and the attention."""
        hidden, attention = tokens, tokens.new_zeros(*tokens.shape[:2], 1, 2 * tokens.shape[3])
        if self.fusion:
            mixed, attention = self.fusion((tokens + self.position).flatten(2, 3))
            hidden = mixed.view_as(tokens)
        return self.head(hidden.mean(3).flatten(2)), hidden, attention

    def _encode(self, tiles: Tensor, mask: Tensor, genes: Tensor) -> tuple[Tensor, Tensor]:
        has = torch.stack([mask.any(1), genes.isfinite().any(1)], 1)
        slide = self.encode_tiles(tiles.where(mask[..., None], 0), mask | ~has[:, :1])[0]
        return torch.stack([slide, self.encode_genes(genes.nan_to_num())], 2).where(has[..., None, None], 0), has

    def _log_prob(self, tokens: Tensor, recovered: Tensor, has: Tensor, time: Tensor, event: Tensor) -> Tensor:
        """Eq. 12 for each modality, and Eq. 6 for the error of its recovery."""
        cuts = self.edges[:-1].quantile(torch.linspace(0, 1, self.classes + 1).to(time))[1:-1]
        classes, tokens = possible_classes(cuts, time, event), tokens + _JITTER * torch.randn_like(tokens)
        total = tokens.new_zeros(tokens.shape[:2])
        for side in (SLIDE, GENES):
            own, other = tokens[:, :, side], tokens[:, :, 1 - side]
            total = total + has[:, side] * self.recovery.class_log_prob(own, side, classes)
            total = total + has.all(-1) * self.recovery.density(side).log_prob(own - recovered[:, :, side], other)
        return total / tokens.shape[-2:].numel()


def risk_of(logits: Tensor) -> Tensor:
    """One number from hazard logits [..., intervals]: the log of the cumulative hazard, averaged over the intervals."""
    return functional.softplus(logits).cumsum(-1).mean(-1).clamp(min=1e-12).log()
