"""The Train page: choose a cohort, read its check-up, and train on it in the background."""

from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from flowsurv.dashboard import library, process_jobs
from flowsurv.dashboard.cohort_checkup import CheckUp, check_up
from flowsurv.dashboard.cohort_columns import reading_wording
from flowsurv.dashboard.cohort_page import HELD_OUT
from flowsurv.dashboard.session import card_of, cohorts, kept, model_title, models, page_file, workspace
from flowsurv.dashboard.study_widgets import TRAINING, ask_name, forget_job, go_to, show_job
from flowsurv.dashboard.widgets import plain, refusals, show_part
from flowsurv.dashboard.wording import NO_CONTROLS
from flowsurv.training.train import train

_PRESETS = {"": "Default", "paper": "As in the paper"}
_CONTROLS = {"parent": "Start from", "preset": "Settings", "seed": "Seed"}


def show() -> None:
    st.header("Train a model", anchor=False)
    found, job = cohorts(), workspace().jobs.get(TRAINING)
    form, report = st.columns([1, 3], gap="large")
    with form:
        look: dict[str, Any] = {"index": None, "placeholder": "Choose a cohort" if found else "None yet"}
        changed: dict[str, Any] = {"disabled": bool(job and job.running), "on_change": partial(forget_job, TRAINING)}
        name = kept(st.selectbox, "Cohort", "train.cohort", options=list(found), **look, **changed)
        st.page_link(page_file("data"), label="Bring in or download a cohort", icon=":material/upload:")
    wording = reading_wording(found[name], _CONTROLS) if name else NO_CONTROLS
    with report:
        running = show_job(TRAINING, wording)
        if running:
            st.caption("This goes on if you leave the page or reload it.")
        result = st.container()
        checked = check_up(found[name], wording) if name else None
        if checked and not checked.description.has_outcomes:
            st.error("These patients have no outcomes, so no model can learn from them.", icon=":material/error:")
        elif name is None:
            st.info("Choose a cohort. Its patients, outcomes and inputs then show here.")
    if job and job.result:
        with result:
            _show_result(job.result, checked)
    with form, refusals():
        _settings(found.get(name), checked, changed)


def _settings(cohort: Path | None, checked: CheckUp | None, changed: dict[str, Any]) -> None:
    space, found = workspace(), models()
    hint = "The paper's settings are there to reproduce it. They take much longer, and always start from nothing."
    look: dict[str, Any] = {"options": list(_PRESETS), "format_func": _PRESETS.get, "help": hint}
    preset, parent = kept(st.selectbox, "Settings", "train.preset", "", **look, **changed), None
    if not preset:
        look = {"options": list(found), "format_func": lambda name: model_title(found[name]), "placeholder": "Nothing"}
        hint = "A model of the same cancer lets a small study keep what that model knows."
        parent = found.get(kept(st.selectbox, "Start from", "train.parent", index=None, help=hint, **look, **changed))
    seed = kept(st.number_input, "Seed", "train.seed", 0, min_value=0, max_value=2**32 - 1, **changed)
    wish = library.free_name(f"{cohort.name} model" if cohort else "My model", found)
    name = ask_name("Name of the new model", "train.name", wish)
    is_ready = checked is not None and checked.untrainable is None and not changed["disabled"]
    start = st.button("Train", type="primary", disabled=not is_ready, icon=":material/play_arrow:")
    private = any(library.is_private(folder, space.name) for folder in (cohort, parent) if folder)
    st.caption(
        "One model is trained for each fold of the cohort, and scored on the patients that it never saw. "
        + ("The result is listed for this browser only." if private else "Everyone who uses this server can use it.")
    )
    if start and cohort:
        out = library.new_model(name, space.name, private)
        job = process_jobs.start(
            "Training", partial(train, cohort, seed=seed, preset=preset or None, parent=parent), out
        )
        space.jobs[TRAINING] = library.reserve(job, *filter(None, [cohort, parent, out]))
        st.rerun()


def _show_result(folder: Path, checked: CheckUp | None) -> None:
    """Nothing, if the model has been renamed or deleted since."""
    if not (name := next((name for name, other in models().items() if other == folder), None)):
        return
    choices = workspace().choices
    if choices.get("train.name", "").strip() == folder.name:
        del choices["train.name"]
    with st.container(border=True):
        st.success(f"{plain(name)} is trained, and is in the list of models.", icon=":material/check:")
        show_part("scores", card := card_of(folder), True)
        if card.parent and checked and (seen := len(checked.patients) - card.patients):
            st.warning(f"Patients left out, since {plain(card.parent.title)} has learned from them: {seen}.")
        if st.button("Use this model and see its results", type="primary"):
            go_to("cohort", model=name, cohort_scored=HELD_OUT)
