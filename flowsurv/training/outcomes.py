"""The training patients' outcomes, and which member of the ensemble may learn from each."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.training.dataset import Dataset


@dataclass(frozen=True)
class Outcomes:
    time: Tensor
    event: Tensor
    learns: Tensor
    """[members, patients]. At most one member leaves a patient out; with several members, exactly one does."""

    @classmethod
    def of(cls, train: Dataset, members: int, seed: int, device: torch.device) -> "Outcomes":
        parts = deal_folds(train.event.numpy(), members if members > 1 else FOLDS, seed, train.duplicates)
        learns = torch.from_numpy(parts) != torch.arange(members)[:, None]
        return cls(train.time.to(device), train.event.to(device), learns.to(device))

    def __getitem__(self, rows: Tensor) -> "Outcomes":
        return Outcomes(self.time[rows], self.event[rows], self.learns[:, rows])

    @property
    def left_out(self) -> Tensor:
        """The patients whom some member does not learn from."""
        return ~self.learns.all(0)

    def unseen(self, values: Tensor) -> Tensor:
        """From [members, patients, ...], each patient's values under the member that left them out."""
        return values[self.learns.byte().argmin(0), torch.arange(len(self.time), device=self.time.device)]
