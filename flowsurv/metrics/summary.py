"""Every measure of one input set's predictions."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from flowsurv.metrics.calibration import CURVE_MONTHS, YEARS, Calibration, calibration_of, reached
from flowsurv.metrics.censored import auc, integrated_brier_terms, uno_c
from flowsurv.metrics.concordance import Estimate, c_index, resample
from flowsurv.metrics.kaplan_meier import log_rank_p, risk_group
from flowsurv.metrics.regression import hazard_ratios


class AddedValue(BaseModel):
    """What the score from the slide, the genes or both adds to the covariates, in the patients who have them all."""

    adjusted_for: list[str]
    patients: int
    events: int
    hazard_ratio: Estimate | None
    """For one standard deviation of the score, in a Cox model that also holds the covariates."""
    likelihood_ratio: float | None
    """The chi-squared statistic of that model against one of the covariates alone, on one degree of freedom."""
    likelihood_ratio_p: float | None
    clinical_model: Literal["trained", "cross-validated"]
    """Whether the two C-indexes are those of the model's own input sets, or of Cox models fitted in this cohort."""
    clinical_c_index: Estimate | None
    combined_c_index: Estimate | None
    c_index_gain: Estimate | None


class Measures(Calibration):
    """None means not estimable."""

    patients: int
    deaths: int
    """The number of events, whatever the endpoint."""
    added_value: AddedValue | None
    """None for the covariates alone, and where the patients have none."""
    c_index: Estimate | None
    c_index_by_type: dict[str, Estimate | None]
    uno_c: float | None
    auc: dict[int, float | None]
    """By month."""
    brier_months: float
    brier: float | None
    brier_minus_kaplan_meier: Estimate | None
    """Below 0, the predictions beat giving everyone the training patients' curve."""
    log_rank_p: float | None
    hazard_ratio: Estimate | None
    """Above against below the model's median risk, as is the log-rank test."""


def brier_by_patient(rows: pd.DataFrame, curves: pd.DataFrame) -> np.ndarray:
    """The terms of the integrated Brier score of `curves`, which has a row for each of `rows`."""
    if len(months := reached(rows, CURVE_MONTHS)) < 2:
        return np.full(len(rows), np.nan)
    time, event = rows["time"].to_numpy(float), rows["event"].to_numpy(bool)
    return integrated_brier_terms(time, event, curves[list(months)].to_numpy(float), np.array(list(months.values())))


def mean_with_interval(terms: np.ndarray) -> Estimate | None:
    return Estimate.of(resample(len(terms), seed=0) @ terms / len(terms))


def measure(rows: pd.DataFrame, average_curves: pd.DataFrame, added_value: AddedValue | None = None) -> Measures:
    """`average_curves` has the training patients' curve for each row. The Brier score needs `CURVE_MONTHS` in both."""
    until = max(reached(rows, CURVE_MONTHS | YEARS).values(), default=0.0)
    folds = [
        (part["time"].to_numpy(float), part["event"].to_numpy(bool), part["risk"].to_numpy(float))
        for _, part in rows.groupby("fold")
    ]
    errors, group = brier_by_patient(rows, rows), risk_group(rows["percentile"].to_numpy(), 2)
    return Measures(
        **dict(calibration_of(rows)),
        patients=len(rows),
        deaths=rows["event"].sum(),
        added_value=added_value,
        c_index=c_index(rows),
        c_index_by_type={str(kind): c_index(part) for kind, part in rows.groupby("type")} if "type" in rows else {},
        uno_c=_mean([uno_c(*fold, until) for fold in folds]),
        auc={month: _mean([auc(*fold, month) for fold in folds]) for month in YEARS.values()},
        brier_months=until,
        brier=_mean(errors.tolist()),
        brier_minus_kaplan_meier=mean_with_interval(errors - brier_by_patient(rows, average_curves)),
        log_rank_p=log_rank_p(rows, group),
        hazard_ratio=hazard_ratios(rows, group).get(1),
    )


def measures_table(measures: Mapping[str, Measures]) -> pd.DataFrame:
    """One row an input set, with nested names joined by `_`. The calibration groups are left out."""
    rows = [{"inputs": name} | own.model_dump(mode="json", exclude={"calibration"}) for name, own in measures.items()]
    table = pd.json_normalize(rows, sep="_").dropna(how="all", axis=1).rename(columns={"deaths": "events"})
    table = table.rename(columns=lambda name: name.removesuffix("_value"))
    leading = ("inputs", "patients", "events", "c_index", "observed_expected", "added_value")
    order = [name for start in leading for name in table if name.startswith(start) and "_by_month" not in name]
    table = table[list(dict.fromkeys([*order, *table]))]
    return table.map(lambda cell: ", ".join(cell) if isinstance(cell, list) else cell)


def _mean(values: list[float]) -> float | None:
    known = [value for value in values if np.isfinite(value)]
    return round(float(np.mean(known)), 5) if known else None
