"""The Case page: one patient's curves, slide and genes, with each input on a switch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from flowsurv.api import Model
from flowsurv.dashboard.case_board import show_board
from flowsurv.dashboard.case_inputs import Given, gather
from flowsurv.dashboard.case_reading import Reading, read_sample, read_slide, weights_notice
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
from flowsurv.errors import FlowSurvError
from flowsurv.input_sets import members_of, set_name
from flowsurv.prediction.case import Case, make_case
from flowsurv.prediction.leave_out import Dropout
from flowsurv.reporting import exports
from flowsurv.reporting.case_report import report
from flowsurv.reporting.case_results import Review
from flowsurv.reporting.figures.layers import encoded


def show() -> None:
    model = current_model()
    given, gene_options = gather(model)
    if not given:
        _welcome(model)
        return
    status, case = st.container(), None
    with status:
        reading = _slide_reading(model, given)
    with status, refusals():
        genes = read_sample(model, given, gene_options) if given.genes else None
        slide = reading.slide if reading else None
        if slide or genes or given.facts:
            key = (model, slide, genes, tuple(given.facts.items()), given.patient)
            make = partial(make_case, model.checkpoint, slide, genes, given.facts, given.patient)
            case = workspace().remembered("case", key, make)
    with st.container(key="case"):
        _show_case(model, given, case, bool(reading and reading.running))


def _slide_reading(model: Model, given: Given) -> Reading | None:
    """A slide that cannot be used is refused, and the other inputs still give a prediction."""
    try:
        if notice := weights_notice(model, given):
            _ask_for_weights(notice)
        elif given.slides:
            _show_reading(reading := read_slide(model, given))
            return reading
    except FlowSurvError as error:
        show_refusal(error)
        if any(job.error is error for job in workspace().readings.values()):
            st.button("Try again", on_click=workspace().forget_unfinished)
    return None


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


def _ask_for_weights(notice: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.warning(plain(f"The slide is not used yet. {notice}"), icon=":material/download:")
        st.button("Accept and download", type="primary", on_click=lambda: workspace().choices.update(weights=True))


def _show_reading(reading: Reading) -> None:
    if reading.running:
        show_progress(reading.job, reading.partial)
    elif reading.slide is None:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning("Encoding was cancelled, so the slide is not used.", icon=":material/cancel:")
            st.button("Encode the slide", on_click=workspace().forget_unfinished)


@st.fragment
def _show_case(model: Model, given: Given, case: Case | None, provisional: bool) -> None:
    """A switch reruns only this, to point the exports at what the board already shows."""
    review, inputs = None, ""
    if case:
        with st.container(horizontal=True, vertical_alignment="center"):
            review, inputs = _controls(model, case, given.region, provisional)
    with refusals():
        show_board(given, review, inputs, provisional, model.card.recipe)


def _controls(model: Model, case: Case, region: Path | None, provisional: bool) -> tuple[Review, str]:
    layout, has = model.card.layout, members_of(case.inputs)
    st.header(plain(case.case_id), anchor=False)
    on = [name for name in layout.modalities if _switch(name, name in has)]
    tiles, groups = 0, []
    with st.popover("Leave out", disabled=has == ["clinical"]):
        if case.slide:
            tiles = st.slider("Share of tiles to leave out", 0, 95, 0, 5, "%d%%", f"tiles-{case.case_id}")
        if case.genes:
            groups = st.pills(
                "Gene groups to leave out",
                layout.groups,
                selection_mode="multi",
                key=f"groups-{case.case_id}",
                format_func=plain,
            )
    dropout = Dropout(tiles / 100, tuple(groups))
    review = workspace().remembered("review", (case, dropout), lambda: Review(model.checkpoint, case, dropout))
    inputs = set_name(set(on) & set(members_of(review.case.inputs)))
    with st.popover("Export", disabled=provisional or not inputs, type="primary"):
        if inputs and not provisional:
            _downloads(review, inputs, region, every_tile=not tiles)
    return review, inputs


def _switch(name: str, present: bool) -> bool:
    return st.toggle(name.capitalize(), present, f"use-{name}-{present}", disabled=not present)


def _downloads(review: Review, inputs: str, region: Path | None, every_tile: bool) -> None:
    case, predictions = review.case, list(review.predictions.values())
    files: dict[str, tuple[str, Callable[[], str | bytes]]] = {
        "Report (HTML, to print)": ("report.html", partial(report, review, inputs)),
        "Predictions (JSON)": ("predictions.json", partial(exports.as_json, predictions)),
        "Curves (CSV)": ("curves.csv", lambda: exports.curves_table(predictions).to_csv(index=False)),
    }
    if "genes" in inputs:
        files["Gene contributions (CSV)"] = ("genes.csv", lambda: csv(review.contributions(inputs)))
    if (slide := case.slide) and "slide" in inputs and every_tile:
        explained = partial(review.explanation, inputs)
        files["Tile scores (CSV)"] = ("tiles.csv", lambda: exports.tiles_csv(slide, explained()))

        def geojson(bag: int) -> str:
            return exports.tiles_geojson(slide, explained(), bag)

        def heatmap(bag: int) -> bytes:
            return encoded(exports.heatmap_image(slide, explained(), bag), "png")

        for index in (index for index, bag in enumerate(slide.bags) if bag.coords is not None):
            which = f", slide {index + 1}" * (len(slide.bags) > 1)
            files[f"Tiles for QuPath{which} (GeoJSON)"] = (f"tiles-{index + 1}.geojson", partial(geojson, index))
            files[f"Heatmap{which} (PNG)"] = (f"heatmap-{index + 1}.png", partial(heatmap, index))
    if region:
        files["Tumour region (GeoJSON)"] = ("region.geojson", region.read_bytes)
    for label, (name, make) in files.items():
        download(label, f"{case.case_id[:80]}-{name}", make)
