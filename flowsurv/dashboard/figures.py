"""Plotly figures of survival."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from PIL import ImageColor

from flowsurv.dashboard.text import GREY, GROUP_COLOURS, INPUT_COLOURS, inputs_label
from flowsurv.evaluation.kaplan_meier import GROUP_NAMES, kaplan_meier
from flowsurv.predict import Prediction

Numbers = Sequence[float] | np.ndarray


def case_curves(shown: Prediction, others: Sequence[Prediction], cohort: pd.DataFrame, simulated: bool) -> go.Figure:
    """The chosen inputs' curve and band, over the other inputs' curves and the training cohort's."""
    figure = _survival_axes(shown.times[-1], simulated)
    curve = kaplan_meier(cohort["time"].to_numpy(), cohort["event"].to_numpy())
    _line(figure, curve.times, curve.survival, "Training cohort", color=GREY, width=1.5, shape="hv")
    for other in others:
        colour = INPUT_COLOURS[other.inputs]
        _line(figure, other.times, other.survival, inputs_label(other.inputs), color=colour, width=1.5, dash="dot")
    _band(figure, shown.times, shown.lower, shown.upper, INPUT_COLOURS[shown.inputs], "linear")
    _line(figure, shown.times, shown.survival, inputs_label(shown.inputs), color=INPUT_COLOURS[shown.inputs], width=3.5)
    return figure


def group_curves(rows: pd.DataFrame, group: np.ndarray, groups: int, horizon: float, simulated: bool) -> go.Figure:
    """Kaplan-Meier curves with 95% bands and censor marks."""
    figure = _survival_axes(horizon, simulated)
    for number, (name, colour) in enumerate(zip(GROUP_NAMES[groups], GROUP_COLOURS[groups], strict=True)):
        time, event = (rows[column].to_numpy()[group == number] for column in ("time", "event"))
        if not len(time):
            continue
        curve, censored = kaplan_meier(time, event), time[event == 0]
        _band(figure, curve.times, curve.lower, curve.upper, colour, "hv")
        _line(figure, curve.times, curve.survival, f"{name} (n = {len(time)})", color=colour, width=2.5, shape="hv")
        marker = {"symbol": "line-ns-open", "color": colour, "size": 7}
        figure.add_scatter(
            x=censored, y=curve.at(censored), mode="markers", marker=marker, showlegend=False, hoverinfo="skip"
        )
    return figure


def tick_months(horizon: float) -> np.ndarray:
    step = next((step for step in (1, 3, 6, 12, 24) if horizon / step <= 8), 60)
    return np.arange(0, horizon + 1e-9, step)


def _survival_axes(horizon: float, simulated: bool) -> go.Figure:
    return go.Figure(
        layout={
            "template": "none",
            "height": 400,
            "margin": {"l": 60, "r": 10, "t": 10, "b": 45},
            "hovermode": "x unified",
            "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.01, "x": 0, "traceorder": "normal"},
            "xaxis": {"title": "Months from diagnosis", "range": [0, horizon], "tickvals": tick_months(horizon)},
            "yaxis": {
                "title": "Overall survival" + " (simulated)" * simulated,
                "range": [0, 1.02],
                "tickformat": ".0%",
            },
        }
    )


def _line(figure: go.Figure, x: Numbers, y: Numbers, name: str, **line: object) -> None:
    figure.add_scatter(x=x, y=y, name=name, mode="lines", line=line, hovertemplate="%{y:.0%}")


def _band(figure: go.Figure, x: Numbers, lower: Numbers, upper: Numbers, colour: str, shape: str) -> None:
    edge = {"x": x, "mode": "lines", "line": {"width": 0, "shape": shape}, "showlegend": False, "hoverinfo": "skip"}
    red, green, blue = ImageColor.getrgb(colour)[:3]
    figure.add_scatter(y=lower, **edge)
    figure.add_scatter(y=upper, fill="tonexty", fillcolor=f"rgba({red},{green},{blue},0.15)", **edge)
