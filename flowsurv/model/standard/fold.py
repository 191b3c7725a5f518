"""The standard model of one fold."""

import torch
from torch import Tensor

from flowsurv.model.config import Architecture
from flowsurv.model.fold import DRAWS, FoldModel, wanted
from flowsurv.model.layout import Layout
from flowsurv.model.readout import GENES, SLIDE
from flowsurv.model.standard.density import ErrorFlow
from flowsurv.model.standard.network import Network
from flowsurv.model.standard.programmes import Programmes
from flowsurv.model.standard.summaries import BagPool, Summary


class StandardModel(FoldModel):
    """A modality's code is [2, 1 + components]: the score and components that it gives the slide, and the genes.

    One of those two rows is its own, and the other is what it recovers of the other modality.
    """

    attention_shares: Tensor
    """Of the variance of the slide's part of the risk: the linear score's share, and each detector's."""

    def __init__(self, layout: Layout, sizes: Architecture) -> None:
        super().__init__(layout, sizes)
        members, components, width = sizes.members, sizes.components, layout.tile_features
        detectors = components * 5 // 8
        self.code_shape = (2, 1 + components)
        self.bag_pool = BagPool(width, detectors)
        self.slide = Summary(members, width + detectors, components)
        self.genes = Summary(members, len(layout.genes), components)
        self.genes_from_slide = Summary(members, width, components)
        self.slide_from_genes = Summary(members, components, components)
        self.programmes = Programmes(width, list(layout.programmes.values()))
        self.network = Network(sizes)
        self.error_flow = ErrorFlow(1 + components, sizes.flow_layers)
        self.register_buffer("attention_shares", torch.eye(1 + detectors)[0].clone())

    @property
    def gene_coefficients(self) -> Tensor:
        return self.genes.coefficients

    def encode_pooled(self, pooled: Tensor) -> Tensor:
        """From `bag_pool`'s rows, [members, patients, *code_shape]."""
        means = pooled[:, : len(self.bag_pool.detectors)]
        return torch.stack([self.slide(pooled), self.genes_from_slide(means)], 2)

    def encode_bag(self, features: Tensor) -> Tensor:
        return self.encode_pooled(self.bag_pool(features)[None])[:, 0]

    def encode_genes(self, scaled: Tensor) -> Tensor:
        own = self.genes(scaled)
        return torch.stack([self.slide_from_genes(own[0, :, 1:]), own], 2)

    def completed(self, codes: Tensor, inputs: str) -> Tensor:
        given = wanted(inputs)
        sides = [codes[:, :, side if given[side] else 1 - side, side] for side in (SLIDE, GENES)]
        return torch.stack(sides, 2) * bool(given[:2].any())

    def errors(self, completed: Tensor, missing: int) -> Tensor:
        members = len(completed)
        drawn = self.error_flow.sample(completed.mean(0).transpose(0, 1), members * DRAWS)[missing]
        return drawn.unflatten(1, (members, DRAWS)).transpose(0, 1)

    def scores(self, completed: Tensor, inputs: str) -> Tensor:
        """The network is given only what was observed: what is recovered is a linear map of that."""
        observed = completed[..., 1:] * wanted(inputs)[:2, None].to(completed)
        return torch.cat([completed[..., 0], self.network(observed)[..., None]], -1)

    @torch.enable_grad()
    def explain_tiles(self, features: Tensor, slope: Tensor, completed: Tensor) -> tuple[Tensor, Tensor]:
        pool, width = self.bag_pool, features.shape[1]
        pooled = pool(features).requires_grad_()
        (by_value,) = torch.autograd.grad(self.encode_pooled(pooled[None])[:, 0], pooled, slope)
        linear, logits = pool.by_tile(features, by_value[:width, None])[:, 0], pool.logits(features)
        contribution = linear / len(features) + logits.softmax(0) @ (by_value * pooled.detach())[width:]
        standard = (linear - linear.mean()) / linear.std(correction=0).clamp(min=1e-12)
        return (torch.column_stack([standard, logits]) @ self.attention_shares).softmax(0), contribution

    def tile_programmes(self, features: Tensor) -> Tensor:
        """[tiles, programmes]: each tile's share. They add up to the scores that the slide suggests."""
        return self.bag_pool.by_tile(features, self.programmes.from_slide) / len(features)

    def measured_programmes(self, values: Tensor) -> Tensor:
        """[patients, programmes], from raw genes."""
        return self.programmes.measured(self.scale_genes(values)[0], values.isfinite().to(self.device))
