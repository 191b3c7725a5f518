"""The HTML parts that the pages and the report share. Templates escape whatever they are given."""

from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from flowsurv.errors import Severity, as_lines, in_python
from flowsurv.input_sets import input_sets
from flowsurv.metrics.kaplan_meier import GROUP_NAMES
from flowsurv.prediction.results import Prediction
from flowsurv.reporting.figures import style
from flowsurv.slides.region import Polygon, Region

TEMPLATES = Path(__file__).parent / "templates"


def _outline(region: Region) -> dict[str, object]:
    """The region's bounds, and an SVG path for each polygon, in the slide's pixels."""

    def path(polygon: Polygon) -> str:
        return "".join(f"M{' '.join(f'{x:.0f},{y:.0f}' for x, y in ring.tolist())}Z" for ring in polygon)

    points = np.concatenate([polygon[0] for polygon in region.polygons]).round().astype(int)
    bounds = dict(zip(("left", "top", "right", "bottom"), [*points.min(0), *points.max(0)], strict=True))
    return bounds | {"used": list(map(path, region.polygons)), "cut_out": list(map(path, region.cut_out))}


def _band_words(prediction: Prediction, months: float) -> str:
    if prediction.at(months) is None:
        return ""
    ends = (np.interp(months, prediction.times, edge) for edge in (prediction.lower, prediction.upper))
    return f"band {' to '.join(style.chance(float(end)) for end in ends)}"


_environment = Environment(
    loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False
)
_environment.globals.update(
    style=style,
    input_sets=input_sets,
    group_colours=dict(zip(GROUP_NAMES[3], style.GROUP_COLOURS[3], strict=True)),
    band_words=_band_words,
    outline=_outline,
    as_lines=as_lines,
    in_python=in_python,
)
_environment.tests["grave"] = lambda note: note.severity == Severity.UNRELIABLE


def part(name: str, *arguments: Any) -> str:
    """A macro of `parts.html` or `case.html`."""
    shared, of_case = (vars(_environment.get_template(file).module) for file in ("parts.html", "case.html"))
    return str((shared | of_case)[name](*arguments))


def document(name: str, **values: Any) -> str:
    return _environment.get_template(name).render(values)
