"""The Case page's sidebar: what the user gives for one patient."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from flowsurv.api import Model
from flowsurv.checkpoint.card import Card
from flowsurv.cohorts.covariates import Covariates
from flowsurv.dashboard import library, rna_choices
from flowsurv.dashboard.case_given import Given, as_slides
from flowsurv.dashboard.case_patient import choose_patient, given_by
from flowsurv.dashboard.case_region import Outlines
from flowsurv.dashboard.open_case import OpenCase
from flowsurv.dashboard.session import kept, workspace
from flowsurv.dashboard.widgets import RNA_UNITS, plain, upload_box
from flowsurv.errors import FlowSurvError
from flowsurv.genes.names import RNA, split_feature
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import is_bag
from flowsurv.slides.region import classes_in
from flowsurv.slides.sources import find_slides

_OTHER_KINDS = {
    "mut": ("mutations", "mutations", "Mutations", "MAF or gene list"),
    "cnv": ("copies", "copy_number", "Copy number", "By gene"),
}
"""For each kind of gene feature: its slot, its argument of `read_genes`, its label and its hint."""
_automatic = partial(st.selectbox, index=None, placeholder="Automatic")


def gather(case: OpenCase, model: Model) -> tuple[Given, DeltaGenerator]:
    """Only what the model uses is asked for. Also returns the place for the choice of a gene sample."""
    card = model.card
    with st.sidebar:
        patient, slides, genes, sample, covariates, slide_options = (st.container() for _ in range(6))
        with patient:
            choose_patient(case, model)
        if case.has_inputs or case.uploads:
            clear = partial(clear_case, case)
            st.button("Clear case", "clear", icon=":material/delete:", on_click=clear, width="stretch")
        given = given_by(case.patient, model) if case.patient else Given()
        if not case.has_inputs and st.session_state["model"] == "simulated":
            given.slides = as_slides([EXAMPLE / "simulated.h5", EXAMPLE / "simulated.tiff"])
            given.genes = {"path": EXAMPLE / "simulated.csv"}
        if card.recipe:
            with slides:
                _slides(case, given)
            with slide_options:
                _slide_options(case, given, card.recipe.encoder)
        if card.layout.genes:
            with genes:
                _genes(case, given, card)
        with covariates:
            _covariates(case, given, model.checkpoint.covariates)
    return given, sample


def clear_case(case: OpenCase) -> None:
    """Unless another tab has opened another case meanwhile."""
    if workspace().case is case:
        workspace().clear_case()


def _slides(case: OpenCase, given: Given) -> None:
    upload_box("slide", "Slide", "H&E scan, zip or bag", several=True)
    given.controls["slide"] = "Slide"
    picked = _picked_slide(case)
    given.slides = given.slides or as_slides(picked or _uploaded_slides(case))
    if len(names := [slide.name for slide in given.slides]) > 1:
        look = {"options": range(len(names)), "format_func": lambda at: f"{at + 1} of {len(names)}: {names[at]}"}
        given.shown = kept(st.selectbox, "Slide to show", "slide.shown", 0, case, **look)


@st.cache_resource(show_spinner=False, ttl=30, refresh_mode="background")
def _slide_folder() -> dict[str, Path]:
    return library.slides()


def _picked_slide(case: OpenCase) -> list[Path]:
    if not (found := _slide_folder()):
        return []
    choices = case.choices
    look = {"placeholder": "Or pick a slide", "label_visibility": "collapsed", "options": found, "index": None}

    def pick() -> None:
        case.pick_slide(choices.pop("slide.picked"))

    if (name := kept(st.selectbox, "Or pick a slide", "slide.picked", None, case, on_change=pick, **look)) is None:
        return []
    picked = found[name]
    pictures = [path for path in found.values() if not is_bag(path) and path.with_suffix("") == picked.with_suffix("")]
    return [picked, *pictures[:1]] if picked.suffix.lower() == ".h5" else [picked]


def _uploaded_slides(case: OpenCase) -> list[Path]:
    """Files that were chosen together may be the parts of one slide, such as DICOM files or tiles."""
    files = case.files("slide")
    if sum(not is_bag(path) for path in files) < 2:
        return files
    found = case.remembered("slide files", tuple(files), lambda: find_slides(case.uploads["slide"]))
    return [*filter(is_bag, files), *found] if found else files


def _slide_options(case: OpenCase, given: Given, encoder: str) -> None:
    if not given.slides:
        return
    if case.choices.get("slide.encoder"):
        given.encoder = encoder
    if any(slide.picture for slide in given.slides) and case.has_inputs:
        given.controls["mpp"] = label = "Microns per pixel"
        look = {"step": 0.05, "format": "%g", "value": None, "placeholder": "From the file"}
        given.mpp = kept(st.number_input, label, "slide.mpp", None, case, **look)
    if (slide := given.slides[given.shown]).picture:
        slot, several = f"region{given.shown}", len(given.slides) > 1
        given.controls["region"] = "Tumour region"
        upload_box(slot, "Tumour region", f"GeoJSON for {slide.name}" if several else "GeoJSON, or draw it")
        with suppress(FlowSurvError):  # Reading the slide gives the same refusal.
            if files := case.files(slot):
                given.controls["region_classes"] = label = "Classes to use"
                classes = case.remembered("classes", files[0], partial(classes_in, files[0]))
                kept(partial(st.multiselect, options=classes), label, f"{slot}.classes", [], case, placeholder="Tumour")
    given.regions = [Outlines.of(case, index) for index in range(len(given.slides))]


def _genes(case: OpenCase, given: Given, card: Card) -> None:
    kinds, genes = {split_feature(name)[1] for name in card.layout.genes}, given.genes
    upload_box("genes", "Gene profile", "Table, RNA file or MAF", several=True)
    given.controls["genes"] = "Gene profile"
    if files := case.files("genes"):
        genes["path"] = tuple(files)
    if has_rna := RNA in kinds and "path" in genes and case.has_inputs:
        genes |= (scale := rna_choices.choose_scale(card, "genes", genes, case))
        given.controls |= {name: rna_choices.LABELS[name] for name in scale} | {"unit": "RNA unit"}
    others = [box for kind, box in _OTHER_KINDS.items() if kind in kinds]
    if not (others or has_rna):
        return
    # No file that goes into the result may be out of sight.
    with st.expander("Gene options", expanded=bool(case.uploads.keys() & {"mutations", "copies", "reference"})):
        for slot, argument, label, hint in others:
            upload_box(slot, label, hint)
            given.controls[argument] = label
            if files := case.files(slot):
                genes[argument] = tuple(files)
        if has_rna:
            genes["unit"] = kept(_automatic, "RNA unit", "genes.unit", None, case, options=RNA_UNITS) or genes.get(
                "unit"
            )
            upload_box("reference", "Your own reference", "Tumours measured alike")
            genes["reference"] = next(iter(case.files("reference")), genes["reference"])


def _covariates(case: OpenCase, given: Given, schema: Covariates) -> None:
    """A field for each of the model's covariates. A cohort's patient comes with theirs filled in."""
    known, given.covariates = given.covariates, {}
    columns = st.columns(2, gap="xsmall") if len(schema) else []
    for index, one in enumerate(schema):
        name, first = f"patient.{one.kind}.{one.name}", known.get(one.name)
        widget: Callable[..., Any]
        look: dict[str, Any]
        if one.kind == "number":
            # It has no bounds, since a field that holds back a value leaves the last result standing.
            widget, look = st.number_input, {"value": None, "step": 1.0, "format": "%g"}
            first = None if first is None else float(str(first))
        else:
            # A level that the model never saw stays in the list, so that it is refused by name and not dropped.
            levels = dict.fromkeys(filter(None, [*one.levels, first, case.choices.get(name)]))
            widget, look = st.selectbox, {"options": levels, "index": None}
        with columns[index % 2]:
            value = kept(widget, plain(one.label), name, first, case, placeholder="Unknown", **look)
        given.controls[f"clinical.{one.name}"] = one.label
        if value is not None:
            given.covariates[one.name] = f"{value:.10g}" if isinstance(value, float) else value
