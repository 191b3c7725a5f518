"""Figures of the gene programmes that a model recovers from slides."""

import html

import pandas as pd
import plotly.graph_objects as go

from flowsurv.reporting.figures.marks import axes, line, points
from flowsurv.reporting.figures.style import GREY, INPUT_COLOURS


def recovered_against_measured(rows: pd.DataFrame, simulated: bool) -> go.Figure:
    """One programme of a comparison's `programmes`, a point a patient. Both axes have the same scale."""
    values = rows[["measured", "recovered"]].to_numpy(float)
    low, high = values.min(), values.max()
    ends = [low - 0.05 * (high - low), high + 0.05 * (high - low)]
    x, y = ({"title": title, "range": ends} for title in ("Measured from the genes", "Recovered from the slide"))
    figure = axes(x, y, simulated, 440)
    line(figure, ends, ends, "Perfect recovery", "", color=GREY, width=1, dash="dash")
    marker = {"color": INPUT_COLOURS["slide"], "size": 7, "opacity": 0.7}
    hover = {"text": rows["case_id"].map(html.escape), "hovertemplate": "%{text}: %{x:.2f}, %{y:.2f}<extra></extra>"}
    points(figure, rows["measured"], rows["recovered"], f"Held-out patients (n = {len(rows)})", marker, **hover)
    return figure
