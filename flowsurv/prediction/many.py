"""Score many patients, each from what they have. No outcome is needed, and only a few bags are in memory at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.cohort_bags import Bags, named_bags
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.identifiers import Roster, barcode, is_normal
from flowsurv.prediction.case import Case, make_cases
from flowsurv.prediction.gene_input import GeneInput
from flowsurv.prediction.identity import pick_sample
from flowsurv.prediction.predict import predict
from flowsurv.prediction.results import Predictions
from flowsurv.prediction.slide_input import SlideInput, read_slides
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.bags import BagSource

_CASES_AT_ONCE, _BYTES_AT_ONCE = 256, 20_000_000
_TASK = "Scoring patients"
_ENDS_THE_RUN = ("unnamed-encoder", "no-slide-model")
"""The refusals that concern every bag alike."""


@dataclass
class Patient:
    """What was found under one id. The bags are not read yet."""

    case_id: str
    covariates: dict[str, object] = field(default_factory=dict)
    samples: list[GeneInput] = field(default_factory=list)
    bags: list[tuple[str, BagSource]] = field(default_factory=list)
    """Each with its name."""


def join_patients(
    table: pd.DataFrame, samples: Sequence[GeneInput], bags: Bags | None
) -> tuple[list[Patient], list[Note]]:
    """Every patient who is named anywhere: first those of `table`, which holds covariates by id, then the others."""
    named = [] if bags is None else named_bags(bags)
    patients = {str(case_id): Patient(str(case_id), row) for case_id, row in table.to_dict("index").items()}
    listed, of_bags = Roster(patients), Roster(name for name, _ in named)

    def patient(case_id: str) -> Patient:
        return patients.setdefault(case_id, Patient(case_id))

    for genes in samples:
        name = genes.sample
        patient(listed.find(name) or barcode(name) or of_bags.find(name) or name).samples.append(genes)
    known = Roster(patients)
    for name, bag in named:
        patient(known.find(name) or barcode(name) or name).bags.append((name, bag))
    everyone = list(patients.values())
    notes = _unmatched(everyone[: len(table)], everyone[len(table) :])
    if samples and named and not any(one.samples and one.bags for one in everyone):
        text = f"No bag (such as {named[0][0]}) is named like a gene sample (such as {samples[0].sample})"
        notes.append(Note("none-named-alike", f"{text}, so nobody is scored from both."))
    return everyone, notes


def _unmatched(listed: list[Patient], others: list[Patient]) -> list[Note]:
    """Names that match nowhere would split each patient into two, so they are refused."""
    if not (listed and others):
        return []
    if not any(patient.samples or patient.bags for patient in listed):
        raise FlowSurvError(
            f"No gene sample or bag (such as {others[0].case_id}) is named after a patient of the clinical table (such "
            f"as {listed[0].case_id}). Name them alike.",
            kind="none-named-alike",
            option=Option("columns", "id"),
            remedy="If another column holds the ids, name it with {option}.",
        )
    text = "{} is not in the clinical table, and is scored without covariates."
    return [Note("not-in-table", text.format(patient.case_id)) for patient in others]


def predict_patients(
    model: Checkpoint,
    patients: Sequence[Patient],
    encoder: str | None = None,
    other_cancer: bool = False,
    progress: Progress = silent,
) -> Predictions:
    """An input that is refused costs its patient that input alone. A patient with none left is among the `refused`."""
    result = Predictions()
    for cases in few_at_a_time(model, patients, result.refused, encoder, other_cancer, progress):
        _add(result, model, cases)
    return result


def few_at_a_time(
    model: Checkpoint,
    patients: Sequence[Patient],
    refused: dict[str, Note],
    encoder: str | None = None,
    other_cancer: bool = False,
    progress: Progress = silent,
) -> Iterator[list[Case]]:
    """The patients' cases in their order. `refused` gets the reason for each who has none.

    Each list is emptied when the next is asked for, so that its bags are freed.
    """
    waiting, held = list[Case](), 0
    progress(_TASK, 0, len(patients))
    for done, patient in enumerate(patients, start=1):
        try:
            waiting.append(_case(model, patient, encoder, other_cancer))
            held += sum(bag.features.nbytes for bag in waiting[-1].slide.bags) if waiting[-1].slide else 0
        except FlowSurvError as error:
            if error.note.kind in _ENDS_THE_RUN:
                raise
            refused[patient.case_id] = error.note
        if len(waiting) >= _CASES_AT_ONCE or held >= _BYTES_AT_ONCE or done == len(patients):
            yield waiting
            waiting.clear()
            held = 0
        progress(_TASK, done, len(patients))


def _add(result: Predictions, model: Checkpoint, cases: list[Case]) -> None:
    """If one of the cases gives no result, the others still get theirs."""
    try:
        result += predict(model, cases)
    except FlowSurvError as error:
        if len(cases) == 1:
            result.refused[cases[0].case_id] = error.note
            return
        for case in cases:
            _add(result, model, [case])


def _case(model: Checkpoint, patient: Patient, encoder: str | None, other_cancer: bool) -> Case:
    names = [*(genes.sample for genes in patient.samples), *(name for name, _ in patient.bags)]
    refused = [Note("normal-tissue", f"The name {name} marks normal tissue.") for name in names if is_normal(name)]
    slide, samples = _slide(model, patient, encoder, refused), _sample(patient, refused)
    covariates = {name: value for name, value in patient.covariates.items() if _takes(model, name, value, refused)}
    # Whoever lists a file under an id has said that it is that patient's, whatever the file is called.
    told = {"same_patient": True, "other_cancer": other_cancer}
    (case,) = make_cases(model, slide, samples, covariates, patient.case_id, refused=refused, **told)
    if any(note.kind == "unseen-level" for note in refused):
        text = "The model has seen no patient like this one, so do not rely on this result."
        return replace(case, notes=[Note("unseen-level", text, Severity.UNRELIABLE), *case.notes])
    return case


def _takes(model: Checkpoint, name: str, value: object, refused: list[Note]) -> bool:
    try:
        model.covariates.encode({name: value})
    except FlowSurvError as error:
        refused.append(replace(error.note, option=None, remedy=""))  # The value came from a table.
        return False
    return True


def _slide(model: Checkpoint, patient: Patient, encoder: str | None, refused: list[Note]) -> SlideInput | None:
    bags = [bag for name, bag in patient.bags if not is_normal(name)]
    try:
        return read_slides(model, bags, encoder=encoder) if bags else None
    except FlowSurvError as error:
        if error.note.kind in _ENDS_THE_RUN:
            raise
        refused.append(error.note)
        return None


def _sample(patient: Patient, refused: list[Note]) -> list[GeneInput]:
    """Of a patient's samples, the one that can stand for them, if there is one."""
    usable = [genes for genes in patient.samples if not (genes.refusal or is_normal(genes.sample))]
    refused += [genes.refusal.note for genes in patient.samples if genes.refusal]
    if len(usable) < 2:
        return usable
    if chosen := pick_sample(usable, [patient.case_id]):
        return [chosen]
    names = ", ".join(genes.sample for genes in usable)
    refused.append(Note("several-samples", f"{patient.case_id} has several gene samples ({names}). Keep one."))
    return []
