"""A comparison's tables on disk."""

from dataclasses import dataclass, field, fields
from pathlib import Path

import pandas as pd

from flowsurv.files.atomic import new_file
from flowsurv.files.tables import as_text, from_text
from flowsurv.runtime.paths import CHECKPOINTS

SHIPPED = CHECKPOINTS / "comparisons"
_TEXT = ("case_id", "method")


@dataclass(frozen=True, eq=False)
class Comparison:
    """A table whose experiment was not run is empty. Intervals are 95% bootstrap intervals over patients."""

    scores: pd.DataFrame
    """experiment (baselines, peers, hospitals, ablations), method, inputs, patients, c_index, lower, upper, and
    FlowSurv minus the method as difference, difference_lower, difference_upper"""
    missing: pd.DataFrame = field(default_factory=pd.DataFrame)
    """phase (training, testing), modality, rate (percent), patients, c_index, lower, upper"""
    recovery: pd.DataFrame = field(default_factory=pd.DataFrame)
    """inputs (the observed modality), method, measure (squared_error, energy_score, c_index, brier, coverage), value,
    lower, upper, and the flow minus the method as in `scores`"""
    latents: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For the first fold's held-out patients: case_id, modality, source (real, recovered), class, x, y"""
    cost: pd.DataFrame = field(default_factory=pd.DataFrame)
    """method, parameters, gflop"""

    def save(self, folder: Path) -> None:
        for name in (table.name for table in fields(self)):
            if not getattr(self, name).empty:
                write_rows(getattr(self, name), folder / f"{name}.csv")


def load_comparison(name: str | Path) -> Comparison | None:
    """From a folder that `flowsurv compare` wrote, or by a shipped cohort's name. None if there is none."""
    for folder in (Path(name), SHIPPED / name):
        if (folder / "scores.csv").is_file():
            paths = (folder / f"{table.name}.csv" for table in fields(Comparison))
            return Comparison(**{path.stem: read_rows(path) for path in paths if path.is_file()})
    return None


def write_rows(table: pd.DataFrame, path: Path) -> None:
    guarded = {name: table[name].map(as_text, na_action="ignore") for name in _TEXT if name in table}
    with new_file(path) as partial:
        table.assign(**guarded).to_csv(partial, index=False)


def read_rows(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, converters=dict.fromkeys(_TEXT, from_text))
