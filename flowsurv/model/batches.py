"""Patients' raw inputs, summarised once and then served in padded batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.summaries import Summaries
from flowsurv.model.unknowns import evenly

CPU = torch.device("cpu")
_TILES_A_BATCH = 8192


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
        slide = torch.tensor([len(bag) > 0 for bag in self.bags])
        return torch.stack([slide, self.genes.isfinite().any(1), self.clinical.isfinite().any(1)], 1)


def padded_rows(counts: Tensor, rows: Tensor, most_tiles: int | None) -> tuple[Tensor, Tensor]:
    """For bags that lie end to end: the positions [patients, tiles] of these patients' tiles, and which are real.

    Padding points at the last position. A bag larger than `most_tiles` gives a random sample spread evenly through it.
    """
    starts, counts = (counts.cumsum(0) - counts)[rows, None], counts[rows, None]
    longest = max(1, int(counts.max()))
    place = torch.arange(min(longest, most_tiles or longest), device=counts.device).expand(len(rows), -1)
    mask = place < counts
    if place.shape[1] < longest:
        spread = ((place + torch.rand(place.shape, device=counts.device)) * counts / place.shape[1]).long()
        place = spread.minimum(counts - 1).where(counts > place.shape[1], place)
    return (starts + place).where(mask, -1), mask


class Summarised:
    """The linear stage's output for a set of patients. The tiles of all lie end to end."""

    @torch.no_grad()
    def __init__(self, model: FoldModel, inputs: Inputs, most_tiles: int | None = None) -> None:
        device = model.device
        self.has = inputs.has.to(device)
        bags = inputs.bags
        counts = [len(evenly(torch.empty(len(bag), 0), most_tiles or len(bag) or 1)) for bag in bags]
        self.counts = torch.tensor(counts, device=device)
        self.tiles = torch.zeros(sum(counts) + 1, model.sizes.tile_components, device=device)  # The last is padding.
        for bag, place in zip(bags, self.tiles[:-1].split(counts), strict=True):
            if len(bag):
                place.copy_(model.tile_summary(evenly(bag.to(CPU), most_tiles or len(bag)).to(device)))
        self.tile_scores = model.tile_summary.score(self.tiles)
        scaled, self.gene_sd = model.scale_genes(inputs.genes)
        self.genes = model.gene_summary(scaled)
        self.clinical = model.clinical_summary(inputs.clinical.to(device))

    def batch(self, rows: Tensor, most_tiles: int | None = None) -> Summaries:
        index, mask = padded_rows(self.counts, rows, most_tiles)
        if len(rows) == 1 and mask.shape[1] == self.counts[rows]:  # One whole bag needs no copy.
            span = slice(int(index[0, 0]), int(index[0, -1]) + 1)
            tiles, scores = self.tiles[None, span], self.tile_scores[:, None, span]
        else:
            tiles, scores = self.tiles[index], self.tile_scores[:, index]
        return Summaries(tiles, scores, mask, self.genes[:, rows], self.clinical[:, rows], self.has[rows])

    @torch.no_grad()
    def encode(self, model: FoldModel) -> Encoded:
        """Every patient, with every tile. Bags of like size go together, so that little is padding."""
        order = self.counts.argsort(descending=True, stable=True)
        tokens, start = [], 0
        while start < len(order):
            size = max(1, _TILES_A_BATCH // max(16, int(self.counts[order[start]])))
            tokens.append(model.network.encode(self.batch(order[start : start + size]))[0])
            start += size
        return Encoded(torch.cat(tokens, 1)[:, order.argsort()], self.clinical, self.has, self.gene_sd)
