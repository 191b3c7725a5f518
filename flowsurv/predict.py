"""Survival curves for cases, from any subset of their inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowsurv.checkpoint import Checkpoint
from flowsurv.errors import FlowSurvError
from flowsurv.genes.coverage import Coverage
from flowsurv.input_sets import members_of, set_name
from flowsurv.intake.case import Case, as_inputs
from flowsurv.model.batches import Summarised
from flowsurv.model.readout import BAND


@dataclass(frozen=True)
class Prediction:
    """`times` are months from diagnosis, up to where the training cohort's follow-up runs out.

    The band (`lower`, `upper`) holds 90% of the ensemble's members and, with a modality missing, of the flow's draws
    for it. It is not a confidence interval.
    """

    case_id: str
    inputs: str
    risk: float
    """Log hazard ratio against an average training patient. Higher means earlier death."""
    percentile: float
    """From 0 to 100, among the training patients on the same inputs."""
    times: list[float]
    survival: list[float]
    lower: list[float]
    upper: list[float]
    warnings: list[str]
    recovered: str | None
    fold: int | None
    """For one of the model's own patients, the one fold model that was used."""
    gene_unit: str | None = None
    gene_reference: str | None = None
    gene_coverage: Coverage | None = None
    """With genes among the inputs: what the RNA was read as and placed against, and which features were known."""

    def at(self, months: float) -> float | None:
        """None beyond the follow-up."""
        return float(np.interp(months, self.times, self.survival)) if months <= self.times[-1] else None

    @property
    def median(self) -> float | None:
        """Months; None if the curve stays above one half."""
        return float(np.interp(-0.5, -np.array(self.survival), self.times)) if self.survival[-1] <= 0.5 else None


class Predictor:
    """Cases encoded once. Predicting from another subset of their inputs redoes nothing about the slide."""

    def __init__(self, model: Checkpoint, cases: Sequence[Case]) -> None:
        self.model, self.cases = model, cases
        inputs = as_inputs(cases, model.card.layout)
        self._folds = []
        for fold, network in model.folds.items():
            if rows := [row for row, case in enumerate(cases) if case.fold in (None, fold)]:
                self._folds.append((network, rows, Summarised(network, inputs[torch.tensor(rows)]).encode(network)))

    @torch.no_grad()
    def predict(self, inputs: str) -> list[Prediction]:
        """One prediction a case, from `inputs` (such as `slide+genes`) alone."""
        if not inputs or any(set(members_of(inputs)).difference(members_of(case.inputs)) for case in self.cases):
            raise FlowSurvError(f"Cannot predict from '{inputs}': the case has {self.cases[0].inputs}.")
        inputs = set_name(members_of(inputs))
        times = _time_grid(min(edges[-1] for edges in self.model.card.bins.values()))
        by_case: list[list[tuple[Tensor, ...]]] = [[] for _ in self.cases]
        for network, rows, encoded in self._folds:
            readout, grid = network.readout, times.to(network.device)
            risk = network.risk(encoded, inputs)
            drawn = (risk[..., None] + network.shifts(encoded, inputs)).transpose(0, 1).flatten(1)
            results = (
                risk.mean(0),
                readout.percentile(risk.mean(0), inputs),
                readout.survival(risk, inputs, grid).mean(0),
                readout.survival(drawn, inputs, grid),
            )
            for row, *result in zip(rows, *(values.cpu() for values in results), strict=True):
                by_case[row].append(tuple(result))
        return [self._join(case, inputs, times, folds) for case, folds in zip(self.cases, by_case, strict=True)]

    def _join(self, case: Case, inputs: str, times: Tensor, folds: list[tuple[Tensor, ...]]) -> Prediction:
        risk, percentile, curves, drawn = (torch.stack(values).double().numpy() for values in zip(*folds, strict=True))
        survival = curves.mean(0)
        lower, upper = np.quantile(drawn, [0.5 - BAND / 2, 0.5 + BAND / 2], axis=(0, 1))
        genes = case.genes if "genes" in members_of(inputs) else None
        return Prediction(
            case_id=case.case_id,
            inputs=inputs,
            risk=round(float(risk.mean()), 5),
            percentile=round(float(percentile.mean()), 2),
            times=times.double().numpy().round(4).tolist(),
            survival=survival.round(5).tolist(),
            lower=np.minimum(lower, survival).round(5).tolist(),
            upper=np.maximum(upper, survival).round(5).tolist(),
            warnings=[*case.warnings(inputs), *self.model.card.doubts(inputs)],
            recovered=self._folds[0][0].missing(inputs),
            fold=case.fold,
            gene_unit=genes.unit if genes else None,
            gene_reference=genes.reference if genes else None,
            gene_coverage=genes.coverage if genes else None,
        )


def _time_grid(horizon: float) -> Tensor:
    """Whole months, or finer steps where follow-up is shorter than a year."""
    return torch.arange(int(horizon) + 1.0) if horizon >= 12 else torch.linspace(0, horizon, 25)
