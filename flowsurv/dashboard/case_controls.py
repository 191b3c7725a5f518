"""The row above a case: the switches, what to leave out, and the exports."""

from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st

from flowsurv.dashboard.case_region import as_geojson
from flowsurv.dashboard.open_case import OpenCase
from flowsurv.dashboard.session import kept
from flowsurv.dashboard.widgets import csv, download, plain
from flowsurv.dashboard.wording import NO_CONTROLS
from flowsurv.input_sets import members_of, set_name
from flowsurv.model.layout import Layout
from flowsurv.prediction.case import Case
from flowsurv.prediction.leave_out import LeftOut
from flowsurv.reporting import exports
from flowsurv.reporting.case_report import report
from flowsurv.reporting.case_results import CaseResults
from flowsurv.reporting.figures.layers import encoded

_TILES, _GROUPS, _PANEL = "mix.tiles", "mix.groups", "mix.leaving out"


def switches(opened: OpenCase, layout: Layout, case: Case | None) -> str:
    """The set of inputs that are switched on. One that the case lacks has a switch that cannot be moved."""
    on = []
    for name in layout.modalities:
        if not case or name not in members_of(case.inputs):
            st.toggle(name.capitalize(), False, f"lacks-{name}", disabled=True)
        elif kept(st.toggle, name.capitalize(), f"mix.use.{name}", True, opened):
            on.append(name)
    return set_name(on)


def remaining(results: CaseResults, on: str) -> str:
    """Of the inputs that are switched on, those that were not left out whole."""
    return set_name(set(members_of(on)) & set(members_of(results.case.inputs)))


def _measured_groups(case: Case, layout: Layout) -> list[str]:
    known = np.isfinite(case.genes.values) if case.genes else np.zeros(len(layout.genes), bool)
    return [name for name, columns in layout.groups.items() if known[columns].any()]


def left_out_of(opened: OpenCase, case: Case, layout: Layout) -> LeftOut:
    groups = [name for name in _measured_groups(case, layout) if name in opened.choices.get(_GROUPS, ())]
    return LeftOut(opened.choices.get(_TILES, 0) / 100, tuple(groups))


def leave_out_button(opened: OpenCase, case: Case | None) -> None:
    choices = opened.choices
    active = bool(choices.get(_TILES) or choices.get(_GROUPS))
    st.button(
        "Leaving out" if active else "Leave out",
        "leave-out",
        type="primary" if active else "secondary",
        icon=":material/expand_less:" if choices.get(_PANEL) else ":material/expand_more:",
        disabled=not (case and (case.slide or case.genes)),
        width=140,
        on_click=lambda: choices.update({_PANEL: not choices.get(_PANEL)}),
    )


def leave_out_panel(opened: OpenCase, case: Case, layout: Layout) -> None:
    """It stands above the figures that it changes, and not over them."""
    if not opened.choices.get(_PANEL):
        return
    with st.container(border=True, key="leaving-out"):
        if case.slide:
            slider = partial(st.slider, min_value=0, max_value=95, step=5, format="%d%%")
            kept(slider, "Share of tiles to leave out", _TILES, 0, opened)
        if groups := _measured_groups(case, layout):
            opened.choices[_GROUPS] = [name for name in opened.choices.get(_GROUPS, ()) if name in groups]
            pills = partial(st.pills, options=groups, selection_mode="multi", format_func=plain)
            kept(pills, "Gene groups to leave out", _GROUPS, [], opened)


def show_exports(opened: OpenCase, results: CaseResults | None, on: str) -> None:
    """The case holds their addresses, so none of them answers once its result has been replaced."""
    holder: dict[str, object] = opened.remembered("exports", results, dict)
    inputs = remaining(results, on) if results else ""
    with st.popover("Export", disabled=not inputs, type="primary"):
        for label, (name, make) in _files(results, inputs).items() if results and inputs else ():
            download(label, name, make, holder=holder)


def _files(results: CaseResults, inputs: str) -> dict[str, tuple[str, Callable[[], str | bytes]]]:
    """By label, each file's name and what makes it."""
    case, predictions = results.case, list(results.predictions.values())
    explained = partial(results.explanation, inputs)
    files: dict[str, tuple[str, Callable[[], str | bytes]]] = {
        "Report (HTML, to print)": ("report.html", partial(report, results, inputs, NO_CONTROLS)),
        "Predictions (JSON)": ("predictions.json", lambda: exports.as_json(predictions, NO_CONTROLS, explained())),
        "Curves (CSV)": ("curves.csv", lambda: exports.curves_table(predictions, NO_CONTROLS).to_csv(index=False)),
    }
    if "genes" in inputs:
        files["Gene contributions (CSV)"] = ("genes.csv", lambda: csv(results.contributions(inputs)))
    if (slide := case.slide) and "slide" in inputs:
        if results.model.card.shown_programmes:
            files["Gene programmes (CSV)"] = ("programmes.csv", lambda: exports.programmes_csv(explained()))
        every_tile = not results.left_out.tiles

        def geojson(bag: int) -> str:
            return exports.tiles_geojson(results.drawn or slide, results.drawing(inputs), bag, NO_CONTROLS)

        def heatmap(bag: int) -> bytes:
            image = exports.heatmap_image(results.drawn or slide, results.drawing(inputs), bag, NO_CONTROLS)
            return encoded(image, "png")

        if every_tile:
            files["Tile scores (CSV)"] = ("tiles.csv", lambda: exports.tiles_csv(slide, explained()))
        for index, (bag, record) in enumerate(zip(slide.bags, slide.records, strict=True)):
            number, which = index + 1, f", slide {index + 1}" * (len(slide.bags) > 1)
            if every_tile and bag.geometry:
                files[f"Tiles for QuPath{which} (GeoJSON)"] = (f"tiles-{number}.geojson", partial(geojson, index))
                files[f"Heatmap{which} (PNG)"] = (f"heatmap-{number}.png", partial(heatmap, index))
            if region := record.region:
                files[f"Tumour region{which} (GeoJSON)"] = (f"region-{number}.geojson", partial(as_geojson, region))
    return {label: (f"{case.case_id[:80]}-{name}", make) for label, (name, make) in files.items()}
