"""The Case page's sidebar: what the user gives for one patient."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from flowsurv.api import Model
from flowsurv.checkpoint.card import Card
from flowsurv.cohorts.folder import cohort_table, description_of
from flowsurv.cohorts.samples import owner_of
from flowsurv.dashboard import library
from flowsurv.dashboard.session import cohort_of, cohorts, kept, patients_of, workspace
from flowsurv.dashboard.widgets import RNA_UNITS, plain, upload_box
from flowsurv.errors import FlowSurvError
from flowsurv.genes.names import split_feature
from flowsurv.identifiers import Roster
from flowsurv.prediction.rna_input import BATCH, MIXED
from flowsurv.reporting.figures.style import fact_words
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import is_bag
from flowsurv.slides.slide import GIVEN_MPP
from flowsurv.slides.sources import find_slides

_LEVELS = {"sex": ("female", "male"), "stage": ("I", "II", "III", "IV"), "grade": ("1", "2", "3", "4")}
_OTHER_KINDS = {"mut": ("mutations", "Mutations", "MAF or gene list"), "cnv": ("copies", "Copy number", "By gene")}
_automatic = partial(st.selectbox, index=None, placeholder="Automatic")


@dataclass
class Given:
    """Files and facts, none of them read yet."""

    slides: list[Path] = field(default_factory=list)
    genes: dict[str, Any] = field(default_factory=dict)
    """The arguments of `read_genes`; empty without a gene file."""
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
                given.slides = given.slides or _picked_slide() or _uploaded_slides()
            if card.layout.genes:
                upload_box("genes", "Gene profile", "Table, RNA file or MAF", several=True)
        if card.layout.genes and not given.patient:
            with gene_options:
                given.genes = _gene_files(card)
        with facts:
            given.facts = _facts(card.layout.clinical)
        if given or set(space.uploads) - {"cohort"}:
            st.button("Clear case", "clear", icon=":material/delete:", on_click=space.clear_case, width="stretch")
        if not given and st.session_state["model"] == "simulated":
            given = Given([EXAMPLE / "simulated.h5", EXAMPLE / "simulated.tiff"], {"path": EXAMPLE / "simulated.csv"})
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
        name = kept(st.selectbox, "Cohort", "cohort", own, options=found, index=None, on_change=space.leave_patient)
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
        if name != own:
            st.caption("The model was trained on another cohort. Check that it is of the same cancer.")
    if patient is None:
        return Given()
    facts = description_of(folder)
    if facts.simulated != card.cohort.simulated:
        raise FlowSurvError("Simulated patients and real ones need different models. Change the model, or the cohort.")
    roster = Roster(patients)
    files = [*sorted(folder.glob("bags/[!.]*")), *sorted(folder.glob("slides/[!.]*"))] if card.recipe else []
    slides = [path for path in files if owner_of(path.stem, path.name, roster, []) == patient]
    table = cohort_table(folder, "genes") if card.layout.genes else None
    genes = {"path": table, "unit": facts.rna_unit} if table else {}
    return Given(slides, genes, patient=patient, encoder=card.recipe.encoder if card.recipe and name == own else None)


def _picked_slide() -> list[Path]:
    space, found = workspace(), _slide_folder()

    def pick() -> None:
        name = space.choices["slide.picked"]
        space.leave_patient()
        space.empty("slide")
        space.choices["slide.picked"] = name

    if not found:
        return []
    look = {"placeholder": "Or pick a slide", "label_visibility": "collapsed"}
    name = kept(st.selectbox, "Or pick a slide", "slide.picked", options=found, index=None, on_change=pick, **look)
    if name is None:
        return []
    picked = found[name]
    pictures = [path for path in found.values() if not is_bag(path) and path.with_suffix("") == picked.with_suffix("")]
    return [picked, *pictures[:1]] if picked.suffix.lower() == ".h5" else [picked]


def _uploaded_slides() -> list[Path]:
    """Files that were chosen together may be the parts of one slide, such as DICOM files or tiles."""
    space = workspace()
    files = space.files("slide")
    if sum(not is_bag(path) for path in files) < 2:
        return files
    found = space.remembered("slide files", tuple(files), lambda: find_slides(space.uploads["slide"]))
    return [*filter(is_bag, files), *found] if found else files


def choose_reference(card: Card, name: str) -> str | None:
    hint = "The tumours that raw RNA is compared with. “batch” means the file's own samples."
    return kept(_automatic, "Reference", name, options=[*card.rna.references, BATCH], help=hint)


def _gene_files(card: Card) -> dict[str, Any]:
    space, scale, kinds = workspace(), card.rna, {split_feature(name)[1] for name in card.layout.genes}
    options: dict[str, Any] = {}
    if "rnaseq" in kinds and space.files("genes"):
        options["reference"] = choose_reference(card, "genes.reference")
    with st.expander("Gene options"):
        for kind, (slot, label, hint) in _OTHER_KINDS.items():
            if kind in kinds:
                upload_box(slot, label, hint)
        if options:
            options["unit"] = kept(_automatic, "RNA unit", "genes.unit", options=RNA_UNITS)
            upload_box("reference", "Your own reference", "Tumours measured alike")
            options["reference"] = next(iter(space.files("reference")), options["reference"])
            if scale.types:
                options["cancer_type"] = kept(_automatic, "Cancer type", "genes.type", options=[*scale.types, MIXED])
        elif not kinds & set(_OTHER_KINDS):
            st.caption("The unit and the reference can be set here once there is a gene file.")
    slots = {"path": "genes", "mutations": "mutations", "copy_number": "copies"}
    files = {name: tuple(space.files(slot)) for name, slot in slots.items() if slot in space.uploads}
    return files | options if files else {}


@st.cache_resource(show_spinner=False, ttl=30, refresh_mode="background")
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
    bags = [is_bag(path) for path in given.slides]
    known = given.patient or given.slides[0].parent == EXAMPLE
    if any(bags) and not given.encoder and given.slides[0].parent != EXAMPLE:
        named = kept(st.checkbox, f"Encoder: this bag was made with {plain(encoder)}", "slide.encoder", False)
        given.encoder = encoder if named else None
    if not all(bags) and not known:
        bounds = {"min_value": GIVEN_MPP[0], "max_value": GIVEN_MPP[1], "step": 0.05, "format": "%.3f", "value": None}
        given.mpp = kept(st.number_input, "Microns per pixel", "slide.mpp", placeholder="From the file", **bounds)
    if not all(bags):
        upload_box("region", "Tumour region", "Drawn, or GeoJSON")
        given.region = next(iter(workspace().files("region")), None)
