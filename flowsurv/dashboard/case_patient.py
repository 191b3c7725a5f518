"""A cohort's patient as the case, and a few real patients to show a model on."""

from functools import partial
from pathlib import Path

import streamlit as st

from flowsurv.api import Model, load
from flowsurv.cohorts.folder import cohort_table, read_outcomes
from flowsurv.cohorts.samples import owner_of
from flowsurv.dashboard.case_given import Given, Outcome, as_slides
from flowsurv.dashboard.open_case import CohortPatient, OpenCase
from flowsurv.dashboard.rna_choices import chosen_scale
from flowsurv.dashboard.session import cohort_of, cohorts, kept, models, patients_of, use_model, workspace
from flowsurv.dashboard.widgets import refusals, show_progress, show_refusal
from flowsurv.errors import FlowSurvError
from flowsurv.identifiers import Roster
from flowsurv.prediction.public_patients import fetch_public_patients, has_public_patients
from flowsurv.runtime.jobs import Job

_FETCHED = "held-out"
_FIRST_DEMO = "tcga-luad"


def open_patient(cohort: str, case_id: str) -> None:
    """Make a patient of the cohort of that name the case, in the place of the present one."""
    patient = CohortPatient(cohort, _offered()[cohort], case_id)
    workspace().clear_case().patient = patient


def _offered() -> dict[str, Path]:
    fetched = sorted(workspace().folder.glob(f"{_FETCHED}/[!.]*"))
    return {_fetched_name(folder.name): folder for folder in fetched} | cohorts()


def _fetched_name(model: str) -> str:
    return f"A few patients of {model}"


def choose_patient(case: OpenCase, model: Model) -> None:
    if not (found := _offered()):
        return
    now = case.patient
    with st.expander("A cohort's patient", expanded=bool(now)), refusals():
        first = now.cohort if now else cohort_of(model)
        name = kept(
            st.selectbox, "Cohort", "cohort", first if first in found else None, case, options=found, index=None
        )
        if name is None:
            return
        choices, opened = case.choices, f"opened in {name}"
        kept(
            st.selectbox,
            "Patient",
            opened,
            now.case_id if now and now.cohort == name else None,
            case,
            options=patients_of(found[name], model)[1].index.tolist(),
            index=None,
            help="Takes the place of the present case.",
            on_change=lambda: open_patient(name, choices[opened]) if choices[opened] else workspace().clear_case(),
        )


def given_by(patient: CohortPatient, model: Model) -> Given:
    """The patient's files, covariates and outcome, read as their cohort is read."""
    folder, card = patient.folder, model.card
    if not folder.is_dir():
        raise FlowSurvError(f"The cohort {patient.cohort} was renamed or deleted. Clear the case.")
    description, rows = patients_of(folder, model)
    if description.simulated != card.cohort.simulated:
        raise FlowSurvError("Simulated patients and real ones need different models. Change the model, or the cohort.")
    if patient.case_id not in rows.index:
        raise FlowSurvError(f"{patient.case_id} is no longer among the patients of {patient.cohort}. Clear the case.")
    row, roster = rows.loc[patient.case_id], Roster(rows.index)
    files = [*sorted(folder.glob("bags/[!.]*")), *sorted(folder.glob("slides/[!.]*"))] if card.recipe else []
    given = Given(
        as_slides([path for path in files if owner_of(path.stem, path.name, roster, []) == patient.case_id]),
        covariates=dict(description.covariates.words(row)),
        patient=patient.case_id,
    )
    if card.recipe and (description.reading.encoder or cohort_of(model) == patient.cohort):
        given.encoder = description.reading.encoder or card.recipe.encoder
    if card.layout.genes and (table := cohort_table(folder, "genes")):
        given.genes = {"path": table, "unit": description.rna_unit} | chosen_scale(card, f"reading.{patient.cohort}")
        given.types = rows["type"].dropna().to_dict() if "type" in rows else {}
    if "event" in row:
        months, outcome = float(row["time"]), description.outcome
        what = f"{outcome.happened} at" if row["event"] else f"was {outcome.spared} when last seen, at"
        given.outcome = Outcome(months, f"Known outcome: this patient {what} {months:.1f} months.")
    return given


def offer_real_patients(case: OpenCase, model: Model, name: str) -> None:
    """One click fetches a few of the model's held-out patients and opens the first. The case must be empty."""
    space, simulated = workspace(), name == "simulated"
    if not (simulated or has_public_patients(model.checkpoint)):
        return
    job = space.jobs.get(f"{_FETCHED} {name}") if case.choices.get("fetching") == name else None
    if job and job.running:
        show_progress(job)
        return
    if job and job.result:
        open_patient(_fetched_name(name), job.result)
        st.rerun()
    if job and job.error:
        show_refusal(job.error)
    st.button(
        "Open a real lung cancer patient" if simulated else "Open a real patient",
        type="secondary" if simulated else "primary",
        icon=":material/cloud_download:",
        help="Fetches a few public TCGA patients, each of whom is predicted by a model that never saw them.",
        on_click=partial(_fetch, case, _FIRST_DEMO if simulated else name),
    )


def _fetch(case: OpenCase, name: str) -> None:
    space = workspace()
    folder, model = space.folder / _FETCHED / name, models()[name]

    def work(job: Job[str]) -> str:
        if not folder.exists():
            space.make_folder(folder.parent)
            fetch_public_patients(load(model).checkpoint, folder, progress=job.report)
        return str(read_outcomes(folder)[1].index[0])

    use_model(name)
    case.choices["fetching"] = name
    space.jobs[f"{_FETCHED} {name}"] = Job("Fetching patients", work, "download")
