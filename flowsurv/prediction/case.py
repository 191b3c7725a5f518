"""A case: one patient's inputs, and whether the model already knows that patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Severity
from flowsurv.identifiers import Roster, barcode
from flowsurv.input_sets import MODALITIES, members_of, set_name
from flowsurv.model.layout import Layout
from flowsurv.prediction.gene_input import GeneInput
from flowsurv.prediction.identity import check_one_patient, choose_sample, row_of
from flowsurv.prediction.population import check_cancer
from flowsurv.prediction.slide_input import SlideInput


@dataclass(frozen=True, eq=False)
class Case:
    case_id: str
    slide: SlideInput | None = None
    genes: GeneInput | None = None
    clinical: dict[str, float] = field(default_factory=dict)
    """The known covariates, as the model's columns."""
    fold: int | None = None
    """For one of the model's own patients, the fold whose model never saw them."""
    notes: list[Note] = field(default_factory=list)
    """What holds whichever inputs are used."""
    clinical_notes: list[Note] = field(default_factory=list)
    read_for: str | None = None
    """The `identity` of the model for which it was checked and scaled."""
    covariates: dict[str, str] = field(default_factory=dict)
    """The values of `clinical` by name, as people write them."""
    refused: list[Note] = field(default_factory=list)
    """The refusals of inputs that were given for this patient and could not be used."""
    left_out: dict[str, Note] = field(default_factory=dict)
    """By modality, what the user chose to leave out of it."""

    @property
    def inputs(self) -> str:
        given = (self.slide, self.genes, self.clinical)
        return set_name([name for name, part in zip(MODALITIES, given, strict=True) if part])

    def left_out_of(self, inputs: str) -> list[Note]:
        """What was left out of these inputs. One that was left out whole is missing from every result."""
        return [note for name, note in self.left_out.items() if name in inputs or name not in self.inputs]

    def notes_on(self, inputs: str) -> list[Note]:
        """The case's own notes, and those of these inputs."""
        parts = {
            "slide": self.slide.notes if self.slide else [],
            "genes": self.genes.notes if self.genes else [],
            "clinical": self.clinical_notes,
        }
        refused = (
            replace(note, kind="refused-input", text=f"An input is not used. {note.text}", severity=Severity.WARNING)
            for note in self.refused
        )
        of_inputs = (note for name in members_of(inputs) for note in parts[name])
        return [*refused, *self.notes, *self.left_out_of(inputs), *of_inputs]

    def record(self, inputs: str) -> dict[str, Any]:
        """What a result from these inputs was made from, as plain data.

        Each slide's entry has its file, the resolution that was used, typed and stated, and its region's outline.
        """
        slide, genes = self.slide if "slide" in inputs else None, self.genes if "genes" in inputs else None
        return {
            "slides": [record.to_dict() for record in slide.records] if slide else [],
            "gene_sample": genes.sample if genes else None,
            "gene_files": genes.files if genes else [],
            "covariates": self.covariates if "clinical" in inputs else {},
            "left_out": [note.text for note in self.left_out_of(inputs)],
            "refused": [note.text for note in self.refused],
        }


class Cases(list[Case]):
    """A list of cases. `refused` gives, by name, the reason for each sample of the file that could not become one."""

    def __init__(self) -> None:
        super().__init__()
        self.refused: dict[str, Note] = {}


def make_cases(
    model: Checkpoint,
    slide: SlideInput | None = None,
    samples: Sequence[GeneInput] = (),
    clinical: Mapping[str, object] | pd.DataFrame | None = None,
    case_id: str | None = None,
    *,
    same_patient: bool = False,
    other_cancer: bool = False,
    refused: Sequence[Note] = (),
) -> Cases:
    """From inputs that are already read: one case a gene sample, or a single case when one patient's input is given.

    That case takes the sample that `case_id` or the slide's file names. `clinical` holds one patient's covariates by
    name, or is a table of them by id. `refused` holds the refusals of inputs that could not be read, so that the
    result says that it was made without them.
    """
    table = Roster(genes.sample for genes in samples) if len(samples) > 1 else None
    listed = Roster(clinical.index) if isinstance(clinical, pd.DataFrame) else None
    if table and (slide or case_id or (not listed and clinical)):
        samples = [choose_sample(samples, case_id, slide.names if slide else [])]
    cases, errors = Cases(), []
    each: Sequence[GeneInput | None] = samples or [None]
    for genes in each:
        names = [*([case_id] if case_id else []), *(genes.names if genes else []), *(slide.names if slide else [])]
        try:
            notes = check_one_patient(names, listed or table or model.roster, same_patient)
            notes += check_cancer(model, names, other_cancer, genes.notes if genes else ())
            values = row_of(clinical, listed, names) if listed else clinical or {}
            cases.append(_case(model, slide, genes, values, case_id, names, notes, refused))
        except FlowSurvError as error:
            errors.append(error)
            cases.refused[genes.sample if genes else ""] = error.note
    if not cases:
        raise errors[0]
    return cases


def _case(
    model: Checkpoint,
    slide: SlideInput | None,
    genes: GeneInput | None,
    clinical: Mapping[str, object],
    case_id: str | None,
    names: list[str],
    notes: list[Note],
    refused: Sequence[Note],
) -> Case:
    if genes and genes.refusal:
        raise genes.refusal
    values, unused = model.covariates.encode(clinical)
    if not (slide or genes or values):
        reasons = [note.text for note in (*refused, *unused)]
        text = "There is no slide, gene sample or covariate to predict from."
        raise FlowSurvError(" ".join([*reasons, text]), kind="no-inputs")
    notes += unused
    if model.card.cohort.simulated:
        text = "This model was trained on simulated data: its result says nothing about a real patient."
        notes.append(Note("simulated", text))

    known = model.recognise(names, slide.features if slide else None, genes.values if genes else None)
    if known:
        notes.append(known.note)
    ids = [known.case_id] if known and not known.by_data else [code for name in names if (code := barcode(name))]
    return Case(
        case_id or (genes.sample if genes else next(iter([*ids, *names]), "case")),
        slide,
        genes,
        values,
        fold=known.fold if known else None,
        notes=notes,
        clinical_notes=model.covariates.doubts(values),
        covariates=model.covariates.words(values),
        read_for=model.identity,
        refused=list(refused),
    )


def clinical_values(cases: Sequence[Case], layout: Layout) -> torch.Tensor:
    values = [[case.clinical.get(name, np.nan) for name in layout.clinical] for case in cases]
    return torch.tensor(values, dtype=torch.float32)
