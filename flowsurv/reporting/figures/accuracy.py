"""Figures of how well a model does."""

import html
from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from flowsurv.cohorts.endpoints import Endpoint
from flowsurv.metrics.calibration import CURVE_MONTHS, YEARS, reached
from flowsurv.metrics.kaplan_meier import kaplan_meier
from flowsurv.reporting.figures.marks import axes, band, faint, line, points, whiskers, words
from flowsurv.reporting.figures.style import GREY, INK, INPUT_COLOURS, inputs_label, interval
from flowsurv.reporting.study_tables import survival_words

_SHARE = {"range": [0, 1.02], "tickformat": ".0%"}


def forest(
    labels: Sequence[str], values: np.ndarray, colours: Sequence[str], title: str, null: float, simulated: bool
) -> go.Figure:
    """Each row of `values` is an estimate and its interval. `null` is no effect; at 1, the axis is a ratio's."""
    ratio, count = null == 1, len(labels)
    scaled = np.log10(np.append(values, null)) if ratio else np.append(values, null)
    low, high = np.nanmin(scaled), np.nanmax(scaled)
    margin = 0.08 * max(high - low, 0.05)
    low, high = low - margin, high + margin
    x = {"title": title, "range": [low, high], "showgrid": False}
    if ratio:
        ticks = [tick for tick in 2.0 ** np.arange(-6, 9) if low <= np.log10(tick) <= high]
        x |= {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:.3g}" for tick in ticks]}
    rows = {"range": [count - 0.7, -1.3 if simulated else -0.8], "visible": False, "showgrid": False}
    figure = axes(x, rows, simulated, 80 + 44 * count).update_layout(dragmode=False, margin={"l": 10})
    for row, (label, (value, lower, upper), colour) in enumerate(zip(labels, values, colours, strict=True)):
        # The words stand above the line, so that a narrow screen keeps its whole width for the lines.
        words(figure, label, row - 0.14, "left")
        line(figure, [null, null], [row - 0.1, row + 0.3], "", color=GREY, width=1.5)
        if null or np.isfinite(value):  # A row with no difference is the one that the others are paired with.
            words(figure, interval(value, lower, upper, 2 if ratio else 3), row - 0.14, "right")
        if np.isfinite(value):
            bar = whiskers([value], [lower], [upper], colour)
            points(figure, [value], [row + 0.06], "", {"color": colour, "size": 10}, error_x=bar, hoverinfo="skip")
    return figure


def calibration(
    table: pd.DataFrame,
    month: float,
    inputs: str,
    simulated: bool,
    outcome: Endpoint,
    before: pd.DataFrame | None = None,
) -> go.Figure:
    """`table` is a `calibration_table`. For a recalibrated model, `before` is the one that it replaced."""
    x, y = ({"title": f"{word} {survival_words(outcome, month)}"} | _SHARE for word in ("Predicted", "Observed"))
    figure = axes(x, y, simulated, 430).update_annotations(y=0.02, yanchor="bottom")
    line(figure, [0, 1], [0, 1], "Perfect agreement", "", color=GREY, width=1, dash="dash")
    shown = [(inputs_label(inputs), table, INPUT_COLOURS[inputs])]
    if before is not None:
        shown = [("Before", before, GREY), ("After", table, INPUT_COLOURS[inputs])]
    for name, part, colour in shown:
        known = part.reindex(columns=["predicted", "observed", "lower", "upper"]).astype(float).dropna()
        bars = whiskers(known["observed"], known["lower"], known["upper"], colour)
        marker, hover = {"color": colour, "size": 10}, "%{x:.0%} predicted, %{y:.0%} observed<extra></extra>"
        points(figure, known["predicted"], known["observed"], name, marker, error_y=bars, hovertemplate=hover)
    return figure


def predicted_and_observed(rows: pd.DataFrame, inputs: str, simulated: bool, outcome: Endpoint) -> go.Figure:
    """The mean of the predicted curves over the Kaplan-Meier curve. Held-out rows hold only three of its points."""
    curve, colour = kaplan_meier(rows["time"].to_numpy(), rows["event"].to_numpy()), INPUT_COLOURS[inputs]
    end = max(1.0, min(float(rows["time"].max()), 63))
    x = {"title": "Months", "range": [0, end], "tickvals": np.arange(0, end, 12 if end > 24 else 3)}
    figure = axes(x, {"title": outcome.curve} | _SHARE, simulated, 430)
    band(figure, curve.times, (curve.lower, curve.upper), "Observed", faint(GREY, 0.2), "hv")
    line(figure, curve.times, curve.survival, "Observed", color=INK, width=2, shape="hv")
    name = f"Predicted: {inputs_label(inputs).lower()}"
    if months := reached(rows, CURVE_MONTHS):
        line(figure, list(months.values()), rows[list(months)].mean(), name, color=colour, width=3)
    else:
        months = reached(rows, YEARS)
        points(figure, list(months.values()), rows[list(months)].mean(), name, {"color": colour, "size": 11})
    return figure


def risk_changes(table: pd.DataFrame, full: str, reduced: str, groups: int, simulated: bool) -> go.Figure:
    """`table` is from `with_and_without`. The grid's squares are the risk groups."""
    scale = {"range": [-2, 108], "showgrid": False, "tickvals": [0, 25, 50, 75, 100]}
    x, y = ({"title": f"Risk percentile: {inputs_label(name).lower()}"} | scale for name in (full, reduced))
    figure = axes(x, y, simulated, 440)
    for cut in 100 * np.arange(1, groups) / groups:
        line(figure, [cut, cut, np.nan, 0, 100], [0, 100, np.nan, cut, cut], "", color=GREY, width=1, dash="dash")
    moved = table["group_with"] != table["group_without"]
    for name, part, colour in (
        ("Same group", table[~moved], GREY),
        ("Changes group", table[moved], INPUT_COLOURS[reduced]),
    ):
        hover = {
            "text": part["case_id"].map(html.escape),
            "hovertemplate": "%{text}: %{x:.0f} → %{y:.0f}<extra></extra>",
        }
        marker = {"color": colour, "size": 7, "opacity": 0.5 if colour == GREY else 0.9}
        points(
            figure, part["percentile_with"], part["percentile_without"], f"{name} (n = {len(part)})", marker, **hover
        )
    return figure


def missing_rates(table: pd.DataFrame, limits: list[float], simulated: bool) -> go.Figure:
    """One phase of a comparison's `missing`. A line has the colour of the input set that it ends in."""
    x = {"title": "Patients who lack the input", "tickformat": ".0%", "tickvals": np.linspace(0, 1, 5)}
    figure = axes(x | {"range": [-0.02, 1.02]}, {"title": "Held-out C-index", "range": limits}, simulated)
    for modality, part in table.groupby("modality"):
        left = "genes" if modality == "slide" else "slide"
        name, colour = f"{modality} missing, {left} left".capitalize(), INPUT_COLOURS[left]
        band(figure, part["rate"] / 100, (part["lower"], part["upper"]), name, faint(colour, 0.13))
        line(figure, part["rate"] / 100, part["c_index"], name, "%{y:.3f}", color=colour, width=2.5)
    return figure.update_layout(hovermode="x unified")
