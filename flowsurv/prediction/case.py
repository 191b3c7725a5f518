"""A case: one patient's inputs, and whether the model already knows that patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.clinical import parse_fact
from flowsurv.errors import UNTRUSTWORTHY, FlowSurvError
from flowsurv.identifiers import Roster, barcode, sample_type
from flowsurv.input_sets import MODALITIES, members_of, set_name
from flowsurv.model.layout import Layout
from flowsurv.prediction.gene_input import GeneInput
from flowsurv.prediction.slide_input import SlideInput

_YEARS_BEYOND = 5


@dataclass(frozen=True, eq=False)
class Case:
    case_id: str
    slide: SlideInput | None = None
    genes: GeneInput | None = None
    clinical: dict[str, float] = field(default_factory=dict)
    fold: int | None = None
    """For one of the model's own patients, the fold whose model never saw them."""
    notes: list[str] = field(default_factory=list)
    clinical_warnings: list[str] = field(default_factory=list)
    read_for: str | None = None
    """The `identity` of the model for which it was checked and scaled."""

    @property
    def inputs(self) -> str:
        given = (self.slide, self.genes, self.clinical)
        return set_name([name for name, part in zip(MODALITIES, given, strict=True) if part])

    def warnings(self, inputs: str) -> list[str]:
        parts = {"slide": self.slide, "genes": self.genes}
        return [
            *self.notes,
            *(line for name in members_of(inputs) if (part := parts.get(name)) for line in part.warnings),
            *(self.clinical_warnings if "clinical" in inputs else []),
        ]


def make_case(
    model: Checkpoint,
    slide: SlideInput | None = None,
    genes: GeneInput | None = None,
    clinical: Mapping[str, object] | None = None,
    case_id: str | None = None,
) -> Case:
    facts = {name: parse_fact(name, value) for name, value in (clinical or {}).items()}
    facts = {name: value for name, value in facts.items() if np.isfinite(value)}
    notes = [f"This model does not use {name}." for name in facts if name not in model.card.layout.clinical]
    facts = {name: value for name, value in facts.items() if name in model.card.layout.clinical}
    if not (slide or genes or facts):
        raise FlowSurvError(" ".join([*notes, "Give a slide, genes or both to predict from."]))
    if model.card.cohort.simulated:
        notes.append("This model was trained on simulated data: its result says nothing about a real patient.")

    names = [*([case_id] if case_id else []), *([genes.sample] if genes else []), *(slide.names if slide else [])]
    patients = sorted({patient for name in names if (patient := model.roster.find(name) or barcode(name))})
    if len(patients) > 1:
        raise FlowSurvError(
            f"These inputs are named after different patients ({', '.join(patients)}). Give one patient's."
        )
    fold = None
    if patients and patients[0] in model.patients.index:
        fold = int(model.patients.at[patients[0], "fold"])
        notes.append(
            f"{patients[0]} is in the training cohort, so only the model that never saw them (fold {fold}) is used."
        )
    name = case_id or (genes.sample if genes else next(iter([*patients, *names]), "case"))
    return Case(name, slide, genes, facts, fold, notes, _clinical_warnings(model, facts), model.identity)


def _clinical_warnings(model: Checkpoint, facts: Mapping[str, float]) -> list[str]:
    lines = []
    if facts and (unknown := [name for name in model.card.layout.clinical if name not in facts]):
        lines.append(
            f"Not given, and taken as average: {', '.join(unknown)}. The held-out accuracy is with all clinical facts."
        )
    if "age" in facts:
        youngest, oldest = model.heldout["age"].agg(["min", "max"])
        if not youngest - _YEARS_BEYOND <= facts["age"] <= oldest + _YEARS_BEYOND:
            lines.append(
                f"The age {facts['age']:g} is far from the training patients' {youngest:.0f} to {oldest:.0f}, "
                f"so {UNTRUSTWORTHY}."
            )
    return lines


def pick_sample(samples: Sequence[GeneInput], names: Sequence[str]) -> GeneInput | None:
    """The one sample that any of these names is named after, or that is named after one of them."""
    if exact := [genes for genes in samples if genes.sample in names]:
        return exact[0]
    theirs, ours = Roster(names), Roster(genes.sample for genes in samples)
    named = {ours.find(name) for name in names}
    found = [genes for genes in samples if theirs.find(genes.sample) or genes.sample in named]
    # Of one patient's samples, the primary tumour.
    found = [genes for genes in found if sample_type(genes.sample) == min(sample_type(g.sample) for g in found)]
    return found[0] if len(found) == 1 else None


def clinical_values(cases: Sequence[Case], layout: Layout) -> torch.Tensor:
    values = [[case.clinical.get(name, np.nan) for name in layout.clinical] for case in cases]
    return torch.tensor(values, dtype=torch.float32)
