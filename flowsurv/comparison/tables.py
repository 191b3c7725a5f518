"""A comparison's tables on disk."""

from dataclasses import dataclass, field, fields
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.fingerprints import outcomes_digest
from flowsurv.comparison.experiments import OURS
from flowsurv.files.atomic import new_file
from flowsurv.files.tables import as_text, from_text
from flowsurv.files.versioned import read_versioned, write_versioned
from flowsurv.runtime.paths import CHECKPOINTS

SHIPPED = CHECKPOINTS / "comparisons"
_ORIGIN, _FORMAT_VERSION = "comparison.json", 1
_TEXT = ("case_id", "method", "programme")


class Origin(BaseModel):
    """What a comparison was run on."""

    cohort_fingerprint: str
    outcomes: str
    """A digest of the ids and outcomes alone, for models that were stored without a cohort fingerprint."""
    seed: int


@dataclass(frozen=True, eq=False)
class Comparison:
    """A table whose experiment was not run is empty. Intervals are 95% bootstrap intervals over patients."""

    scores: pd.DataFrame
    """experiment (baselines, peers, hospitals, ablations, paper, paper-ablations), method, inputs, patients, c_index,
    lower, upper, and FlowSurv minus the method as difference, difference_lower, difference_upper. For the paper's
    ablations, it is the paper's model minus the method."""
    missing: pd.DataFrame = field(default_factory=pd.DataFrame)
    """phase (training, testing), modality, rate (percent), patients, c_index, lower, upper"""
    recovery: pd.DataFrame = field(default_factory=pd.DataFrame)
    """inputs (the observed modality), method, measure (squared_error, energy_score, c_index, brier, coverage), value,
    lower, upper, and the flow minus the method as in `scores`"""
    programmes: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For held-out patients who have both inputs: case_id, programme, recovered, measured"""
    cost: pd.DataFrame = field(default_factory=pd.DataFrame)
    """method, parameters, gflop"""
    seeds: pd.DataFrame = field(default_factory=pd.DataFrame)
    """experiment, method, inputs, seeds, the C-index's mean, sd, lowest and highest, difference_mean, difference_sd"""
    origin: Origin | None = None

    def belongs_to(self, model: Checkpoint) -> bool:
        """Whether this was run on the patients, data and folds that the model learned from."""
        card = model.card
        if self.origin is None:  # Without a record, it must hold the model's own held-out scores.
            ours = self.scores[(self.scores["experiment"] == "baselines") & (self.scores["method"] == OURS)]
            stated = {name: score.c_index.value for name, score in card.scores.items() if score.c_index}
            return ours.set_index("inputs")["c_index"].dropna().to_dict() == stated
        same_data = card.cohort_fingerprint in (None, self.origin.cohort_fingerprint)
        return same_data and (self.origin.outcomes, self.origin.seed) == (outcomes_digest(model.patients), card.seed)

    def save(self, folder: Path) -> None:
        for name in _TABLES:
            if getattr(self, name).empty:
                (folder / f"{name}.csv").unlink(missing_ok=True)
            else:
                write_rows(getattr(self, name), folder / f"{name}.csv")
        if self.origin:
            with new_file(folder / _ORIGIN) as partial:
                write_versioned(partial, self.origin, _FORMAT_VERSION)


_TABLES = [table.name for table in fields(Comparison) if table.name != "origin"]


def load_comparison(name: str | Path) -> Comparison | None:
    """From a folder that `flowsurv compare` wrote, or by a shipped cohort's name. None if there is none."""
    for folder in (Path(name), SHIPPED / name):
        if (folder / "scores.csv").is_file():
            tables = {table: read_rows(path) for table in _TABLES if (path := folder / f"{table}.csv").is_file()}
            recorded = (folder / _ORIGIN).is_file()
            origin = read_versioned(folder / _ORIGIN, Origin, _FORMAT_VERSION) if recorded else None
            return Comparison(**tables, origin=origin)
    return None


def write_rows(table: pd.DataFrame, path: Path) -> None:
    guarded = {name: table[name].map(as_text, na_action="ignore") for name in _TEXT if name in table}
    with new_file(path) as partial:
        table.assign(**guarded).to_csv(partial, index=False)


def read_rows(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, converters=dict.fromkeys(_TEXT, from_text))
