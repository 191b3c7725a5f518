"""Several folds' models, run as one wherever their members take inputs of one shape."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.large_bags import LARGE, estimate_tokens
from flowsurv.model.layers import with_members


class Part(NamedTuple):
    """One modality of one patient: tokens [members, tokens, width], and its share of `Encoded.gene_sd` [members]."""

    tokens: Tensor
    sd: Tensor


class Ensemble:
    """The members of all the folds lie along one axis, fold after fold. For prediction only."""

    def __init__(self, folds: Sequence[FoldModel]) -> None:
        self.folds, self._each, self._device = folds, folds[0].sizes.members, folds[0].device
        states = [fold.network.state_dict() for fold in folds]
        self.network = with_members(
            folds[0].network,
            lambda name, own: torch.cat([state[name].expand(self._each, *own.shape[1:]) for state in states]),
        )
        tokens = torch.zeros(len(folds) * self._each, folds[0].token_count, folds[0].sizes.width, device=self._device)
        self._absent = Part(tokens, tokens[:, 0, 0])

    def encode_slide(self, features: Tensor) -> Part:
        """A bag [tiles, features]."""
        features, tokens = features.to(self._device), []
        if len(features) > LARGE and (estimate := estimate_tokens(self.folds, features)) is not None:
            return Part(estimate, self._absent.sd)
        every = torch.ones(1, len(features), dtype=torch.bool, device=self._device)
        for fold in self.folds:
            tiles = fold.tile_summary(features)
            tokens.append(fold.network.slide(tiles[None], fold.tile_summary.score(tiles)[:, None], every)[0])
        return Part(torch.cat(tokens)[:, 0], self._absent.sd)

    def encode_genes(self, values: Tensor) -> list[Part]:
        """One for each row of [patients, features]."""
        scaled, sds = zip(*(fold.scale_genes(values) for fold in self.folds), strict=True)
        summaries = torch.cat([fold.gene_summary(own) for fold, own in zip(self.folds, scaled, strict=True)])
        return list(map(Part, self.network.genes(summaries).unbind(1), torch.cat(sds).unbind(1)))

    def join(self, slides: Sequence[Part], genes: Sequence[Part], facts: Tensor) -> Encoded:
        """Patients who all have the same inputs. A modality's list is empty if they lack it."""
        facts = facts.to(self._device)
        has = torch.tensor([bool(slides), bool(genes), bool(facts.isfinite().any())], device=self._device)
        slides, genes = (parts or [self._absent] * len(facts) for parts in (slides, genes))
        return Encoded(
            torch.stack([torch.stack([part.tokens for part in parts], 1) for parts in (slides, genes)], 2),
            torch.cat([fold.clinical_summary(facts) for fold in self.folds]),
            has.expand(len(facts), -1),
            torch.stack([part.sd for part in genes], 1),
        )

    def by_fold(self, encoded: Encoded) -> list[Encoded]:
        parts = (values.split(self._each) for values in (encoded.tokens, encoded.clinical, encoded.gene_sd))
        return [Encoded(tokens, clinical, encoded.has, sd) for tokens, clinical, sd in zip(*parts, strict=True)]

    def predict(self, encoded: Encoded, inputs: str, times: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each patient's mean risk, percentile and curve, and the curves [patients, times, draws] for their band."""
        outlook, times = self.folds[0].outlook(encoded, inputs, self.network), times.to(self._device)
        results = []
        for fold, own, scores in zip(self.folds, self.by_fold(encoded), outlook.split(self._each), strict=True):
            risk, shifts = fold.read_out(scores, own, inputs)
            curves = fold.readout.survival(torch.cat([risk[..., None], risk[..., None] + shifts], -1), inputs, times)
            results.append((risk, fold.readout.percentile(risk.mean(0), inputs)[None], curves))
        risk, percentile, curves = map(torch.cat, zip(*results, strict=True))
        drawn = curves[:, :, 1:].permute(1, 3, 0, 2).flatten(2)
        return risk.mean(0), percentile.mean(0), curves[:, :, 0].mean(0), drawn
