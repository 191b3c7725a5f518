"""The HTML parts that the pages and the report share. Templates escape whatever they are given."""

from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from flowsurv.errors import UNTRUSTWORTHY, Severity, as_lines
from flowsurv.input_sets import input_sets
from flowsurv.metrics.kaplan_meier import GROUP_NAMES, risk_group
from flowsurv.prediction.predict import Prediction
from flowsurv.reporting.figures import style

TEMPLATES = Path(__file__).parent / "templates"


def _third(percentile: float) -> tuple[str, str]:
    """The name and colour of a patient's risk group, of three."""
    group = int(risk_group(np.array(percentile), 3))
    return GROUP_NAMES[3][group], style.GROUP_COLOURS[3][group]


def _band_words(prediction: Prediction, months: float) -> str:
    if prediction.at(months) is None:
        return ""
    ends = (np.interp(months, prediction.times, edge) for edge in (prediction.lower, prediction.upper))
    return f"band {' to '.join(style.chance(float(end)) for end in ends)}"


_environment = Environment(
    loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False
)
_environment.globals.update(style=style, input_sets=input_sets, third=_third, band_words=_band_words, as_lines=as_lines)
_environment.tests["grave"] = lambda note: note.severity == Severity.UNRELIABLE
_environment.tests["untrustworthy"] = lambda line: UNTRUSTWORTHY in line
_environment.tests["provisional"] = lambda line: line.startswith("Provisional: ")


def part(name: str, *arguments: Any) -> str:
    """A macro of `parts.html`."""
    return str(getattr(_environment.get_template("parts.html").module, name)(*arguments))


def document(name: str, **values: Any) -> str:
    return _environment.get_template(name).render(values)
