"""A patient's tiles, left on disk and read each time that they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from flowsurv.slides.bags import read_bag


@dataclass(frozen=True)
class StoredBag:
    """Stands in for a tensor [tiles, width] in training, which then holds one patient's features at a time."""

    paths: Sequence[Path]
    encoder: str | None
    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def to(self, device: torch.device) -> torch.Tensor:
        parts = [read_bag(path, self.encoder).features for path in self.paths]
        return torch.from_numpy(parts[0] if len(parts) == 1 else np.concatenate(parts)).to(device)
