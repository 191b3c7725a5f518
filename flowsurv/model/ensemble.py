"""Patients under several folds' models: encoded once, then scored from any subset of their inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from flowsurv.model.batches import Inputs
from flowsurv.model.fold import Encoded, FoldModel, encode


class Outlook(NamedTuple):
    """Means over members and folds, one row a patient."""

    risk: Tensor
    percentile: Tensor
    survival: Tensor
    """[patients, times], and NaN past any fold's follow-up"""


@dataclass(frozen=True, eq=False)
class Ensemble:
    folds: Sequence[FoldModel]
    encoded: Sequence[Encoded]
    """The same patients, as each fold encoded them."""

    @classmethod
    @torch.no_grad()
    def encode(cls, folds: Sequence[FoldModel], inputs: Inputs) -> "Ensemble":
        """The costly step: every tile goes through every fold."""
        return cls(folds, encode(folds, inputs))

    def with_clinical(self, values: Tensor) -> "Ensemble":
        """The same slides and genes with other clinical values [patients, columns]."""
        return replace(self, encoded=[fold.with_clinical(own, values) for fold, own in self.pairs()])

    def pairs(self) -> list[tuple[FoldModel, Encoded]]:
        return list(zip(self.folds, self.encoded, strict=True))

    @torch.no_grad()
    def outlook(self, inputs: str, times: Tensor) -> Outlook:
        """For patients who have all of `inputs`; the other rows mean nothing."""
        by_fold = []
        for fold, encoded in self.pairs():
            readout, risk, months = fold.readout, fold.risk(encoded, inputs), times.to(fold.device)
            survival = readout.survival(risk, inputs, months).mean(0).where(months <= readout.edges[-1], torch.nan)
            by_fold.append((risk.mean(0), readout.percentile(risk.mean(0), inputs), survival))
        return Outlook(*(torch.stack(values).mean(0).cpu() for values in zip(*by_fold, strict=True)))

    @torch.no_grad()
    def drawn_curves(self, inputs: str, times: Tensor) -> Tensor:
        """[patients, times, draws]: each member's curve, moved by seeded draws of what is unknown."""
        curves = []
        for fold, encoded in self.pairs():
            drawn = fold.risk(encoded, inputs)[..., None] + fold.shifts(encoded, inputs)
            curves.append(fold.readout.survival(drawn, inputs, times.to(fold.device)))
        return torch.cat(curves).permute(1, 3, 0, 2).flatten(2).cpu()

    @torch.no_grad()
    def embedding(self, inputs: str) -> Tensor:
        """[patients, features]: both modalities as each fold holds them, a missing one recovered, side by side."""
        by_fold = [fold.completed(encoded.codes, inputs).mean(0).flatten(1) for fold, encoded in self.pairs()]
        return torch.cat(by_fold, 1).cpu()
