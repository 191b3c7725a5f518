"""Every measure of one input set's predictions."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from flowsurv.metrics.censored import auc, integrated_brier_terms, uno_c
from flowsurv.metrics.concordance import Estimate, c_index, resample
from flowsurv.metrics.kaplan_meier import log_rank_p, risk_group
from flowsurv.metrics.regression import calibration_slope, calibration_table, hazard_ratios

CURVE_MONTHS = {f"month_{month}": float(month) for month in range(0, 61, 3)}
"""The survival columns that the Brier score is integrated over."""


class Measures(BaseModel):
    """None means not estimable."""

    patients: int
    deaths: int
    c_index: Estimate | None
    c_index_by_type: dict[str, Estimate | None]
    uno_c: float | None
    auc: dict[int, float | None]
    """By month."""
    brier_months: float
    brier: float | None
    brier_minus_kaplan_meier: Estimate | None
    """Below 0, the predictions beat giving everyone the training patients' curve."""
    calibration_month: float
    calibration_slope: Estimate | None
    calibration: list[dict[str, float | None]]
    log_rank_p: float | None
    hazard_ratio: Estimate | None
    """Above against below the training patients' median risk, as is the log-rank test."""


def curve_months(rows: pd.DataFrame) -> dict[str, float]:
    """Those of `CURVE_MONTHS` that both the predictions and these patients' follow-up reach."""
    return {
        name: month for name, month in CURVE_MONTHS.items() if rows[name].notna().all() and month < rows["time"].max()
    }


def brier_by_patient(rows: pd.DataFrame, curves: pd.DataFrame) -> np.ndarray:
    """The terms of the integrated Brier score of `curves`, which has a row for each of `rows`."""
    if len(months := curve_months(rows)) < 2:
        return np.full(len(rows), np.nan)
    time, event = rows["time"].to_numpy(float), rows["event"].to_numpy(bool)
    return integrated_brier_terms(time, event, curves[list(months)].to_numpy(float), np.array(list(months.values())))


def mean_with_interval(terms: np.ndarray) -> Estimate | None:
    return Estimate.of(resample(len(terms), seed=0) @ terms / len(terms))


def measure(rows: pd.DataFrame, average_curves: pd.DataFrame) -> Measures:
    """`rows` are held-out rows with `CURVE_MONTHS`; `average_curves` has the training patients' curve for each."""
    months = curve_months(rows) or {"month_0": 0.0}
    until = max(months.values())
    landmark = min(until, 36.0)
    predicted = rows[f"month_{landmark:.0f}"].to_numpy(float)
    folds = [
        (part["time"].to_numpy(float), part["event"].to_numpy(bool), part["risk"].to_numpy(float))
        for _, part in rows.groupby("fold")
    ]
    errors, group = brier_by_patient(rows, rows), risk_group(rows["percentile"].to_numpy(), 2)
    table = calibration_table(rows, predicted, landmark).round(4)
    return Measures(
        patients=len(rows),
        deaths=rows["event"].sum(),
        c_index=c_index(rows),
        c_index_by_type={str(kind): c_index(part) for kind, part in rows.groupby("type")} if "type" in rows else {},
        uno_c=_mean([uno_c(*fold, until) for fold in folds]),
        auc={month: _mean([auc(*fold, month) for fold in folds]) for month in (12, 36, 60)},
        brier_months=until,
        brier=_mean(errors.tolist()),
        brier_minus_kaplan_meier=mean_with_interval(errors - brier_by_patient(rows, average_curves)),
        calibration_month=landmark,
        calibration_slope=calibration_slope(rows, predicted),
        calibration=table.astype(object).where(table.notna(), None).to_dict("records"),
        log_rank_p=log_rank_p(rows, group),
        hazard_ratio=hazard_ratios(rows, group).get(1),
    )


def _mean(values: list[float]) -> float | None:
    known = [value for value in values if np.isfinite(value)]
    return round(float(np.mean(known)), 5) if known else None
