"""One fold's whole model: from a patient's raw values to their risk."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flowsurv.genes.scaling import GeneScaler
from flowsurv.input_sets import MODALITIES, members_of, set_name
from flowsurv.model.config import Architecture
from flowsurv.model.network import Network
from flowsurv.model.readout import SETS, Readout
from flowsurv.model.summaries import ClinicalSummary, GeneSummary, TileSummary

DRAWS = 16
"""For each member."""
_TOKENS_WITHOUT_GENES = 4


@dataclass(frozen=True)
class Encoded:
    """Patients after the costly part. Any subset of their inputs can be scored from this."""

    tokens: Tensor
    clinical: Tensor
    has: Tensor

    def __getitem__(self, patients: Tensor) -> "Encoded":
        return Encoded(self.tokens[:, patients], self.clinical[:, patients], self.has[patients])

    def having(self, inputs: str) -> Tensor:
        """Which patients have all of these inputs."""
        return self.has[:, wanted(inputs)].all(-1)


def wanted(inputs: str) -> Tensor:
    return torch.tensor([modality in members_of(inputs) for modality in MODALITIES])


class FoldModel(nn.Module):
    def __init__(
        self, sizes: Architecture, tile_features: int, genes: Sequence[str], groups: Sequence[Sequence[int]], facts: int
    ) -> None:
        super().__init__()
        self.sizes = sizes
        self.paired = bool(tile_features and genes)
        self.token_count = len(groups) or _TOKENS_WITHOUT_GENES
        self.tile_summary = TileSummary(sizes.members, tile_features, sizes.tile_components)
        self.gene_scaler = GeneScaler(genes)
        self.gene_summary = GeneSummary(sizes.members, len(genes), groups or [[]] * self.token_count, sizes.width)
        self.clinical_summary = ClinicalSummary(sizes.members, facts)
        self.network = Network(sizes, self.token_count)
        self.readout = Readout(sizes.members, sizes.bins)

    @property
    def device(self) -> torch.device:
        return self.readout.edges.device

    def completed(self, encoded: Encoded, inputs: str) -> Tensor:
        """Tokens from `inputs` alone, with the other modality recovered."""
        return self.network.complete(encoded.tokens, wanted(inputs)[None, :2].to(self.device))

    def parts(self, tokens: Tensor, encoded: Encoded, inputs: str) -> Tensor:
        """What slide, genes and clinical facts each add to the score: [members, patients, 3]."""
        clinical = encoded.clinical if "clinical" in inputs else torch.zeros_like(encoded.clinical)
        return torch.cat([self.network.fuse(tokens).parts, clinical[..., None]], -1)

    def risk(self, encoded: Encoded, inputs: str) -> Tensor:
        """[members, patients], for patients who have these inputs."""
        return self.readout.risk(self.parts(self.completed(encoded, inputs), encoded, inputs), inputs)

    def missing(self, inputs: str) -> str | None:
        """The modality that is recovered for these inputs, if any."""
        absent = [modality for modality in MODALITIES[:2] if modality not in members_of(inputs)]
        return absent[0] if self.paired and len(absent) == 1 else None

    def shifts(self, encoded: Encoded, inputs: str) -> Tensor:
        """Seeded draws of how far the missing modality would move the risk: [members, patients, draws]."""
        if (missing := self.missing(inputs)) is None:
            return torch.zeros_like(encoded.clinical)[..., None]
        drawn = self.network.draw(self.completed(encoded, inputs), MODALITIES.index(missing), DRAWS)
        parts = self.network.fuse(drawn.flatten(1, 2)).parts.unflatten(1, (-1, DRAWS))
        risk = parts @ self.readout.gains[SETS.index(set_name([*members_of(inputs), missing])), :2]
        return (risk - risk.mean(-1, keepdim=True)) * self.readout.spread[SETS.index(inputs)]
