"""A figure as an SVG, PDF or PNG file. Plotly's own export needs a browser, so Matplotlib redraws the marks."""

import html
import io
import textwrap
import threading
import warnings
from typing import Any

import plotly.graph_objects as go
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from flowsurv.reporting.figures.style import INK, RULE

_POINTS_A_PIXEL = 0.72
_DASHES = {None: "-", "solid": "-", "dot": ":", "dash": "--"}
_SYMBOLS = {None: "o", "circle": "o", "diamond": "D", "square": "s", "line-ns-open": "|"}
_STYLE: Any = {
    "font.size": 9.5,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.color": INK,
}
_drawing = threading.Lock()  # The style is global.


def render(figure: go.Figure, kind: str, width: int = 760) -> bytes:
    """`kind` is `svg` or `pdf`, whose text stays editable, or `png`, at 300 dots an inch."""
    layout, file = figure.layout, io.BytesIO()
    with _drawing, rc_context(_STYLE):
        canvas = Figure((width / 100, layout.height / 100))
        names = sorted({"y", *(trace.yaxis or "y" for trace in figure.data)})
        panels = {name: _panel(canvas, layout.xaxis, layout[name.replace("y", "yaxis")]) for name in names}
        for previous, trace in zip((None, *figure.data), figure.data, strict=False):
            _draw(panels[trace.yaxis or "y"], trace, previous)
        for note in layout.annotations:
            panel = panels[note.yref.split()[0]]
            transform = panel.transAxes if note.yref.endswith("domain") else panel.get_yaxis_transform()
            place = {"transform": transform, "ha": note.xanchor, "va": note.yanchor}
            panel.text(note.x, note.y, html.unescape(note.text), color=note.font.color, **place)
        for name in names[1:]:
            panels[name].spines[:].set_visible(False)
            panels[name].set(xlabel="", xticks=[], facecolor="none")
            panels[name].tick_params(length=0)
        if any(trace.showlegend for trace in figure.data):
            panels["y"].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, columnspacing=1.2)
        if layout.meta:
            drawn = canvas.get_tightbbox().transformed(canvas.dpi_scale_trans + canvas.transFigure.inverted())
            caption = textwrap.fill(html.unescape(layout.meta["caption"]), width // 7)
            canvas.text(drawn.x0, drawn.y1 + 0.015, caption, va="bottom", weight="bold")
        # A letter that Matplotlib's font lacks is still right in an SVG file, and must not stop the other kinds.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            canvas.savefig(file, format=kind, dpi=300, bbox_inches="tight")
    return file.getvalue()


def _panel(canvas: Figure, x: Any, y: Any) -> Axes:
    bottom, top = y.domain or (0, 1)
    panel = canvas.add_axes((0.1, 0.1 + 0.85 * bottom, 0.85, 0.85 * (top - bottom)), axisbelow=True)
    panel.spines[["top", "right"]].set_visible(False)
    panel.spines["left"].set_visible(y.visible is not False)
    panel.yaxis.set_visible(y.visible is not False)
    for name, axis, given in (("x", panel.xaxis, x), ("y", panel.yaxis, y)):
        log = given.type == "log"
        panel.set(**{f"{name}scale": "log" if log else "linear", f"{name}label": given.title.text})
        if given.tickvals is not None:
            axis.set_ticks(given.tickvals, given.ticktext and [html.unescape(text) for text in given.ticktext])
            axis.minorticks_off()
        if given.tickformat == ".0%":
            axis.set_major_formatter(PercentFormatter(1, 0))
        if given.range:
            panel.set(**{f"{name}lim": [10**end if log else end for end in given.range]})
        if given.showgrid is not False:
            axis.grid(color=RULE)
    return panel


def _draw(panel: Axes, trace: Any, previous: Any) -> None:
    label = html.unescape(trace.name) if trace.showlegend else None
    if trace.fill:
        red, green, blue, opacity = map(float, trace.fillcolor[5:-1].split(","))
        colour, step = (red / 255, green / 255, blue / 255, opacity), "post" if trace.line.shape == "hv" else None
        panel.fill_between(trace.x, previous.y, trace.y, step=step, color=colour, linewidth=0)  # type: ignore[arg-type]
    elif trace.mode == "text":
        for x, y, text in zip(trace.x, trace.y, trace.text, strict=True):
            panel.text(x, y, text, color=trace.textfont.color, ha="center", va="center")
    elif trace.mode == "markers":
        bars: dict[str, Any] = {
            name: [bar.arrayminus, bar.array]
            for name, bar in {"xerr": trace.error_x, "yerr": trace.error_y}.items()
            if bar.array is not None
        }
        look = {"marker": _SYMBOLS[trace.marker.symbol], "markersize": trace.marker.size * _POINTS_A_PIXEL}
        look |= {"color": trace.marker.color, "alpha": trace.marker.opacity, "linestyle": "none", "label": label}
        panel.errorbar(trace.x, trace.y, **look, **bars)
    elif trace.line.width:
        look = {"color": trace.line.color, "linewidth": trace.line.width * _POINTS_A_PIXEL, "label": label}
        steps = "steps-post" if trace.line.shape == "hv" else "default"
        panel.plot(trace.x, trace.y, linestyle=_DASHES[trace.line.dash], drawstyle=steps, **look)
