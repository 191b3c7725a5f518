"""The Train page: get a cohort, check it, and train on it in the background."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import streamlit as st

from flowsurv.cohorts.cohort import Cohort, load_cohort
from flowsurv.cohorts.columns import MONTHS, parse_roles
from flowsurv.cohorts.public.build import get_cohort
from flowsurv.cohorts.public.tcga_sources import STUDIES, TERMS
from flowsurv.dashboard import library, process_jobs
from flowsurv.dashboard.session import card_of, cohort_stamp, cohorts, kept, models, use_model, workspace
from flowsurv.dashboard.widgets import RNA_UNITS, cohort_upload, plain, refusals, show_job, show_part
from flowsurv.dashboard.workspace import UPLOADED
from flowsurv.training.train import train


@dataclass(frozen=True)
class _CheckUp:
    """What the page keeps of a cohort, which is not its genes or its bags."""

    figures: list[tuple[str, int, str]]
    summary: str
    notes: list[str]

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        patients, deaths = cohort.patients, int(cohort.patients["event"].sum())
        figures = [
            ("Patients", len(patients), "simulated" if cohort.description.simulated else ""),
            ("Deaths", deaths, f"{len(patients) - deaths} censored"),
            ("With a slide", len(cohort.bags), cohort.recipe.encoder if cohort.recipe else ""),
            ("With genes", len(cohort.genes), f"{cohort.genes.shape[1]:,} features"),
        ]
        return cls(figures, cohort.summary(), [*cohort.description.notes, *map(str, cohort.notes)])


def show() -> None:
    st.header("Train a model", anchor=False)
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.subheader("1. Choose a cohort", anchor=False)
        name, reading = _choose_cohort()
        _download()
    with right:
        st.subheader("2. Check it", anchor=False)
        cohort = None
        with st.container(), refusals():
            cohort = _check_up(cohorts()[name], reading) if name else None
            if cohort is None:
                st.caption("Its patients, deaths and inputs show here.")
        st.subheader("3. Train", anchor=False)
        _train(name, cohort, reading)


def _choose_cohort() -> tuple[str | None, dict[str, Any]]:
    """Its name, and what `load_cohort` needs to be told of it."""
    found, fetched = cohorts(), workspace().jobs.get("download")
    default = UPLOADED if UPLOADED in found else fetched.result.name if fetched and fetched.result else None
    hint = "Choose a cohort" if found else "None yet: download or upload one"
    name = kept(st.selectbox, "Cohort", "cohort.trained", default, options=list(found), index=None, placeholder=hint)
    cohort_upload()
    if name is None:
        return None, {}
    with st.expander("Where the files do not say"):
        automatic = {"index": None, "placeholder": "Automatic"}
        reading = {
            "encoder": kept(st.text_input, "Encoder", f"cohort.{name}.encoder", "", placeholder="What made the bags"),
            "time_unit": kept(st.selectbox, "Time unit", f"cohort.{name}.time", options=list(MONTHS), **automatic),
            "unit": kept(st.selectbox, "RNA unit", f"cohort.{name}.unit", options=RNA_UNITS, **automatic),
            "columns": kept(st.text_input, "Columns", f"cohort.{name}.columns", "", placeholder="time=OS, event=dead"),
        }
    return name, {option: value.strip() for option, value in reading.items() if value and value.strip()}


def _arguments(reading: dict[str, Any]) -> dict[str, Any]:
    roles = [role.strip() for role in reading.get("columns", "").split(",") if role.strip()]
    return reading | {"columns": parse_roles(roles)}


def _download() -> None:
    """Colorectal tiles have no pinned download, so that cohort is built on the command line."""
    titles = {name: study.title for name, study in STUDIES.items() if study.hipt_bags}
    titles["simulated"] = "Simulated cohort"
    offered = [name for name in titles if not (library.cohorts_folder() / name).exists()]
    jobs = workspace().jobs
    with st.container(border=True):
        if show_job(jobs.get("download")):
            return
        if not offered:
            st.caption("Every public cohort is downloaded.")
            return
        name = st.selectbox("Or get a public cohort", offered, format_func=titles.__getitem__)
        made = name == "simulated"
        st.caption("Made on this machine, in some minutes." if made else f"Downloaded from GitHub. {TERMS}")
        if st.button("Generate" if made else "Download", icon=":material/download:"):
            workspace().choices.pop("cohort.trained", None)
            jobs["download"] = process_jobs.start(
                "Starting", partial(get_cohort, name), library.cohorts_folder() / name
            )
            st.rerun()


def _check_up(folder: Path, reading: dict[str, Any]) -> _CheckUp:
    def load() -> _CheckUp:
        return _CheckUp.of(load_cohort(folder, **_arguments(reading)))

    with st.spinner("Reading the cohort"):
        key = (cohort_stamp(folder), tuple(reading.items()))
        cohort = workspace().remembered("check-up", key, load)
    show_part("figures", cohort.figures)
    st.markdown("  \n".join(map(plain, cohort.summary.splitlines())))
    show_part("notes", cohort.notes)
    return cohort


def _train(source: str | None, cohort: _CheckUp | None, reading: dict[str, Any]) -> None:
    space = workspace()
    job = space.jobs.get("train")
    if show_job(job):
        st.caption("This goes on if you leave the page or reload it.")
        return
    if job and job.result and job.result in models().values():
        name = next(name for name, folder in models().items() if folder == job.result)
        with st.container(border=True):
            st.success(f"{plain(name)} is trained, and is in the list of models.", icon=":material/check:")
            show_part("scores", card_of(job.result), True)
            st.button("Use this model", on_click=use_model, args=(name,), disabled=st.session_state["model"] == name)
    stem = re.sub(r"[\W_]+", "-", source or "model").strip("-").lower()[:50]
    free = next(f"{stem}-{number}" for number in range(1, len(models()) + 2) if f"{stem}-{number}" not in models())
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name of the new model", free)
        seed = st.number_input("Seed", 0, 2**32 - 1, 0, width=130)
        start = st.button("Train", type="primary", disabled=cohort is None, icon=":material/play_arrow:")
    st.caption(
        "One model is trained for each fold and scored on the patients that it never saw. "
        + ("A model of an uploaded cohort is listed for this browser only." if source == UPLOADED else "")
    )
    if start and source and cohort:
        with refusals():
            out = library.new_model(name.strip(), space.name, private=source == UPLOADED)
            call = partial(train, cohorts()[source], seed=seed, **_arguments(reading))
            space.jobs["train"] = process_jobs.start("Training", call, out)
            st.rerun()
