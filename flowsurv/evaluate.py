"""`flowsurv evaluate`: how well a trained model does on a cohort."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any, Unpack

import numpy as np
import pandas as pd

from flowsurv.checkpoint.store import AnyModel, Checkpoint, as_checkpoint
from flowsurv.cohorts.covariates import Covariates
from flowsurv.cohorts.description import CohortDescription
from flowsurv.errors import Note, Wording, as_lines, in_python
from flowsurv.files.tables import Source
from flowsurv.input_sets import input_sets
from flowsurv.metrics.calibration import CURVE_MONTHS
from flowsurv.metrics.kaplan_meier import kaplan_meier
from flowsurv.metrics.summary import Measures, measure, measures_table
from flowsurv.runtime.memory import enough_memory
from flowsurv.runtime.progress import Progress, silent
from flowsurv.validation.added_value import added_values
from flowsurv.validation.peers import peers_table, read_peers
from flowsurv.validation.reading import CohortOptions, read_for
from flowsurv.validation.scoring import score_cohort

_FEW_EVENTS = 10


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: Checkpoint = field(repr=False)
    cohort: CohortDescription
    covariates: Covariates
    """Those that differ between the scored patients, for subgroups and adjustment."""
    rows: pd.DataFrame
    """As a checkpoint's held-out rows. Those of a scored cohort add survival every three months to five years."""
    unseen_by: pd.Series = field(repr=False)
    """By patient: the fold whose model scored them, or −1 for the whole ensemble."""
    notes: list[Note]
    peers: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row for each other model and input set, with FlowSurv's C-index minus theirs as `difference`."""

    @property
    def simulated(self) -> bool:
        return self.model.card.cohort.simulated or self.cohort.simulated

    @property
    def sets(self) -> list[str]:
        """The input sets that were scored, smallest first."""
        return [name for name in input_sets() if (self.rows["inputs"] == name).any()]

    def rows_of(self, inputs: str) -> pd.DataFrame:
        return self.rows[self.rows["inputs"] == inputs]

    @cached_property
    def measures(self) -> dict[str, Measures]:
        """By input set."""
        added = added_values(self.rows, self.covariates, self.model.covariates)
        average = _training_curves(self.model, self.rows["case_id"].map(self.unseen_by))
        rows = {name: self.rows_of(name) for name in self.sets}
        return {name: measure(own, average.loc[own.index], added.get(name)) for name, own in rows.items()}

    def to_frame(self) -> pd.DataFrame:
        """The measures, one row an input set."""
        return measures_table(self.measures)

    def to_dict(self, wording: Wording = in_python) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "c_index": {name: m.c_index.value if m.c_index else None for name, m in self.measures.items()},
            "endpoint": self.cohort.endpoint,
            "model_endpoint": self.model.card.cohort.endpoint,
            "simulated": self.simulated,
            "measures": {name: m.model_dump(mode="json") for name, m in self.measures.items()},
            "peers": self.peers.astype(object).where(self.peers.notna(), None).to_dict("records"),
            "warnings": as_lines(self.notes, wording),
        }


@enough_memory()
def evaluate(
    checkpoint: AnyModel,
    cohort: Source,
    encoder: str | None = None,
    reference: Source | None = None,
    *,
    peers: Source | None = None,
    progress: Progress = silent,
    **options: Unpack[CohortOptions],
) -> Evaluation:
    """Score a cohort folder, or a clinical table with its `genes` and `bags`.

    New patients get the whole ensemble; the model's own get the one fold model that never saw them.
    """
    model = as_checkpoint(checkpoint)
    loaded = read_for(model, cohort, encoder, reference, **options)
    scored, description = score_cohort(model, loaded, progress), loaded.description
    notes = [*scored.notes, *_caveats(model, description, scored.rows)]
    covariates, paired = description.covariates.seen_in(_patients(scored.rows)), _paired(scored.rows, peers)
    return Evaluation(model, description, covariates, scored.rows, scored.unseen_by, notes, paired)


def heldout_evaluation(checkpoint: AnyModel, peers: Source | None = None) -> Evaluation:
    """From the held-out results that a model carries, without its cohort's files. These give no Brier score."""
    model = as_checkpoint(checkpoint)
    rows, cohort = model.heldout, model.card.cohort
    notes = _caveats(model, cohort, rows)
    return Evaluation(model, cohort, model.covariates, rows, model.patients["fold"], notes, _paired(rows, peers))


def _caveats(model: Checkpoint, cohort: CohortDescription, rows: pd.DataFrame) -> list[Note]:
    notes = []
    if model.card.cohort.simulated or cohort.simulated:
        notes.append(
            Note("simulated", "The model or the cohort is simulated: these scores say nothing about real patients.")
        )
    if (events := int(_patients(rows)["event"].sum())) < _FEW_EVENTS:
        text = f"With {cohort.outcome.count(events)}, these measures tell little, and their intervals are too narrow."
        notes.append(Note("few-events", text))
    if (recalibration := model.card.recalibration) and (used := recalibration.count_among(_patients(rows))):
        text = (
            f"The model was recalibrated on {used} of these patients, so its calibration looks better here than it is. "
            "Its card holds the cross-validated calibration."
        )
        notes.append(Note("recalibration-patients", text))
    return notes


def _patients(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop_duplicates("case_id").set_index("case_id")


def _paired(rows: pd.DataFrame, peers: Source | None) -> pd.DataFrame:
    if peers is None:
        return pd.DataFrame()
    sets = [name for name in input_sets() if name in set(rows["inputs"])]
    return peers_table(rows, read_peers(peers, _patients(rows), sets, sets))


def _training_curves(model: Checkpoint, folds: pd.Series) -> pd.DataFrame:
    """For each row, the Kaplan-Meier curve of the patients that its model learned from."""
    curves = {}
    for fold in folds.unique():
        learned = model.patients[model.patients["fold"] != fold]
        curve = kaplan_meier(learned["time"].to_numpy(), learned["event"].to_numpy(bool))
        curves[fold] = curve.at(np.array(list(CURVE_MONTHS.values())))
    return pd.DataFrame([curves[fold] for fold in folds], index=folds.index, columns=list(CURVE_MONTHS))


class _CallableModule(ModuleType):
    """Lets `flowsurv.evaluate(…)` be called like `flowsurv.train(…)`, though the name is this module's."""

    __call__ = staticmethod(evaluate)


sys.modules[__name__].__class__ = _CallableModule
