"""Patients' raw inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Tiles(Protocol):
    """A patient's features [tiles, width]: a tensor, or something that reads one from disk when asked."""

    def __len__(self) -> int: ...

    def to(self, device: torch.device, /) -> Tensor: ...


@dataclass(frozen=True)
class Inputs:
    """Raw values. A patient who lacks a modality has an empty bag, or a row of NaN."""

    bags: Sequence[Tiles]
    genes: Tensor
    clinical: Tensor

    def __len__(self) -> int:
        return len(self.bags)

    def __getitem__(self, rows: Tensor) -> "Inputs":
        return Inputs([self.bags[row] for row in rows.tolist()], self.genes[rows], self.clinical[rows])

    @property
    def has(self) -> Tensor:
        """[patients, 3]: slide, genes, clinical"""
        slide = torch.tensor([len(bag) > 0 for bag in self.bags], dtype=torch.bool)
        return torch.stack([slide, ~self.genes.isnan().all(1), ~self.clinical.isnan().all(1)], 1)


def padded(bags: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Bags as one tensor [patients, tiles, width], and which of its tiles are real."""
    tiles = torch.nn.utils.rnn.pad_sequence(list(bags), batch_first=True)
    counts = torch.tensor([len(bag) for bag in bags], device=tiles.device)
    return tiles, torch.arange(tiles.shape[1], device=tiles.device) < counts[:, None]
