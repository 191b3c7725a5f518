"""The few marks that all figures are made of. `static` draws these same ones as SVG, PDF and PNG."""

import html
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from PIL import ImageColor

from flowsurv.reporting.figures.style import GREY, INK, RULE

Numbers: TypeAlias = Sequence[float] | np.ndarray | pd.Series


def axes(x: dict[str, Any], y: dict[str, Any], simulated: bool, height: int = 380) -> go.Figure:
    """An empty figure. A label on simulated data is part of it, so that it stays on a downloaded copy."""
    common = {"gridcolor": RULE, "zeroline": False, "automargin": True, "title_standoff": 8, "title_font_size": 14}
    common |= {"ticks": "outside", "tickcolor": RULE}
    figure = go.Figure(
        layout={
            "template": "none",
            "height": height,
            "font": {"family": '"Source Sans", sans-serif', "size": 14, "color": INK},
            "margin": {"l": 55, "r": 15, "t": 10, "b": 45},
            "legend": {
                "orientation": "h",
                "yanchor": "bottom",
                "y": 1.01,
                "x": 0,
                "traceorder": "normal",
                "font_size": 13,
            },
            "xaxis": common | x,
            "yaxis": common | y,
        }
    )
    if simulated:
        corner = {"xref": "x domain", "yref": "y domain", "x": 1, "y": 1, "xanchor": "right", "yanchor": "top"}
        figure.add_annotation(text="Simulated data", showarrow=False, font={"color": GREY, "size": 13}, **corner)
    return figure


def titled(figure: go.Figure, text: str) -> go.Figure:
    """Give the figure a caption, such as its cohort, inputs and subgroup. It is drawn on every downloaded copy."""
    return figure.update_layout(meta={"caption": html.escape(text)})


def words(figure: go.Figure, text: str, y: float, side: str, colour: str = INK) -> None:
    """A user's text at the `left` or `right` edge, above the height `y`."""
    place = {"xref": "x domain", "x": int(side == "right"), "xanchor": side, "yref": "y", "y": y, "yanchor": "bottom"}
    figure.add_annotation(
        text=html.escape(text, quote=False), showarrow=False, font={"color": colour, "size": 13}, **place
    )


def line(figure: go.Figure, x: Numbers, y: Numbers, name: str, hover: str = "%{y:.0%}", **style: object) -> None:
    """A line without a name is a guide: it has no legend entry."""
    named = {"name": name, "legendgroup": name, "hovertemplate": hover} if name else {"hoverinfo": "skip"}
    figure.add_scatter(x=_listed(x), y=_listed(y), mode="lines", line=style, showlegend=bool(name), **named)


def band(
    figure: go.Figure, x: Numbers, edges: tuple[Numbers, Numbers], name: str, fill: str, shape: str = "linear"
) -> None:
    """It hides and shows with the line of the same name."""
    edge: dict[str, object] = {
        "x": _listed(x),
        "mode": "lines",
        "line": {"width": 0, "shape": shape},
        "legendgroup": name,
    }
    edge |= {"showlegend": False, "hoverinfo": "skip"}
    figure.add_scatter(y=_listed(edges[0]), **edge)
    figure.add_scatter(y=_listed(edges[1]), fill="tonexty", fillcolor=fill, **edge)


def points(figure: go.Figure, x: Numbers, y: Numbers, name: str, marker: dict[str, Any], **more: object) -> None:
    figure.add_scatter(x=_listed(x), y=_listed(y), name=name, mode="markers", marker=marker, showlegend=bool(name))
    figure.data[-1].update(**more)


def whiskers(value: Numbers, lower: Numbers, upper: Numbers, colour: str) -> dict[str, object]:
    """For `error_x` or `error_y`."""
    above, below = _listed(np.subtract(upper, value)), _listed(np.subtract(value, lower))
    return {"array": above, "arrayminus": below, "color": colour, "thickness": 1.6, "width": 0}


def faint(colour: str, opacity: float) -> str:
    return f"rgba({','.join(map(str, ImageColor.getrgb(colour)))},{opacity})"


def _listed(values: Numbers) -> list[float]:
    return np.asarray(values, dtype=float).round(5).tolist()
