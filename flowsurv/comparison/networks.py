"""The field's usual networks at MCAT's sizes: SNN, attention MIL, their concatenation, and co-attention.

Each maps tiles [patients, tiles, features], a mask and scaled genes [patients, genes] to one risk a patient.
"""

import torch
from torch import Tensor, nn

from flowsurv.model.layout import Layout

_WIDTH = 256
_DROPOUT = 0.25


def _self_normalising(inputs: int) -> nn.Sequential:
    layers = ((nn.Linear(size, _WIDTH), nn.SELU(), nn.AlphaDropout(_DROPOUT)) for size in (inputs, _WIDTH))
    return nn.Sequential(*(part for layer in layers for part in layer))


def _dense(inputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Dropout(_DROPOUT))


class _GatedPool(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gates, self.score, self.out = nn.Linear(_WIDTH, 2 * _WIDTH), nn.Linear(_WIDTH, 1), _dense(_WIDTH)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        content, gate = self.gates(x).chunk(2, -1)
        scores = self.score(content.tanh() * gate.sigmoid())
        if mask is not None:
            scores = scores.masked_fill(~mask[..., None], -torch.inf)
        return self.out((scores.softmax(1) * x).sum(1))


class Concatenation(nn.Module):
    """With one modality, this is attention MIL or an SNN."""

    def __init__(self, layout: Layout, slide: bool = True, genes: bool = True) -> None:
        super().__init__()
        self.embed = _dense(layout.tile_features) if slide else None
        self.pool = _GatedPool() if slide else None
        self.genes = _self_normalising(len(layout.genes)) if genes else None
        self.head = nn.Sequential(_dense(2 * _WIDTH) if slide and genes else nn.Identity(), nn.Linear(_WIDTH, 1))

    def forward(self, tiles: Tensor, mask: Tensor, genes: Tensor) -> Tensor:
        parts = [self.pool(self.embed(tiles), mask)] if self.embed and self.pool else []
        return self.head(torch.cat(parts + ([self.genes(genes)] if self.genes else []), -1))[:, 0]


class CoAttention(nn.Module):
    """Gene-group tokens query the tiles; each set of tokens then has a transformer and a gated pool."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.groups = list(layout.groups.values())
        self.embed = _dense(layout.tile_features)
        self.genes = nn.ModuleList(_self_normalising(len(group)) for group in self.groups)
        self.co_attention = nn.MultiheadAttention(_WIDTH, 1, batch_first=True)
        self.towers = nn.ModuleList(
            nn.Sequential(
                *(nn.TransformerEncoderLayer(_WIDTH, 8, 512, _DROPOUT, batch_first=True) for _ in range(2)),
                _GatedPool(),
            )
            for _ in range(2)
        )
        self.head = nn.Sequential(_dense(2 * _WIDTH), _dense(_WIDTH), nn.Linear(_WIDTH, 1))

    def forward(self, tiles: Tensor, mask: Tensor, genes: Tensor) -> Tensor:
        tokens = torch.stack([net(genes[:, group]) for net, group in zip(self.genes, self.groups, strict=True)], 1)
        hidden = self.embed(tiles)
        guided, _ = self.co_attention(tokens, hidden, hidden, key_padding_mask=~mask)
        return self.head(torch.cat([self.towers[0](guided), self.towers[1](tokens)], -1))[:, 0]
