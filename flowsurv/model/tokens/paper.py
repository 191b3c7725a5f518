"""The paper's network as a fold's model."""

import torch
from torch import Tensor, nn

from flowsurv.model.config import Architecture
from flowsurv.model.layout import Layout
from flowsurv.model.tokens.fold import TokenModel, share_taken, token_groups
from flowsurv.model.tokens.network import Network, risk_of
from flowsurv.model.tokens.recovery import Recovery


class PaperModel(TokenModel):
    tile_gain: Tensor
    gene_slopes: Tensor
    """The network's mean gradient on the genes. It has no linear score, so this stands in for one."""

    def __init__(self, layout: Layout, sizes: Architecture) -> None:
        super().__init__(layout, sizes)
        groups = token_groups(layout)
        self.code_shape = (len(groups), sizes.width)
        self.register_buffer("tile_gain", torch.zeros(layout.tile_features))
        self.register_buffer("gene_slopes", torch.zeros(sizes.members, len(layout.genes)))
        self.network = Network(layout.tile_features, groups, sizes).eval()

    @property
    def recovery(self) -> Recovery:
        return self.network.recovery

    @property
    def gene_coefficients(self) -> Tensor:
        return self.gene_slopes

    def standardised(self, features: Tensor) -> Tensor:
        return (features - self.tile_novelty.centre).mul_(self.tile_gain)

    def pool(self, features: Tensor) -> tuple[Tensor, Tensor]:
        every = torch.ones(1, len(features), dtype=torch.bool, device=features.device)
        tokens, attention = self.network.encode_tiles(self.standardised(features)[None], every)
        return tokens[:, 0], attention[:, 0]

    def encode_genes(self, scaled: Tensor) -> Tensor:
        return self.network.encode_genes(scaled)

    def taken(self, completed: Tensor) -> Tensor:
        return share_taken(self.network.fuse(completed)[2])

    def scores(self, completed: Tensor, inputs: str) -> Tensor:
        return nn.functional.pad(risk_of(self.network.fuse(completed)[0])[..., None], (2, 0))
