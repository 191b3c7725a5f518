"""What a model predicts for one patient, and for many."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from flowsurv.errors import Note, Severity, Wording, as_lines, in_python
from flowsurv.genes.coverage import Coverage
from flowsurv.metrics.kaplan_meier import GROUP_NAMES, risk_group

_YEARS = {"survival_1y": 12, "survival_3y": 36, "survival_5y": 60}
_COLUMNS = ["case_id", "inputs", "risk", "percentile", "group", *_YEARS, "median", "warnings"]


@dataclass(frozen=True)
class Prediction:
    """`times` are months from diagnosis, up to where the training cohort's follow-up runs out.

    The band (`lower`, `upper`) holds 90% of the ensemble's members and, with a modality missing, of the flow's draws
    for it. It is not a confidence interval.
    """

    case_id: str
    inputs: str
    risk: float
    """Log hazard ratio against an average training patient. Higher means an earlier event."""
    percentile: float
    """From 0 to 100, among the patients of `percentile_of` on the same inputs."""
    times: list[float]
    survival: list[float]
    lower: list[float]
    upper: list[float]
    notes: list[Note]
    """The gravest first."""
    recovered: str | None
    fold: int | None
    """For one of the model's own patients, the one fold model that was used."""
    gene_unit: str | None = None
    gene_reference: str | None = None
    gene_coverage: Coverage | None = None
    """With genes among the inputs: what the RNA was read as and placed against, and which features were known."""
    endpoint: str = "os"
    """The outcome that `survival` is of: `os`, `dss`, `pfi`, `pfs` or `dfs`."""
    made_from: dict[str, Any] = field(default_factory=dict)
    """All that decided this result, as plain data: see `Case.record`."""

    @property
    def warnings(self) -> list[str]:
        """The notes, in words."""
        return as_lines(self.notes)

    @property
    def percentile_of(self) -> str:
        """The cohort within which `percentile` and `group` place the risk, in words."""
        is_local = any(note.kind == "recalibrated" for note in self.notes)
        return "the recalibration cohort" if is_local else "the training cohort"

    @property
    def group(self) -> str | None:
        """The third of that cohort that the risk falls in. A result that cannot be relied on has none."""
        if any(note.severity == Severity.UNRELIABLE for note in self.notes):
            return None
        return GROUP_NAMES[3][int(risk_group(np.array(self.percentile), 3))]

    def at(self, months: float) -> float | None:
        """None beyond the follow-up."""
        return float(np.interp(months, self.times, self.survival)) if months <= self.times[-1] else None

    @property
    def median(self) -> float | None:
        """Months; None if the curve stays above one half."""
        return float(np.interp(-0.5, -np.array(self.survival), self.times)) if self.survival[-1] <= 0.5 else None

    def to_frame(self) -> pd.DataFrame:
        """The curve and its band, one row a time."""
        return pd.DataFrame({"months": self.times, "survival": self.survival, "lower": self.lower, "upper": self.upper})


class Predictions(list[Prediction]):
    """A list of predictions. `refused` has the reason for each patient who got none, and `notes` concern them all."""

    def __init__(
        self, made: Iterable[Prediction] = (), refused: Mapping[str, Note] | None = None, notes: Iterable[Note] = ()
    ) -> None:
        super().__init__(made)
        self.refused, self.notes = dict(refused or {}), list(notes)

    def to_frame(self, wording: Wording = in_python) -> pd.DataFrame:
        """One row a patient. Those who could not be scored come last, with the reason under `warnings`."""
        rows: list[dict[str, object]] = [
            {name: getattr(p, name) for name in ("case_id", "inputs", "risk", "percentile", "group", "median")}
            | {name: p.at(months) for name, months in _YEARS.items()}
            | {"warnings": " ".join(as_lines(p.notes, wording))}
            for p in self
        ]
        rows += [{"case_id": name, "warnings": f"Not scored. {n.worded(wording)}"} for name, n in self.refused.items()]
        numbers = dict.fromkeys(["risk", "percentile", *_YEARS, "median"], float)
        return pd.DataFrame(rows, columns=_COLUMNS).astype(numbers).round({"median": 2})

    def curves(self) -> pd.DataFrame:
        """Every curve and its band, one row a patient and time."""
        rows = [
            (p.case_id, p.inputs, *point)
            for p in self
            for point in zip(p.times, p.survival, p.lower, p.upper, strict=True)
        ]
        return pd.DataFrame(rows, columns=["case_id", "inputs", "months", "survival", "lower", "upper"])
