"""Cox models on predictions: hazard ratios between risk groups, and calibration."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowsurv.metrics.concordance import Estimate, cells
from flowsurv.metrics.kaplan_meier import kaplan_meier

_WIDEST = 10.0
"""A coefficient whose interval spans more than this, per standard deviation, is running off to infinity."""
_SLIGHT_PENALTY = 0.01


class CoxFit(NamedTuple):
    coefficients: pd.DataFrame
    """The value, lower and upper limit for each column."""
    log_likelihood: float


def fit_cox(
    rows: pd.DataFrame, columns: pd.DataFrame, adjust: pd.DataFrame | None = None, by_fold: bool = False
) -> CoxFit | None:
    """On the rows that have every value. None if a coefficient of `columns` has no finite estimate.

    Those of `adjust` get a very slight penalty, so that a level without events does not spoil the fit.
    """
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError

    strata = ["fold"] * by_fold
    values = pd.concat([columns, adjust], axis=1).dropna()
    values = values.loc[:, values.nunique() > 1]
    if values.empty or not rows.loc[values.index, "event"].any() or not columns.columns.isin(values.columns).all():
        return None
    penalties = np.where(values.columns.isin(columns.columns), 0, _SLIGHT_PENALTY / len(values))
    table = values.set_axis([f"x{place}" for place in range(values.shape[1])], axis=1)
    with warnings.catch_warnings(action="ignore"):
        try:
            fitted = CoxPHFitter(penalizer=penalties).fit(
                table.join(rows[["time", "event", *strata]]), "time", "event", strata=strata or None
            )
        except ConvergenceError:
            return None
    found = pd.concat([fitted.params_, fitted.confidence_intervals_], axis=1)
    found = found.set_axis(values.columns).set_axis(list(Estimate.model_fields), axis=1)
    spans = ((found["upper"] - found["lower"]) * values.std())[columns.columns]
    return CoxFit(found, float(fitted.log_likelihood_)) if (spans < _WIDEST).all() else None


def hazard_ratio(fit: CoxFit | None, column: str) -> Estimate | None:
    return Estimate(**np.exp(fit.coefficients.loc[column]).round(5)) if fit else None


def hazard_ratios(
    rows: pd.DataFrame, group: np.ndarray, adjust: pd.DataFrame | None = None
) -> dict[int, Estimate | None]:
    """Each risk group against the lowest, adjusted for the columns of `adjust`. None: not estimable."""
    lowest, *others = np.unique(group).tolist()
    with_events = set(group[rows["event"].to_numpy(bool)].tolist())
    estimable = [number for number in others if {lowest, number} <= with_events]
    columns = pd.DataFrame({f"group {number}": group == number for number in estimable}, rows.index, dtype=float)
    fit = fit_cox(rows, columns[np.isin(group, [lowest, *estimable])], adjust) if estimable else None
    return {number: hazard_ratio(fit, f"group {number}") if number in estimable else None for number in others}


def calibration_slope(rows: pd.DataFrame, survival: np.ndarray) -> Estimate | None:
    """The Cox coefficient of log(−log predicted survival), within folds. Below 1, predictions are too extreme."""
    log_hazard = pd.DataFrame({"slope": np.log(-np.log(survival.clip(1e-3, 1 - 1e-3)))}, index=rows.index)
    fit = fit_cox(rows, log_hazard, by_fold=True)
    return Estimate(**fit.coefficients.loc["slope"].round(5)) if fit else None


def observed_survival(rows: pd.DataFrame, month: float) -> Estimate | None:
    """The Kaplan-Meier estimate. None if nobody was followed for so long, unless all have had the event."""
    curve = kaplan_meier(rows["time"].to_numpy(), rows["event"].to_numpy(bool))
    step = np.searchsorted(curve.times, month, side="right") - 1
    if rows["time"].max() < month and curve.survival[step] > 0:
        return None
    return Estimate(value=curve.survival[step], lower=curve.lower[step], upper=curve.upper[step])


def calibration_table(rows: pd.DataFrame, survival: np.ndarray, month: float, groups: int = 5) -> pd.DataFrame:
    """Mean predicted against Kaplan-Meier survival at `month`, for patients grouped by their prediction."""
    known = rows.assign(predicted=survival).dropna(subset="predicted")
    table = [
        {"patients": len(part), "predicted": part["predicted"].mean()}
        | cells(observed_survival(part, month), "observed", prefix="")
        for _, part in known.groupby((known["predicted"].rank(pct=True) * groups).map(np.ceil))
    ]
    return pd.DataFrame(table, columns=["patients", "predicted", "observed", "lower", "upper"])
