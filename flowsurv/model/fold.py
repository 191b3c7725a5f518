"""One fold's whole model: from a patient's raw values to their risk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from flowsurv.input_sets import MODALITIES, members_of, set_name
from flowsurv.model.config import Architecture
from flowsurv.model.gene_scaler import GeneScaler
from flowsurv.model.network import Network
from flowsurv.model.readout import SETS, Readout
from flowsurv.model.summaries import ClinicalSummary, GeneSummary, TileSummary
from flowsurv.model.unknowns import GeneImputer, TileNovelty, evenly

DRAWS = 16
"""For each member."""
_NORMAL = torch.special.ndtri((torch.arange(DRAWS) + 0.5) / DRAWS)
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

    def with_clinical(self, encoded: Encoded, values: Tensor) -> Encoded:
        values = values.to(self.device)
        has = torch.cat([encoded.has[:, :2], values.isfinite().any(1, keepdim=True)], 1)
        return replace(encoded, clinical=self.clinical_summary(values), has=has)

    def completed(self, encoded: Encoded, inputs: str) -> Tensor:
        """Tokens from `inputs` alone, with the other modality recovered."""
        return self.network.complete(encoded.tokens, wanted(inputs)[None, :2].to(self.device))

    def parts(self, tokens: Tensor, encoded: Encoded, inputs: str) -> Tensor:
        """What slide, genes and clinical facts each add to the score: [members, patients, 3]."""
        return _with_clinical(self.network.fuse(tokens).parts, encoded.clinical, inputs)

    def risk(self, encoded: Encoded, inputs: str) -> Tensor:
        """[members, patients], for patients who have these inputs."""
        return self.readout.risk(self.parts(self.completed(encoded, inputs), encoded, inputs), inputs)

    def missing(self, inputs: str) -> str | None:
        """The modality that is recovered for these inputs, if any."""
        absent = [modality for modality in MODALITIES[:2] if modality not in members_of(inputs)]
        return absent[0] if self.paired and len(absent) == 1 else None

    def outlook(self, encoded: Encoded, inputs: str, network: Network) -> Tensor:
        """`Network.outlook` from `inputs` alone, through this fold's network or one that holds several folds'."""
        missing = self.missing(inputs)
        tokens = network.complete(encoded.tokens, wanted(inputs)[None, :2].to(self.device))
        return network.outlook(tokens, MODALITIES.index(missing) if missing else None, DRAWS)

    def read_out(self, outlook: Tensor, encoded: Encoded, inputs: str) -> tuple[Tensor, Tensor]:
        """The risk, and draws of how far what is unknown would move it: [members, patients, draws]."""
        readout, row = self.readout, SETS.index(inputs)
        risk = readout.risk(_with_clinical(outlook[:, :, 0], encoded.clinical, inputs), inputs)
        shifts = encoded.gene_sd[..., None] * (readout.gains[row, 1] * ("genes" in inputs) * _NORMAL.to(self.device))
        if (missing := self.missing(inputs)) is None:
            return risk, shifts
        drawn = outlook[:, :, 1:] @ readout.gains[SETS.index(set_name([*members_of(inputs), missing])), :2]
        return risk, shifts + (drawn - drawn.mean(-1, keepdim=True)) * readout.spread[row]

    def shifts(self, encoded: Encoded, inputs: str) -> Tensor:
        return self.read_out(self.outlook(encoded, inputs, self.network), encoded, inputs)[1]


def _with_clinical(parts: Tensor, clinical: Tensor, inputs: str) -> Tensor:
    return torch.cat([parts, (clinical if "clinical" in inputs else torch.zeros_like(clinical))[..., None]], -1)
