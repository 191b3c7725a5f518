"""The Cohort page: a model's study on its own held-out patients or on another cohort, or just their scores."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from flowsurv.api import Model
from flowsurv.cohorts.folder import cohort_table, description_of
from flowsurv.dashboard import cohort_groups, cohort_validation, library_edits, rna_choices
from flowsurv.dashboard.cohort_columns import reading_wording
from flowsurv.dashboard.cohort_patients import show_patients
from flowsurv.dashboard.cohort_scores import show_scores
from flowsurv.dashboard.session import (
    cohort_stamp,
    cohorts,
    current_model,
    kept,
    model_folder,
    model_title,
    page_file,
    workspace,
)
from flowsurv.dashboard.study_widgets import Scope, computed, lazy_tabs
from flowsurv.dashboard.widgets import download, plain, show_notes, show_part
from flowsurv.dashboard.wording import NO_CONTROLS
from flowsurv.errors import Severity, Wording
from flowsurv.evaluate import Evaluation, evaluate, heldout_evaluation
from flowsurv.files.scratch import Scratch
from flowsurv.input_sets import usual_set
from flowsurv.metrics.kaplan_meier import GROUP_NAMES
from flowsurv.reporting.figures.style import inputs_label
from flowsurv.reporting.study_report import study_report, write_study
from flowsurv.reporting.subgroups import EVERYONE, subgroups

HELD_OUT = "The model's own, held out"


def show() -> None:
    model = current_model()
    with st.sidebar:
        name = kept(st.selectbox, "Patients", "cohort.scored", HELD_OUT, options=[HELD_OUT, *cohorts()])
        st.page_link(page_file("data"), label="Bring in your own cohort", icon=":material/upload:")
    folder, trained = cohorts().get(name), model.card.cohort
    title = ("" if folder is None else f"{name}, scored by ") + model_title(model_folder())
    st.header(plain(title), anchor=False)
    if folder is None:
        result = workspace().remembered("held-out", model, partial(heldout_evaluation, model))
        _study(model, result, title, None, NO_CONTROLS)
        show_part("notes", trained.notes)
        return
    description = description_of(folder)
    if trained.simulated and not description.simulated:
        st.info("This model is simulated, and says nothing about real patients. Choose their cancer's in the sidebar.")
        return
    options, wording = _gene_options(model, name, folder), reading_wording(folder, rna_choices.LABELS)
    key = (model, cohort_stamp(folder), repr(options))
    if not description.has_outcomes:
        show_scores(model, name, options, key, Scope(title, description.simulated, trained.outcome), wording)
        return
    score = partial(evaluate, model, folder, **options)
    if scored := computed("scores", key, "Scoring the cohort", lambda report: score(progress=report), wording):
        _study(model, scored, title, name, wording)


def _gene_options(model: Model, name: str, folder: Path) -> dict[str, Any]:
    """What places this cohort's RNA on the model's scale. The Case page takes the same choices for its patients."""
    if not (model.card.layout.genes and cohort_table(folder, "genes")):
        return {}
    with st.sidebar:
        return rna_choices.choose_scale(model.card, f"reading.{name}", {})


def _study(model: Model, whole: Evaluation, title: str, cohort: str | None, wording: Wording) -> None:
    """`cohort` is None for the held-out patients."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        look: dict[str, Any] = {"options": whole.sets, "format_func": inputs_label, "width": 220}
        inputs = kept(st.selectbox, "Inputs", "inputs", usual_set(whole.sets), **look)
        parts = subgroups(whole.rows, whole.covariates)
        offered = [name for name, chosen in parts.items() if chosen[whole.rows["inputs"] == inputs].any()]
        subgroup = kept(st.selectbox, "Subgroup", "subgroup", EVERYONE, options=offered, width=190)
        groups = kept(st.segmented_control, "Risk groups", "groups", 2, options=list(GROUP_NAMES), required=True)
        st.space("stretch")
        scope = Scope(title, whole.simulated, whole.cohort.outcome)
        _offer_report(whole, inputs, scope)
    show_notes([note for note in whole.notes if note.severity > Severity.INFO], wording)

    result = whole
    if subgroup != EVERYONE:
        narrowed = partial(replace, whole, rows=whole.rows[parts[subgroup]])
        result = workspace().remembered("subgroup", (whole, subgroup), narrowed)
    of_inputs = scope.within(inputs=inputs_label(inputs))
    shown = of_inputs.within(subgroup=subgroup)
    tabs = {
        "Validation": partial(cohort_validation.validation, result, inputs, shown),
        "Risk groups": partial(cohort_groups.risk_groups, result, inputs, groups, shown),
        "Added value": partial(cohort_validation.added_value, result, inputs, shown),
        "Subgroups": partial(cohort_groups.by_subgroup, whole, inputs, of_inputs),
        "Calibration": partial(cohort_validation.by_fifths, result, inputs, shown),
        "Recalibrate": partial(cohort_validation.recalibration, whole, inputs, cohort, of_inputs),
        "Patients": partial(show_patients, model, result, inputs, groups, cohort, shown),
    }
    if cohort is None:  # On its own patients, a model's first question is how well it separates them.
        tabs = {"Risk groups": tabs.pop("Risk groups")} | {name: tabs[name] for name in tabs if name != "Recalibrate"}
    lazy_tabs("cohort" if cohort else "held-out", tabs)
    st.caption(
        "Each patient is scored only by models that never saw them, from those of the chosen inputs that they have. "
        f"The cut-offs between risk groups come from the patients that the model was "
        f"{'recalibrated' if model.card.recalibration else 'trained'} on."
    )
    show_notes([note for note in whole.notes if note.severity == Severity.INFO], wording)


def _offer_report(result: Evaluation, inputs: str, scope: Scope) -> None:
    space = workspace()

    def everything() -> bytes:
        space.make_folder(space.folder)
        with Scratch(space.folder) as folder:
            write_study(result, folder / "study", NO_CONTROLS)
            return library_edits.pack(folder / "study", folder / "study.zip").read_bytes()

    name = scope.within(inputs=inputs_label(inputs)).file_name("study-report")
    download("Study report", f"{name}.html", partial(study_report, result, inputs, NO_CONTROLS), type="primary")
    download("Tables and figures", f"{scope.file_name('study')}.zip", everything, type="secondary")
