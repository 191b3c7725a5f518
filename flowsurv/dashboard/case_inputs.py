"""The Case page's sidebar: what the user gives for one patient."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from flowsurv import library
from flowsurv.api import Model
from flowsurv.dashboard.session import cohort_of, cohorts, kept, patients_of, workspace
from flowsurv.dashboard.widgets import upload_box
from flowsurv.errors import FlowSurvError
from flowsurv.figures.style import fact_words
from flowsurv.identifiers import Roster
from flowsurv.paths import EXAMPLE
from flowsurv.slides.bags import BAG_SUFFIXES
from flowsurv.slides.slide import GIVEN_MPP

_LEVELS = {"sex": ("female", "male"), "stage": ("I", "II", "III", "IV"), "grade": ("1", "2", "3", "4")}


@dataclass
class Given:
    """Files and facts, none of them read yet."""

    slides: list[Path] = field(default_factory=list)
    genes: list[Path] = field(default_factory=list)
    facts: dict[str, object] = field(default_factory=dict)
    patient: str | None = None
    """The id of a cohort's patient, whose genes are one row of the cohort's table."""
    mpp: float | None = None
    encoder: str | None = None
    region: Path | None = None

    def __bool__(self) -> bool:
        return bool(self.slides or self.genes or self.facts)


def gather(model: Model) -> tuple[Given, DeltaGenerator]:
    """Only what the model uses is asked for. Also returns the place for questions about the genes."""
    space, card = workspace(), model.card
    with st.sidebar:
        uploads, gene_options, facts, slide_options = (st.container() for _ in range(4))
        given = _cohort_patient(model)
        with uploads:
            if card.recipe:
                upload_box("slide", "Slide", "H&E scan, zip or bag", several=True)
                given.slides = given.slides or _picked_slide() or space.files("slide")
            if card.layout.genes:
                upload_box("genes", "Gene profile", "Table or RNA file")
                given.genes = given.genes or space.files("genes")
        with facts:
            given.facts = _facts(card.layout.clinical)
        if given or space.files("slide") or space.files("genes"):
            st.button("Clear case", icon=":material/delete:", on_click=space.clear_case, width="stretch")
        if not given and st.session_state["model"] == "simulated":
            given = Given([EXAMPLE / "simulated.h5", EXAMPLE / "simulated.tiff"], [EXAMPLE / "simulated.csv"])
        if given.slides and card.recipe:
            with slide_options:
                _slide_options(given, card.recipe.encoder)
    return given, gene_options


def open_patient(cohort: str, case_id: str | None) -> None:
    """Make a cohort's patient the case, with their clinical facts filled in."""
    space = workspace()
    space.clear_case()
    space.choices["cohort"] = cohort
    if case_id is not None:
        space.choices["patient"] = case_id
        for name, value in patients_of(cohorts()[cohort]).loc[case_id].filter(["age", *_LEVELS]).dropna().items():
            space.choices[f"fact.{name}"] = value if name == "age" else fact_words(str(name), value)


def _cohort_patient(model: Model) -> Given:
    space, found, card = workspace(), cohorts(), model.card
    if not found:
        return Given()
    with st.expander("A cohort's patient", expanded=bool(space.choices.get("patient"))):
        own = cohort_of(model)
        name = kept(st.selectbox, "Cohort", "cohort", own, options=found, index=None, on_change=_leave_patient)
        if name is None:
            return Given()
        folder = found[name]
        patients = patients_of(folder).index
        patient = kept(
            st.selectbox,
            "Patient",
            "patient",
            options=patients.tolist(),
            index=None,
            help="Takes the place of the present case.",
            on_change=lambda: open_patient(name, space.choices["patient"]),
        )
    if patient is None:
        return Given()
    if library.facts_of(folder).simulated != card.cohort.simulated:
        raise FlowSurvError("Simulated patients and real ones need different models. Change the model, or the cohort.")
    roster = Roster(patients)
    files = [*sorted(folder.glob("bags/[!.]*")), *sorted(folder.glob("slides/[!.]*"))] if card.recipe else []
    genes = list(folder.glob("genes.csv")) if card.layout.genes else []
    return Given([path for path in files if roster.find(path.stem) == patient], genes, patient=patient)


def _leave_patient() -> None:
    if workspace().choices.get("patient"):
        workspace().clear_case()


def _picked_slide() -> list[Path]:
    space, found = workspace(), _slide_folder()

    def pick() -> None:
        name = space.choices["slide.picked"]
        _leave_patient()
        space.empty("slide")
        space.choices["slide.picked"] = name

    if not found:
        return []
    look = {"placeholder": "Or pick a slide", "label_visibility": "collapsed"}
    name = kept(st.selectbox, "Or pick a slide", "slide.picked", options=found, index=None, on_change=pick, **look)
    return [found[name]] if name else []


@st.cache_resource(show_spinner=False, ttl=20)
def _slide_folder() -> dict[str, Path]:
    return library.slides()


def _facts(names: list[str]) -> dict[str, object]:
    given, columns = {}, st.columns(2, gap="xsmall") if names else []
    for index, name in enumerate(names):
        if name == "age":
            widget: partial[Any] = partial(
                st.number_input, min_value=0.0, max_value=120.0, value=None, step=1.0, format="%.0f"
            )
        else:
            widget = partial(st.selectbox, options=_LEVELS[name], index=None)
        with columns[index % 2]:
            given[name] = kept(widget, name.capitalize(), f"fact.{name}", placeholder="Unknown")
    return {name: value for name, value in given.items() if value is not None}


def _slide_options(given: Given, encoder: str) -> None:
    is_bag = [path.suffix.lower() in BAG_SUFFIXES for path in given.slides]
    if any(is_bag) and given.slides[0].parent != EXAMPLE:
        named = kept(st.checkbox, f"Encoder: this bag was made with {encoder}", "slide.encoder", False)
        given.encoder = encoder if named else None
    if not all(is_bag) and given.slides[0].parent != EXAMPLE:
        bounds = {"min_value": GIVEN_MPP[0], "max_value": GIVEN_MPP[1], "step": 0.05, "format": "%.3f", "value": None}
        given.mpp = kept(st.number_input, "Microns per pixel", "slide.mpp", placeholder="From the file", **bounds)
    if not all(is_bag):
        upload_box("region", "Tumour region", "Drawn, or GeoJSON")
        given.region = next(iter(workspace().files("region")), None)
