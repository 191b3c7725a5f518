"""Two kinds of doubt about an input: genes that were not measured, and tiles unlike any in training."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from flowsurv.genes.names import KINDS, split_feature

FACTORS = 8
_FAINT, _TINY = 1e-3, 1e-12
_TILES_JUDGED = 512


class GeneImputer(nn.Module):
    """A factor model of the standardised genes, x = L·f + noise, which infers unknown genes from known ones.

    The noise is not independent: a chromosome arm gives hundreds of genes one copy number. Counted as so many
    witnesses, they would give a confident and wrong answer. So each kind of feature sees only `view`·f, blurred by a
    noise that its features share, whose covariance is `blur`.
    """

    loadings: Tensor
    kinds: Tensor
    view: Tensor
    blur: Tensor
    shared: Tensor
    """How much more the noise moves the gene score than independent noise would, as a multiple of that variance."""
    inflation: Tensor
    """Scales the SD. Only models of checkpoint format 1 have other than 1."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("loadings", torch.zeros(features, FACTORS))
        self.register_buffer("kinds", torch.zeros(features, dtype=torch.uint8))
        self.register_buffer("view", torch.eye(FACTORS).repeat(len(KINDS), 1, 1))
        self.register_buffer("blur", torch.zeros(len(KINDS), FACTORS, FACTORS))
        self.register_buffer("shared", torch.zeros(()))
        self.register_buffer("inflation", torch.ones(()))

    def fit(self, scaled: Tensor, known: Tensor, factors: Tensor, features: Sequence[str]) -> None:
        """Learn from the training patients' [patients, features] and their uncorrelated [patients, FACTORS]."""
        count = len(scaled)
        factors = factors / factors.norm(dim=0).clamp(min=1e-6) * count**0.5
        self.loadings = (scaled.T @ factors / count).half().float()
        self.kinds = torch.tensor([KINDS.index(split_feature(name)[1]) for name in features]).to(self.kinds)
        for kind in self.kinds.unique().tolist():
            columns = self.kinds == kind
            rows = known[:, columns].any(1)
            f, weights = factors[rows], columns / self._noise()
            weighted = self.loadings * weights[:, None]
            # Each patient's own part of the loadings is taken out, or chance would look like information.
            evidence = (scaled @ weighted - factors * (scaled.square() @ weights)[:, None] / count)[rows]
            strength, axes = torch.linalg.eigh(self.loadings.T @ weighted)
            whiten = axes * torch.where(strength > _FAINT, strength.rsqrt(), 0)
            seen = evidence @ whiten
            view = torch.linalg.solve(f.T @ f + torch.eye(FACTORS).to(f), f.T @ seen)
            rest = seen - f @ view
            variance, directions = torch.linalg.eigh(rest.T @ rest / max(len(f) - FACTORS, 1))
            excess = whiten @ directions * (variance - 1).clamp(min=0).sqrt()
            self.view[kind], self.blur[kind] = whiten @ view.T, excess @ excess.T

    def calibrate(self, coefficients: Tensor, sd: Tensor) -> None:
        """Match the SD that the gene score has in patients whom its [members, features] coefficients never saw."""
        from_factors, from_noise = (part.mean() for part in self._prior(coefficients))
        self.shared = ((sd**2 - from_factors) / from_noise.clamp(min=_TINY) - 1).clamp(min=0)

    def forward(self, scaled: Tensor, known: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """`scaled` [patients, features] filled in, and the SD [members, patients] of each score's unknown part."""
        if (known.all(1) | ~known.any(1)).all():
            return scaled, scaled.new_zeros(len(coefficients), len(scaled))
        factors, posterior = self._infer(scaled, known)
        variance = self._unknown_variance(known, posterior, coefficients)
        return scaled.where(known, factors @ self.loadings.T), self.inflation * variance.sqrt()

    def explained(self, known: Tensor, coefficients: Tensor) -> Tensor:
        """For each row of `known`, the share of the gene score's variance that those features explain."""
        known = torch.cat([torch.zeros_like(known[:1]), known])
        posterior = self._infer(torch.zeros_like(known, dtype=coefficients.dtype), known)[1]
        variance = self._unknown_variance(known, posterior, coefficients).mean(0)
        return (1 - variance[1:] / variance[0].clamp(min=_TINY)).clamp(0, 1)

    def _infer(self, scaled: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """The mean [patients, FACTORS] and the covariance of the factors, given the known features."""
        eye = torch.eye(FACTORS, device=scaled.device)
        outer = (self.loadings[:, :, None] * self.loadings[:, None]).flatten(1)
        precision, evidence = eye, scaled.new_zeros(len(scaled), FACTORS, 1)
        for kind, (view, blur) in enumerate(zip(self.view, self.blur, strict=True)):
            weight = (known & (self.kinds == kind)) / self._noise()
            strength = (weight @ outer).unflatten(1, eye.shape)
            trust = view.T @ torch.linalg.inv(eye + strength @ blur)
            precision = precision + trust @ strength @ view
            evidence = evidence + trust @ ((scaled * weight) @ self.loadings)[..., None]
        posterior = torch.linalg.inv(precision)
        return (posterior @ evidence)[..., 0], posterior

    def _unknown_variance(self, known: Tensor, posterior: Tensor, coefficients: Tensor) -> Tensor:
        unknown = (~known).to(coefficients.dtype)
        exposure = torch.einsum("pf,mfi->mpi", unknown, coefficients[..., None] * self.loadings)
        noise = (coefficients**2 * self._noise()) @ unknown.T
        # Shared noise adds up over pairs of features, so it grows as the square of the share that is unknown.
        share = noise / self._prior(coefficients)[1][:, None].clamp(min=_TINY)
        return torch.einsum("mpi,pij,mpj->mp", exposure, posterior, exposure) + noise * (1 + self.shared * share)

    def _prior(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """The variance of each member's score that comes from the factors, and from independent noise."""
        return (coefficients @ self.loadings).square().sum(1), coefficients**2 @ self._noise()

    def _noise(self) -> Tensor:
        return (1 - self.loadings.square().sum(1)).clamp(min=0.1)


class TileNovelty(nn.Module):
    """The squared Mahalanobis distance of tiles from the training tiles, under probabilistic PCA."""

    centre: Tensor
    feature_weights: Tensor
    component_weights: Tensor
    limit: Tensor

    def __init__(self, features: int, components: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("feature_weights", torch.zeros(features))
        self.register_buffer("component_weights", torch.zeros(components))
        self.register_buffer("limit", torch.ones(()))

    def forward(self, features: Tensor, components: Tensor) -> Tensor:
        """The median tile's distance, as a multiple of the limit."""
        distance = (
            features - self.centre
        ).square() @ self.feature_weights + components.square() @ self.component_weights
        return distance.quantile(0.5) / self.limit


def evenly(tiles: Tensor, most: int = _TILES_JUDGED) -> Tensor:
    """At most `most` rows, spread through the bag."""
    return tiles[:: max(1, -(-len(tiles) // most))]
