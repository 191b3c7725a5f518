"""`flowsurv recalibrate`: fit a model's baseline hazard, slope and cut-offs to a local cohort.

The order of the patients' risks stays as it is. Every fold model gets the same correction.
"""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowsurv.checkpoint.card import Card
from flowsurv.checkpoint.recalibration import Check, Recalibration, patient_digests
from flowsurv.checkpoint.store import AnyModel, Checkpoint, as_checkpoint, check_target
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.errors import FlowSurvError, Option, Wording, as_lines, counted, in_python
from flowsurv.files.tables import Source
from flowsurv.input_sets import input_sets, members_of
from flowsurv.metrics.calibration import CURVE_MONTHS, YEARS, calibration_of
from flowsurv.model.readout import LEVELS, SETS, Readout
from flowsurv.runtime.memory import enough_memory
from flowsurv.runtime.progress import Progress, silent
from flowsurv.training.linear import cox
from flowsurv.training.timeline import fit_baseline
from flowsurv.validation.reading import CohortOptions, read_for
from flowsurv.validation.scoring import score_cohort

MIN_PATIENTS, MIN_EVENTS = 20, 10
_STILL_FOLLOWED = 5
_SLOPE_SD, _LEAST_SLOPE = 0.5, 0.05
"""The slope has a normal prior around 1. A score that tells nothing here fades out, and is never turned around."""


@dataclass(frozen=True)
class _Correction:
    slope: float
    baseline: Tensor
    reference: Tensor | None
    """The quantiles of the local patients' new risks, or None to keep the training patients'."""

    @classmethod
    def fit(cls, rows: pd.DataFrame, edges: Tensor) -> "_Correction":
        risk, time = (torch.tensor(rows[name].to_numpy(np.float32)) for name in ("risk", "time"))
        event = torch.tensor(rows["event"].to_numpy(bool))
        fitted, _ = cox(risk[:, None], time, event, torch.eye(1) / _SLOPE_SD**2, torch.ones(1))
        slope = max(_LEAST_SLOPE, round(float(fitted), 5))
        return cls(
            slope, fit_baseline(edges, time, event, slope * risk), (slope * risk).quantile(torch.linspace(0, 1, LEVELS))
        )

    @classmethod
    def none(cls, readout: Readout, inputs: str, edges: Tensor) -> "_Correction":
        """The curves that this readout gives now, in other time bins."""
        survival = readout.survival(readout.edges.new_zeros(()), inputs, edges.to(readout.edges))
        return cls(1.0, (-survival.log().diff()).clamp(min=1e-9).log(), None)

    def apply(self, readout: Readout, inputs: str, edges: Tensor) -> Readout:
        row = SETS.index(inputs)
        readout.edges.copy_(edges)
        readout.gains[row] *= self.slope
        readout.baseline[row].copy_(self.baseline)
        readout.reference[row].copy_(readout.reference[row] * self.slope if self.reference is None else self.reference)
        return readout


@enough_memory()
def recalibrate(
    checkpoint: AnyModel,
    cohort: Source,
    out: str | Path,
    *,
    encoder: str | None = None,
    reference: Source | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda line: None,
    wording: Wording = in_python,
    **options: Unpack[CohortOptions],
) -> Card:
    """Save the recalibrated model in `out`. Its card's `recalibration` holds the calibration before and after."""
    check_target(Path(out), overwrite)
    model = as_checkpoint(checkpoint)
    loaded = read_for(model, cohort, encoder, reference, **options)
    scored = score_cohort(model, loaded, progress)
    result = recalibrated(model, scored.rows, loaded.description, seed)
    for line in as_lines(scored.notes, wording):
        note(line)
    result.save(Path(out), overwrite)
    return result.card


def recalibrated(model: Checkpoint, rows: pd.DataFrame, cohort: CohortDescription, seed: int = 0) -> Checkpoint:
    """From the rows of an evaluation. Each input set is fitted on the patients who have all of its inputs."""
    own = model.card.cohort
    if cohort.endpoint != own.endpoint:
        raise FlowSurvError(
            f"This model predicts {own.outcome.curve.lower()}, so it cannot be recalibrated on "
            f"{cohort.outcome.curve.lower()}.",
            kind="other-endpoint",
            option=Option("endpoint"),
            remedy="Choose the model's endpoint with {option}, or train a new model that starts from this one.",
        )
    whole = {str(name): part for name, part in rows[rows["inputs"] == rows["observed"]].groupby("inputs")}
    usable = {
        name: part for name, part in whole.items() if len(part) >= MIN_PATIENTS and part["event"].sum() >= MIN_EVENTS
    }
    patients = rows.drop_duplicates("case_id").set_index("case_id")
    events = int(patients["event"].sum())
    if not usable:
        raise FlowSurvError(
            f"Recalibration needs {MIN_PATIENTS} patients with the same inputs, and {cohort.outcome.count(MIN_EVENTS)} "
            f"among them. This cohort has {counted(len(patients), 'patient')} and {cohort.outcome.count(events)}.",
            kind="too-few-events",
        )
    edges = _edges(model, patients)
    corrections = {name: _Correction.fit(part, edges) for name, part in usable.items()}
    borrowed = {name: donor for name in model.card.scores if name not in usable and (donor := _donor(name, usable))}
    corrections |= {name: replace(corrections[donor], reference=None) for name, donor in borrowed.items()}
    folds = deepcopy(model.folds)
    for number, fold in folds.items():
        for name in model.card.scores:
            correction = corrections.get(name) or _Correction.none(model.folds[number].readout, name, edges)
            correction.apply(fold.readout, name, edges)

    record = Recalibration(
        cohort=cohort,
        patients=len(patients),
        deaths=events,
        slopes={name: correction.slope for name, correction in corrections.items()},
        checks={name: _cross_validated(model, usable[name], name, seed) for name in SETS if name in usable},
        borrowed=borrowed,
        patient_digests=patient_digests(patients),
    )
    described = {
        "title": f"{own.title}, recalibrated on {cohort.title}",
        "simulated": own.simulated or cohort.simulated,
    }
    description = own.crediting(cohort).model_copy(update=described)
    changed = {"cohort": description, "bins": dict.fromkeys(folds, edges.tolist())}
    heldout = pd.concat(
        _rescored(
            part.assign(risk=(part["risk"] * record.slopes.get(observed, 1)).round(5)), folds[fold].readout, observed
        )
        for (fold, observed), part in model.heldout.groupby(["fold", "observed"])
    )
    card = model.card.model_copy(update=changed | {"recalibration": record})
    return replace(model, card=card, folds=folds, heldout=heldout.sort_index())


def _edges(model: Checkpoint, patients: pd.DataFrame) -> Tensor:
    """The model's time bins, squeezed if the local follow-up runs out sooner. No curve goes beyond what was seen."""
    edges = torch.tensor(min(model.card.bins.values(), key=lambda own: own[-1]))
    if (horizon := patients["time"].nlargest(_STILL_FOLLOWED).min()) <= 0:
        raise FlowSurvError("Nearly every patient has a time of 0, so there is no follow-up to recalibrate on.")
    return edges / edges[-1] * min(float(edges[-1]), horizon)


def _donor(inputs: str, fitted: Collection[str]) -> str | None:
    """The largest fitted part of this set. What is wrong with one input's curves says nothing about another's."""
    parts = sorted(input_sets(members_of(inputs)), key=lambda name: -len(members_of(name)))
    return next((name for name in parts if name in fitted), None)


def _cross_validated(model: Checkpoint, rows: pd.DataFrame, inputs: str, seed: int) -> Check:
    dealt = rows.assign(fold=deal_folds(rows["event"].to_numpy(), FOLDS, seed))
    readout, parts = next(iter(model.folds.values())).readout, []
    for fold, scored in dealt.groupby("fold"):
        learned = dealt[dealt["fold"] != fold]
        edges = _edges(model, learned)
        correction = _Correction.fit(learned, edges)
        scored = scored.assign(risk=scored["risk"] * correction.slope)
        parts.append(_rescored(scored, correction.apply(deepcopy(readout), inputs, edges), inputs))
    after = pd.concat(parts).loc[rows.index]
    # Both are judged at the same months: those that every fold's follow-up reaches.
    months = [name for name in YEARS | CURVE_MONTHS if name in rows]
    before = rows.assign(**rows[months].where(after[months].notna()))
    return Check(
        patients=len(rows), deaths=rows["event"].sum(), before=calibration_of(before), after=calibration_of(after)
    )


def _rescored(rows: pd.DataFrame, readout: Readout, inputs: str) -> pd.DataFrame:
    """The rows with the percentile and the survival that this readout gives to their risks."""
    months = {name: month for name, month in (YEARS | CURVE_MONTHS).items() if name in rows}
    risk, times = (readout.edges.new_tensor(list(values)) for values in (rows["risk"], months.values()))
    survival = readout.survival(risk, inputs, times).where(times <= readout.edges[-1], torch.nan)
    columns = dict(zip(months, survival.T.cpu().double().numpy().round(3), strict=True))
    return rows.assign(percentile=readout.percentile(risk, inputs).cpu().double().numpy().round(2), **columns)
