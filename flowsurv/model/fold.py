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
from flowsurv.model.unknowns import GeneImputer, TileNovelty, evenly

DRAWS = 16
"""For each member."""
_TOKENS_WITHOUT_GENES = 4


@dataclass(frozen=True)
class Encoded:
    """Patients after the costly part. Any subset of their inputs can be scored from this."""

    tokens: Tensor
    clinical: Tensor
    has: Tensor
    gene_sd: Tensor
    """[members, patients]: how far the genes that are unknown could move the gene score"""

    def __getitem__(self, patients: Tensor) -> "Encoded":
        return Encoded(
            self.tokens[:, patients], self.clinical[:, patients], self.has[patients], self.gene_sd[:, patients]
        )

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
        self.tile_summary = TileSummary(sizes.members, tile_features, sizes.tile_components)
        self.tile_novelty = TileNovelty(tile_features, sizes.tile_components)
        self.gene_scaler = GeneScaler(genes)
        self.gene_summary = GeneSummary(sizes.members, len(genes), groups or [[]] * _TOKENS_WITHOUT_GENES, sizes.width)
        self.gene_imputer = GeneImputer(len(genes))
        self.token_count = len(self.gene_summary.sizes)
        self.clinical_summary = ClinicalSummary(sizes.members, facts)
        self.network = Network(sizes, self.token_count)
        self.readout = Readout(sizes.members, sizes.bins)

    @property
    def device(self) -> torch.device:
        return self.readout.edges.device

    def unfamiliar(self, features: Tensor) -> Tensor:
        """For one bag [tiles, features]. Above 1, it is unlike the training slides."""
        sample = evenly(features).to(self.device)
        return self.tile_novelty(sample, self.tile_summary(sample))

    def scale_genes(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised genes with the unknown ones inferred, and `Encoded.gene_sd`."""
        values = values.to(self.device)
        return self.gene_imputer(self.gene_scaler(values), values.isfinite(), self.gene_summary.coefficients)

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
        """Seeded draws of how far what is unknown would move the risk: [members, patients, draws]."""
        normal = torch.special.ndtri((torch.arange(DRAWS, device=self.device) + 0.5) / DRAWS)
        gain = self.readout.gains[SETS.index(inputs), 1] * ("genes" in inputs)
        unmeasured = gain * encoded.gene_sd[..., None] * normal
        if (missing := self.missing(inputs)) is None:
            return unmeasured
        drawn = self.network.draw(self.completed(encoded, inputs), MODALITIES.index(missing), DRAWS)
        parts = self.network.fuse(drawn.flatten(1, 2)).parts.unflatten(1, (-1, DRAWS))
        risk = parts @ self.readout.gains[SETS.index(set_name([*members_of(inputs), missing])), :2]
        return unmeasured + (risk - risk.mean(-1, keepdim=True)) * self.readout.spread[SETS.index(inputs)]
