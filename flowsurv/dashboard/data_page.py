"""The page "Your data": bring a cohort in once, or get a public one, and look after those that are kept."""

from functools import partial
from pathlib import Path

import streamlit as st

from flowsurv.cohorts.folder import cohort_table, description_of, write_description
from flowsurv.cohorts.public.build import get_cohort
from flowsurv.cohorts.public.tcga_sources import STUDIES, TERMS
from flowsurv.dashboard import library, process_jobs
from flowsurv.dashboard.cohort_checkup import CheckUp, check_up
from flowsurv.dashboard.cohort_columns import CONTROLS, change_reading, reading_wording
from flowsurv.dashboard.cohort_draft import DRAFT, draft_files, take_upload
from flowsurv.dashboard.cohort_import import show_draft
from flowsurv.dashboard.library_widgets import manage
from flowsurv.dashboard.session import cohorts, kept, workspace
from flowsurv.dashboard.study_widgets import forget_choices, forget_job, go_to, offer_for_training, show_job
from flowsurv.dashboard.widgets import refusals, upload_box
from flowsurv.errors import FlowSurvError

_SHOWN = "data.cohort"
_CHOSEN = (_SHOWN, "cohort.scored", "train.cohort")
"""The choices that name a cohort, one on each page."""


def show() -> None:
    space = workspace()
    st.header("Your data", anchor=False)
    with st.sidebar:
        _get_public()
    hint = "A clinical table, gene files, slides or bags, under any names. Or a zip of them."
    upload_box("cohort", "Add more files" if DRAFT in space.uploads else "Bring in a cohort", hint, several=True)
    with refusals():
        if "cohort" in space.uploads:
            with st.spinner("Taking the files in"):
                if whole := take_upload(space):
                    _choose_everywhere(whole.name)
            st.rerun()
    if files := draft_files(space):
        if saved := show_draft(files):
            _choose_everywhere(saved.name)
            st.rerun()
    elif cohorts():
        _kept_cohorts()
    else:
        st.caption(
            "A cohort is a group of patients, with their genes, their slides or both. With their outcomes, you can "
            "validate a model, recalibrate it or train your own; without, a model scores them. A bag is a file of "
            "features that a slide was already encoded into. Name each slide or bag after its patient."
        )


def _choose_everywhere(name: str) -> None:
    workspace().choices |= {_SHOWN: name, "cohort.scored": name}
    offer_for_training(name)


def _get_public() -> None:
    """A study without published bags needs a folder of tiles, so it is built on the command line."""
    titles = {name: study.title for name, study in STUDIES.items() if study.hipt_bags}
    titles["simulated"] = "Simulated cohort"
    offered = [name for name in titles if not (library.cohorts_folder() / name).exists()]
    space = workspace()
    if (job := space.jobs.get("download")) and job.result:
        space.choices[_SHOWN] = job.result.name
        forget_job("download")
    if show_job("download") or not offered:
        return
    name = st.selectbox(
        "Get a public cohort",
        offered,
        None,
        titles.__getitem__,
        placeholder="Choose a cancer",
        on_change=forget_job,
        args=("download",),
    )
    if name is None:
        return
    made = name == "simulated"
    st.caption("It is made on this machine, in some minutes." if made else f"It is downloaded from GitHub. {TERMS}")
    if st.button("Generate" if made else "Download it", icon=":material/download:"):
        out = library.cohorts_folder() / name
        space.jobs["download"] = library.reserve(process_jobs.start("Starting", partial(get_cohort, name), out), out)
        st.rerun()


def _kept_cohorts() -> None:
    found = cohorts()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = kept(st.selectbox, "Cohort", _SHOWN, next(iter(found)), options=list(found), width=300)
        folder = found[name]
        if st.button("Study it", type="primary", icon=":material/groups:"):
            go_to("cohort", cohort_scored=name)
        may_train = st.container(width="content")
        manage("cohort", folder, found, partial(_follow_rename, name))
    with refusals(CONTROLS):
        if may_train.button(
            "Train on it", icon=":material/model_training:", disabled=not description_of(folder).has_outcomes
        ):
            offer_for_training(name)
            go_to("train")
        prefix = f"data.{name}"
        with st.container(border=True):
            is_open = kept(st.toggle, "How it is read", f"{prefix}.open", False)
            table = cohort_table(folder, "patients")
            reading = change_reading(folder, table, prefix) if is_open and table else None
            keep = st.container()
        checked = check_up(folder, CONTROLS if is_open else reading_wording(folder, {}), reading)
        if reading is not None:
            with keep:
                _keep_reading(folder, checked, prefix)


def _keep_reading(folder: Path, checked: CheckUp | None, prefix: str) -> None:
    hint = "Every page and command then reads the cohort this way."
    if st.button("Keep this reading", type="primary", disabled=checked is None, help=hint) and checked:
        try:
            write_description(folder, checked.description)
        except OSError as error:
            raise FlowSurvError(
                f"The folder {folder.name} cannot be written to ({error.strerror}). Bring its files in as a new cohort."
            ) from error
        forget_choices(f"{prefix}.")
        st.rerun()


def _follow_rename(old: str, new: str | None) -> None:
    choices = workspace().choices
    choices.update({name: new for name in _CHOSEN if new and choices.get(name) == old})
    forget_choices(f"data.{old}.", f"reading.{old}.")
