"""Survival curves of a cohort, of its risk groups and of one of its patients."""

import html
import math

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from flowsurv.cohorts.endpoints import Endpoint
from flowsurv.metrics.kaplan_meier import GROUP_NAMES, at_risk, kaplan_meier, log_rank_p
from flowsurv.reporting.figures.marks import band, faint, line, points
from flowsurv.reporting.figures.style import GROUP_COLOURS, INK, INPUT_COLOURS, LOWERS, inputs_label, p_value
from flowsurv.reporting.figures.survival import over_cohort, survival_axes, tick_months

_ABOVE_TABLE = {"xref": "x domain", "yref": "y2 domain", "y": 1, "yanchor": "bottom", "showarrow": False}


def patient_curves(
    curves: pd.DataFrame, shown: str, fate: tuple[float, bool], cohort: pd.DataFrame, simulated: bool, outcome: Endpoint
) -> go.Figure:
    """A scored patient's curves (a column an input set, indexed by month), and what became of them."""
    time, happened = fate
    figure = over_cohort(cohort, max(curves.index[-1], 1.03 * time), simulated, outcome)
    for inputs, curve in curves.items():
        width = 3.5 if inputs == shown else 1.5
        line(figure, curves.index, curve, inputs_label(inputs), color=INPUT_COLOURS[inputs], width=width)
    words = outcome.happened.capitalize() if happened else "Last seen"
    line(figure, [time, time], [0, 1], f"{words} at {time:.1f} months", "", color=INK, width=1.5, dash="dash")
    return figure


def cohort_curve(patients: pd.DataFrame, simulated: bool, outcome: Endpoint) -> go.Figure:
    """The Kaplan-Meier curve of all these patients."""
    return _curves([("All", LOWERS, patients)], simulated, outcome)


def group_curves(
    rows: pd.DataFrame, group: np.ndarray, groups: int, label: str, simulated: bool, outcome: Endpoint
) -> go.Figure:
    """A Kaplan-Meier curve for each risk group, with the log-rank p."""
    parts = (rows[group == number] for number in range(groups))
    figure = _curves(list(zip(GROUP_NAMES[groups], GROUP_COLOURS[groups], parts, strict=True)), simulated, outcome)
    p = p_value(log_rank_p(rows, group))
    test = f"{html.escape(label)}. " * bool(label) + f"Log-rank p{' = ' if p[0].isdigit() else ' '}{p}"
    return figure.add_annotation(text=test, x=1, xanchor="right", **_ABOVE_TABLE)


def last_month(time: np.ndarray) -> float:
    """Where the curves end: when ten patients are left, or a twentieth of a small cohort. Later steps are noise."""
    return max(1.0, float(np.sort(time)[-min(10, math.ceil(len(time) / 20))]))


def _curves(parts: list[tuple[str, str, pd.DataFrame]], simulated: bool, outcome: Endpoint) -> go.Figure:
    """For each (name, colour, patients), the curve with its 95% band and censor marks, and the numbers at risk."""
    horizon = last_month(np.concatenate([part["time"] for _, _, part in parts]))
    months, table = tick_months(horizon), 24 * len(parts) + 88
    figure = survival_axes(horizon, simulated, outcome, 330 + table)
    figure.update_layout(
        xaxis={"range": [-0.04 * horizon, 1.03 * horizon]},
        yaxis={"domain": [table / (320 + table), 1]},
        yaxis2={
            "domain": [0, 24 * len(parts) / (320 + table)],
            "range": [len(parts) - 0.5, -0.5],
            "tickvals": list(range(len(parts))),
            "ticktext": [name for name, _, _ in parts],
            "showgrid": False,
            "zeroline": False,
            "automargin": True,
            "fixedrange": True,
        },
        margin={"b": 5},
    )
    for number, (name, colour, part) in enumerate(parts):
        time, event, name = part["time"].to_numpy(), part["event"].to_numpy(), f"{name} (n = {len(part)})"
        counts = {"x": months, "y": [number] * len(months), "text": at_risk(time, months).astype(str), "yaxis": "y2"}
        figure.add_scatter(**counts, mode="text", textfont={"color": colour}, showlegend=False, hoverinfo="skip")
        if len(time):
            curve, censored = kaplan_meier(time, event), time[event == 0]
            band(figure, curve.times, (curve.lower, curve.upper), name, faint(colour, 0.13), "hv")
            line(figure, curve.times, curve.survival, name, color=colour, width=2.5, shape="hv")
            marker = {"symbol": "line-ns-open", "color": colour, "size": 7}
            points(figure, censored, curve.at(censored), "", marker, legendgroup=name, hoverinfo="skip")
    return figure.add_annotation(text="Number at risk", x=0, xanchor="left", **_ABOVE_TABLE)
