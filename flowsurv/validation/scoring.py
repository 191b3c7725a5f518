"""Score a cohort so that no patient meets a model that learned from them."""

from dataclasses import dataclass, replace

import pandas as pd

from flowsurv.checkpoint.card import Parent
from flowsurv.checkpoint.catalogue import shipped_names
from flowsurv.checkpoint.recognition import Known
from flowsurv.checkpoint.store import Checkpoint, load_checkpoint
from flowsurv.cohorts.cohort import Cohort
from flowsurv.cohorts.patients import left_out
from flowsurv.errors import FlowSurvError, Note, Severity, counted
from flowsurv.input_sets import MODALITIES, input_sets
from flowsurv.metrics.calibration import CURVE_MONTHS, YEARS
from flowsurv.prediction.slide_input import IF_UNFAMILIAR, is_unfamiliar
from flowsurv.runtime.device import CPU
from flowsurv.runtime.progress import Progress
from flowsurv.training.crossval import cohort_types, score
from flowsurv.training.dataset import Dataset
from flowsurv.training.parent import patients_of

NEW = -1
"""The `fold` of a patient whom no fold model saw."""
_PATIENTS_A_STEP = 100


@dataclass(frozen=True, eq=False)
class Scored:
    rows: pd.DataFrame
    unseen_by: pd.Series
    """By patient: the one fold whose model scored them, or `NEW` for the whole ensemble."""
    notes: list[Note]


def score_cohort(model: Checkpoint, cohort: Cohort, progress: Progress) -> Scored:
    """New patients get the whole ensemble; the model's own get the one fold model that never saw them."""
    cohort = _unknown_to(model.card.parent, cohort) if model.card.parent else cohort
    data = Dataset.of(cohort, model.card.layout)
    if not (usable := data.inputs.has.any(1).numpy()).any():
        taken = ", ".join(model.card.layout.modalities)
        raise FlowSurvError(f"No patient of this cohort has an input that the model takes ({taken}).")
    data = data[usable]
    ids = list(data.patients.index)
    known = model.recognise_all(ids, data.inputs)
    unseen_by = pd.Series([known[case_id].fold if case_id in known else NEW for case_id in ids], ids)

    tables, done, unfamiliar = [], 0, dict[str, bool]()
    steps = unseen_by.groupby(unseen_by).cumcount() // _PATIENTS_A_STEP
    for (fold, _), part in unseen_by.groupby([unseen_by, steps]):
        models = list(model.folds.values()) if fold == NEW else model.folds[fold]
        some = data[unseen_by.index.isin(part.index)]
        tables.append(score(models, some, fold, YEARS | CURVE_MONTHS))
        if fold == NEW:
            bags = zip(some.patients.index, some.inputs.bags, strict=True)
            unfamiliar |= {name: is_unfamiliar(model.folds.values(), bag.to(CPU)) for name, bag in bags if len(bag)}
        progress("Scoring", done := done + len(part), len(ids))
    rows = pd.concat(tables).sort_values(["inputs", "case_id"])
    if len(known) < len(ids):  # The mean over folds is for the model's own patients. Any others are scored as one.
        rows["fold"] = NEW
    present = [name for name, seen in zip(MODALITIES, data.inputs.has.any(0), strict=True) if seen]
    rows = rows[rows["inputs"].isin(input_sets(present))].join(cohort_types(data.patients), on="case_id")
    notes = [*cohort.notes, *_unfamiliar_slides(unfamiliar), *_who_is_known(model, ids, known)]
    return Scored(rows.reset_index(drop=True), unseen_by, notes)


def _unknown_to(record: Parent, cohort: Cohort) -> Cohort:
    """Without the patients of the model that training started from, since every fold knows their outcomes."""
    parent = load_checkpoint(record.name) if record.name in shipped_names() else None
    if parent is None or parent.identity != record.identity:
        text = (
            f"This model started from one of {record.title}, which is not at hand. If any of these patients were in "
            "that cohort, the scores are too good."
        )
        return replace(cohort, notes=[*cohort.notes, Note("parent-unknown", text)])
    if len(seen := patients_of(parent, cohort)) == len(cohort.patients):
        text = f"This model started from the model of {record.title}, which learned from all of these patients."
        raise FlowSurvError(f"{text} None of them can be scored fairly.", kind="parent-patients")
    notes = [left_out(seen, f"among the training patients of {record.title}, the start of this model")] if seen else []
    return replace(cohort, patients=cohort.patients.drop(seen), notes=[*cohort.notes, *notes])


def _unfamiliar_slides(by_patient: dict[str, bool]) -> list[Note]:
    """What holds for a few slides does not make the whole study unreliable."""
    if not (names := [name for name, unfamiliar in by_patient.items() if unfamiliar]):
        return []
    text = (
        f"In {len(names):,} of {counted(len(by_patient), 'new patient')}, such as {names[0]}, the slide is unlike "
        f"those that this model was trained on. They are scored all the same. {IF_UNFAMILIAR}"
    )
    few = len(names) <= len(by_patient) / 2
    return [Note("unfamiliar-slide", text, Severity.WARNING if few else Severity.UNRELIABLE)]


def _who_is_known(model: Checkpoint, ids: list[str], known: dict[str, Known]) -> list[Note]:
    notes = []
    if known:
        who = counted(len(known), "patient is", "patients are")
        text = f"{who} in the training cohort, so only the fold model that never saw them is used."
        if renamed := sum(patient.by_data for patient in known.values()):
            text += f" {counted(renamed, 'has', 'have')} another id there, but the same data."
        notes.append(Note("training-patients", text, Severity.INFO))
    if namesakes := sum(case_id not in known and case_id in model.patients.index for case_id in ids):
        who = counted(namesakes, "patient has", "patients have")
        text = f"{who} a training patient's id but other data, so they are scored as new."
        notes.append(Note("namesakes", text, Severity.INFO))
    return notes
