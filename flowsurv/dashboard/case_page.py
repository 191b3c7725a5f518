"""The Case page: one patient's curves, slide and genes, with each input on a switch."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from flowsurv import exports
from flowsurv.api import Model
from flowsurv.dashboard.case_board import show_board
from flowsurv.dashboard.case_inputs import Given, gather
from flowsurv.dashboard.case_reading import Reading, read_sample, read_slide
from flowsurv.dashboard.session import current_model, page_file, use_model, workspace
from flowsurv.dashboard.widgets import (
    csv,
    download,
    plain,
    refusals,
    show_part,
    show_progress,
    show_refusal,
)
from flowsurv.dropout import Dropout
from flowsurv.errors import FlowSurvError
from flowsurv.input_sets import members_of, set_name
from flowsurv.intake.case import Case, make_case
from flowsurv.report import report
from flowsurv.review import Review


def show() -> None:
    model = current_model()
    given, gene_options = gather(model)
    if not given:
        _welcome(model)
        return
    status, case, reading = st.container(), None, None
    try:
        with status:
            reading = read_slide(model, given) if given.slides else None
            _show_reading(reading)
            genes = read_sample(model, given, gene_options) if given.genes else None
        slide = reading.slide if reading else None
        if slide or genes or given.facts:
            key = (model, slide, genes, tuple(given.facts.items()), given.patient)
            make = partial(make_case, model.checkpoint, slide, genes, given.facts, given.patient)
            case = workspace().remembered("case", key, make)
    except FlowSurvError as error:
        with status:
            show_refusal(error)
    with st.container(key="case"):
        _show_case(model, given, case, bool(reading and reading.running))


def _welcome(model: Model) -> None:
    st.header(plain(model.card.cohort.title), anchor=False)
    wanted = {"slide": "a slide", "genes": "a gene profile", "clinical": "clinical facts"}
    names = ", ".join(wanted[name] for name in model.card.layout.modalities)
    st.info(f"Give what you have in the sidebar: {names}. Any one is enough.", icon=":material/arrow_back:")
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        st.button("Open the simulated example", on_click=use_model, args=("simulated",), icon=":material/science:")
        st.page_link(page_file("cohort"), label="See this model's held-out patients", icon=":material/groups:")
        st.page_link(page_file("train"), label="Download a cohort to open its patients", icon=":material/download:")
    with st.container(border=True):
        show_part("model", model.card)


def _show_reading(reading: Reading | None) -> None:
    if reading and reading.running:
        show_progress(reading.job, reading.partial)
    elif reading and reading.slide is None:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning("Encoding was cancelled, so the slide is not used.", icon=":material/cancel:")
            st.button("Encode the slide", on_click=workspace().readings.clear)


@st.fragment
def _show_case(model: Model, given: Given, case: Case | None, provisional: bool) -> None:
    """A switch reruns only this, to point the exports at what the board already shows."""
    review, inputs = None, ""
    if case:
        with st.container(horizontal=True, vertical_alignment="center"):
            review, inputs = _controls(model, case, provisional)
    with refusals():
        show_board(given, review, inputs, provisional, model.card.recipe)


def _controls(model: Model, case: Case, provisional: bool) -> tuple[Review, str]:
    layout, has = model.card.layout, members_of(case.inputs)
    st.header(plain(case.case_id), anchor=False)
    on = [name for name in layout.modalities if _switch(name, name in has)]
    tiles, groups = 0, []
    with st.popover("Leave out", disabled=has == ["clinical"]):
        if case.slide:
            tiles = st.slider("Share of tiles to leave out", 0, 95, 0, 5, "%d%%")
        if case.genes:
            groups = st.pills("Gene groups to leave out", layout.groups, selection_mode="multi", format_func=plain)
    dropout = Dropout(tiles / 100, tuple(groups))
    review = workspace().remembered("review", (case, dropout), lambda: Review(model.checkpoint, case, dropout))
    inputs = set_name(set(on) & set(members_of(review.case.inputs)))
    with st.popover("Export", disabled=provisional or not inputs, type="primary"):
        if inputs and not provisional:
            _downloads(review, inputs)
    return review, inputs


def _switch(name: str, present: bool) -> bool:
    return st.toggle(name.capitalize(), present, f"use-{name}-{present}", disabled=not present)


def _downloads(review: Review, inputs: str) -> None:
    case, predictions = review.case, list(review.predictions.values())
    files: dict[str, tuple[str, Callable[[], str | bytes]]] = {
        "Report (HTML, to print)": ("report.html", partial(report, review, inputs)),
        "Predictions (JSON)": ("predictions.json", partial(exports.as_json, predictions)),
        "Curves (CSV)": ("curves.csv", lambda: exports.curves_table(predictions).to_csv(index=False)),
    }
    if "genes" in inputs:
        files["Gene contributions (CSV)"] = ("genes.csv", lambda: csv(review.contributions(inputs)))
    for label, (name, make) in files.items():
        download(label, f"{case.case_id[:80]}-{name}", make)
