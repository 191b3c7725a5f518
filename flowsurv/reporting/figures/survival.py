"""A case's survival curves, and the axes that all survival curves share."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from flowsurv.cohorts.endpoints import Endpoint
from flowsurv.metrics.kaplan_meier import kaplan_meier
from flowsurv.prediction.predict import Prediction
from flowsurv.reporting.figures.marks import axes, band, faint, line
from flowsurv.reporting.figures.style import GREY, INPUT_COLOURS, inputs_label


def case_curves(
    predictions: Mapping[str, Prediction], shown: str, cohort: pd.DataFrame, simulated: bool, outcome: Endpoint
) -> go.Figure:
    """The chosen inputs' curve in bold, over the other input sets' curves and the training cohort's."""
    figure = over_cohort(cohort, predictions[shown].times[-1], simulated, outcome)
    for inputs, p in predictions.items():
        colour, name, bold = INPUT_COLOURS[inputs], inputs_label(inputs), inputs == shown
        if bold or len(predictions) <= 3:  # Seven bands would hide one another.
            band(figure, p.times, (p.lower, p.upper), name, faint(colour, 0.25 if bold else 0.07))
        line(
            figure, p.times, p.survival, name, color=colour, width=3.5 if bold else 1.5, dash="solid" if bold else "dot"
        )
    return figure


def over_cohort(cohort: pd.DataFrame, horizon: float, simulated: bool, outcome: Endpoint) -> go.Figure:
    figure = survival_axes(horizon, simulated, outcome)
    curve = kaplan_meier(cohort["time"].to_numpy(), cohort["event"].to_numpy())
    line(figure, curve.times, curve.survival, "Training cohort", color=GREY, width=1.5, shape="hv")
    return figure


def tick_months(horizon: float) -> np.ndarray:
    step = next((step for step in (1, 3, 6, 12, 24) if horizon / step <= 10), 60)
    return np.arange(0, horizon + 1e-9, step)


def survival_axes(horizon: float, simulated: bool, outcome: Endpoint, height: int = 380) -> go.Figure:
    x = {"title": "Months from diagnosis", "range": [0, horizon], "tickvals": tick_months(horizon)}
    y = {"title": outcome.curve, "range": [0, 1.02], "tickformat": ".0%"}
    return axes(x, y, simulated, height).update_layout(hovermode="x unified")
