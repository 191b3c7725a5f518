"""Figures of survival over time."""

import html
from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from flowsurv.metrics.kaplan_meier import GROUP_NAMES, at_risk, kaplan_meier, log_rank_p
from flowsurv.prediction.predict import Prediction
from flowsurv.reporting.figures.marks import axes, band, faint, line, points
from flowsurv.reporting.figures.style import GREY, GROUP_COLOURS, INK, INPUT_COLOURS, inputs_label, p_value


def case_curves(predictions: Mapping[str, Prediction], shown: str, cohort: pd.DataFrame, simulated: bool) -> go.Figure:
    """The chosen inputs' curve in bold, over the other input sets' curves and the training cohort's."""
    figure = _over_cohort(cohort, predictions[shown].times[-1], simulated)
    for inputs, p in predictions.items():
        colour, name, bold = INPUT_COLOURS[inputs], inputs_label(inputs), inputs == shown
        if bold or len(predictions) <= 3:  # Seven bands would hide one another.
            band(figure, p.times, (p.lower, p.upper), name, faint(colour, 0.25 if bold else 0.07))
        line(
            figure, p.times, p.survival, name, color=colour, width=3.5 if bold else 1.5, dash="solid" if bold else "dot"
        )
    return figure


def patient_curves(
    curves: pd.DataFrame, shown: str, outcome: tuple[float, bool], cohort: pd.DataFrame, simulated: bool
) -> go.Figure:
    """A scored patient's curves (a column an input set, indexed by month), and what became of them."""
    time, died = outcome
    figure = _over_cohort(cohort, max(curves.index[-1], 1.03 * time), simulated)
    for inputs, curve in curves.items():
        width = 3.5 if inputs == shown else 1.5
        line(figure, curves.index, curve, inputs_label(inputs), color=INPUT_COLOURS[inputs], width=width)
    name = f"{'Died' if died else 'Last seen alive'} at {time:.1f} months"
    line(figure, [time, time], [0, 1], name, "", color=INK, width=1.5, dash="dash")
    return figure


def group_curves(rows: pd.DataFrame, group: np.ndarray, groups: int, label: str, simulated: bool) -> go.Figure:
    """Kaplan-Meier curves with 95% bands and censor marks, the log-rank p, and the numbers at risk beneath."""
    horizon = max(1.0, float(rows["time"].max()))
    months, table = _tick_months(horizon), 24 * groups + 88
    figure = _survival_axes(horizon, simulated, 330 + table)
    figure.update_layout(
        xaxis={"range": [-0.04 * horizon, 1.03 * horizon]},
        yaxis={"domain": [table / (320 + table), 1]},
        yaxis2={
            "domain": [0, 24 * groups / (320 + table)],
            "range": [groups - 0.5, -0.5],
            "tickvals": list(range(groups)),
            "ticktext": GROUP_NAMES[groups],
            "showgrid": False,
            "zeroline": False,
            "automargin": True,
            "fixedrange": True,
        },
        margin={"b": 5},
    )
    for number, (name, colour) in enumerate(zip(GROUP_NAMES[groups], GROUP_COLOURS[groups], strict=True)):
        time, event = (rows[column].to_numpy()[group == number] for column in ("time", "event"))
        name = f"{name} (n = {len(time)})"
        counts = {"x": months, "y": [number] * len(months), "text": at_risk(time, months).astype(str), "yaxis": "y2"}
        figure.add_scatter(**counts, mode="text", textfont={"color": colour}, showlegend=False, hoverinfo="skip")
        if len(time):
            curve, censored = kaplan_meier(time, event), time[event == 0]
            band(figure, curve.times, (curve.lower, curve.upper), name, faint(colour, 0.13), "hv")
            line(figure, curve.times, curve.survival, name, color=colour, width=2.5, shape="hv")
            marker = {"symbol": "line-ns-open", "color": colour, "size": 7}
            points(figure, censored, curve.at(censored), "", marker, legendgroup=name, hoverinfo="skip")
    p = p_value(log_rank_p(rows, group))
    test = f"{html.escape(label)}. Log-rank p{' = ' if p[0].isdigit() else ' '}{p}"
    above_table = {"xref": "x domain", "yref": "y2 domain", "y": 1, "yanchor": "bottom", "showarrow": False}
    figure.add_annotation(text="Number at risk", x=0, xanchor="left", **above_table)
    figure.add_annotation(text=test, x=1, xanchor="right", **above_table)
    return figure


def _over_cohort(cohort: pd.DataFrame, horizon: float, simulated: bool) -> go.Figure:
    figure = _survival_axes(horizon, simulated)
    curve = kaplan_meier(cohort["time"].to_numpy(), cohort["event"].to_numpy())
    line(figure, curve.times, curve.survival, "Training cohort", color=GREY, width=1.5, shape="hv")
    return figure


def _tick_months(horizon: float) -> np.ndarray:
    step = next((step for step in (1, 3, 6, 12, 24) if horizon / step <= 10), 60)
    return np.arange(0, horizon + 1e-9, step)


def _survival_axes(horizon: float, simulated: bool, height: int = 380) -> go.Figure:
    x = {"title": "Months from diagnosis", "range": [0, horizon], "tickvals": _tick_months(horizon)}
    y = {"title": "Overall survival", "range": [0, 1.02], "tickformat": ".0%"}
    return axes(x, y, simulated, height).update_layout(hovermode="x unified")
