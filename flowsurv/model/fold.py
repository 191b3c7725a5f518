"""One fold's whole model: from a patient's raw values to their risk."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from flowsurv.input_sets import MODALITIES, members_of, set_name
from flowsurv.model.batches import Inputs
from flowsurv.model.config import Architecture
from flowsurv.model.gene_scaler import GeneScaler
from flowsurv.model.hazards import hazard_logits, survival_loss
from flowsurv.model.layout import Layout
from flowsurv.model.readout import GENES, SETS, Readout
from flowsurv.model.summaries import ClinicalSummary, TileSummary
from flowsurv.model.unknowns import GeneImputer, TileNovelty, evenly

DRAWS = 16
"""For each member."""
_NORMAL = torch.special.ndtri((torch.arange(DRAWS) + 0.5) / DRAWS)


@dataclass(frozen=True)
class Encoded:
    """Patients after the costly part. Any subset of their inputs can be scored from this."""

    codes: Tensor
    """[members, patients, 2, *code_shape]: what the model keeps of the slide and of the genes"""
    clinical: Tensor
    has: Tensor
    gene_sd: Tensor
    """[members, patients]: how far the genes that are unknown could move the gene score"""

    def __getitem__(self, patients: Tensor) -> "Encoded":
        return Encoded(
            self.codes[:, patients], self.clinical[:, patients], self.has[patients], self.gene_sd[:, patients]
        )

    def having(self, inputs: str) -> Tensor:
        """Which patients have all of these inputs."""
        return self.has[:, wanted(inputs)].all(-1)


def wanted(inputs: str) -> Tensor:
    return torch.tensor([modality in members_of(inputs) for modality in MODALITIES])


class FoldModel(nn.Module, ABC):
    """What all kinds of model share. A kind says how a modality is encoded, recovered and scored."""

    code_shape: tuple[int, ...]

    def __init__(self, layout: Layout, sizes: Architecture) -> None:
        super().__init__()
        self.sizes = sizes
        self.paired = bool(layout.tile_features and layout.genes)
        self.tile_summary = TileSummary(layout.tile_features, sizes.tile_components)
        self.tile_novelty = TileNovelty(layout.tile_features, sizes.tile_components)
        self.gene_scaler = GeneScaler(layout.genes)
        self.gene_imputer = GeneImputer(len(layout.genes))
        self.clinical_summary = ClinicalSummary(sizes.members, len(layout.clinical))
        self.readout = Readout(sizes.members, sizes.bins)

    @property
    @abstractmethod
    def gene_coefficients(self) -> Tensor:
        """[members, features]: the linear gene score, by which unknown genes are judged."""

    @abstractmethod
    def encode_bag(self, features: Tensor) -> Tensor:
        """[tiles, features] to [members, *code_shape]. Every tile counts."""

    @abstractmethod
    def encode_genes(self, scaled: Tensor) -> Tensor:
        """[patients, features] to [members, patients, *code_shape]."""

    @abstractmethod
    def completed(self, codes: Tensor, inputs: str) -> Tensor:
        """Both modalities, [members, patients, 2, ...], from `inputs` alone: the other one is recovered."""

    @abstractmethod
    def errors(self, completed: Tensor, missing: int) -> Tensor:
        """[members, patients, DRAWS, ...]: seeded draws of how the real modality differs from the recovered one."""

    @abstractmethod
    def scores(self, completed: Tensor, inputs: str) -> Tensor:
        """[members, patients, 3]: the slide's linear score, the genes' linear score and the network's score."""

    @abstractmethod
    def explain_tiles(self, features: Tensor, slope: Tensor, completed: Tensor) -> tuple[Tensor, Tensor]:
        """Each tile's attention and its contribution, where `slope` is the risk's gradient on the bag's code."""

    @property
    def device(self) -> torch.device:
        return self.readout.edges.device

    def forward(self, inputs: Inputs, using: str) -> Tensor:
        """The risk [patients] from the input set `using`, for patients who have all of it."""
        return self.risk(encode([self], inputs)[0], using).mean(0)

    def loss(self, inputs: Inputs, using: str, time: Tensor, event: Tensor) -> Tensor:
        """The mean negative log-likelihood of these outcomes, with `time` in months."""
        logits = hazard_logits(self.readout.baseline[SETS.index(using)], self(inputs, using))
        return survival_loss(logits, self.readout.edges, time.to(self.device), event.to(self.device)).mean()

    def unfamiliar(self, features: Tensor) -> Tensor:
        """For one bag [tiles, features]. Above 1, it is unlike the training slides."""
        sample = evenly(features).to(self.device)
        return self.tile_novelty(sample, self.tile_summary(sample))

    def scale_genes(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised genes with the unknown ones inferred, and `Encoded.gene_sd`."""
        values = values.to(self.device)
        return self.gene_imputer(self.gene_scaler(values), values.isfinite(), self.gene_coefficients)

    def with_clinical(self, encoded: Encoded, values: Tensor) -> Encoded:
        values = values.to(self.device)
        has = torch.cat([encoded.has[:, :2], values.isfinite().any(1, keepdim=True)], 1)
        return replace(encoded, clinical=self.clinical_summary(values), has=has)

    def parts(self, encoded: Encoded, inputs: str) -> Tensor:
        """[members, patients, 4]: `scores`, and the clinical score."""
        scores = self.scores(self.completed(encoded.codes, inputs), inputs)
        return torch.cat([scores, encoded.clinical[..., None] * ("clinical" in inputs)], -1)

    def risk(self, encoded: Encoded, inputs: str) -> Tensor:
        """[members, patients], for patients who have these inputs."""
        return self.readout.risk(self.parts(encoded, inputs), inputs)

    def missing(self, inputs: str) -> str | None:
        """The modality that is recovered for these inputs, if any."""
        absent = [modality for modality in MODALITIES[:2] if modality not in members_of(inputs)]
        return absent[0] if self.paired and len(absent) == 1 else None

    def shifts(self, encoded: Encoded, inputs: str) -> Tensor:
        """[members, patients, DRAWS]: how far what is unknown would move the risk."""
        readout, row = self.readout, SETS.index(inputs)
        gain = readout.gains[row, GENES] * ("genes" in inputs)
        shifts = encoded.gene_sd[..., None] * (gain * _NORMAL.to(self.device))
        if (missing := self.missing(inputs)) is None:
            return shifts
        full, side = set_name([*members_of(inputs), missing]), MODALITIES.index(missing)
        completed = self.completed(encoded.codes, inputs)
        drawn = torch.stack([completed] * DRAWS, 2)
        drawn[:, :, :, side] += self.errors(completed, side)
        scores = self.scores(drawn.flatten(1, 2), full).unflatten(1, (-1, DRAWS))
        risks = scores @ readout.gains[SETS.index(full), :-1]
        return shifts + (risks - risks.mean(-1, keepdim=True)) * readout.spread[row]


def encode(folds: Sequence[FoldModel], inputs: Inputs) -> list[Encoded]:
    """The patients under each fold's model. A bag is read once, and only one is held at a time."""
    device, has = folds[0].device, inputs.has.to(folds[0].device)
    nothing = [torch.zeros(fold.sizes.members, *fold.code_shape, device=device) for fold in folds]
    slides = []
    for bag in inputs.bags:
        features = bag.to(device).float()
        slides.append([fold.encode_bag(features) for fold in folds] if len(bag) else nothing)
    encoded = []
    for fold, own in zip(folds, zip(*slides, strict=True), strict=True):
        scaled, gene_sd = fold.scale_genes(inputs.genes)
        codes = torch.stack([torch.stack(own, 1), fold.encode_genes(scaled)], 2)
        encoded.append(Encoded(codes, fold.clinical_summary(inputs.clinical.to(device)), has, gene_sd))
    return encoded
