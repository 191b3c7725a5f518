"""Cox models on predictions: hazard ratios between risk groups, and calibration."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from flowsurv.metrics.concordance import Estimate
from flowsurv.metrics.kaplan_meier import kaplan_meier


def _coefficients(rows: pd.DataFrame, covariates: pd.DataFrame, strata: list[str] | None = None) -> pd.DataFrame | None:
    """Value, lower and upper limit for each covariate, on the complete rows. None if the fit has no finite answer."""
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError, ConvergenceWarning

    table = rows[["time", "event", *(strata or [])]].join(covariates).dropna()
    if not table["event"].any() or (table[covariates.columns].nunique() < 2).any():
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            summary = CoxPHFitter().fit(table, "time", "event", strata=strata).summary
        except (ConvergenceError, ConvergenceWarning):
            return None
    return summary[["coef", "coef lower 95%", "coef upper 95%"]].set_axis(list(Estimate.model_fields), axis=1)


def hazard_ratios(rows: pd.DataFrame, group: np.ndarray, adjust: Sequence[str] = ()) -> dict[int, Estimate | None]:
    """Each risk group against the lowest, adjusted for the numeric columns in `adjust`. None: not estimable."""
    rows = rows.reset_index(drop=True)
    lowest, *others = np.unique(group).tolist()
    with_deaths = set(group[rows["event"].to_numpy(bool)].tolist())
    estimable = [number for number in others if {lowest, number} <= with_deaths]
    columns = pd.DataFrame({f"group {number}": group == number for number in estimable}, dtype=float)
    used = np.isin(group, [lowest, *estimable])
    fitted = _coefficients(rows[used], columns.join(rows[list(adjust)])) if estimable else None
    return {
        number: Estimate(**np.exp(fitted.loc[f"group {number}"]))
        if fitted is not None and number in estimable
        else None
        for number in others
    }


def calibration_slope(rows: pd.DataFrame, survival: np.ndarray) -> Estimate | None:
    """The Cox coefficient of log(−log predicted survival), within folds. Below 1, predictions are too extreme."""
    log_hazard = pd.DataFrame({"slope": np.log(-np.log(survival.clip(1e-3, 1 - 1e-3)))}, index=rows.index)
    fitted = _coefficients(rows, log_hazard, ["fold"])
    return None if fitted is None else Estimate(**fitted.loc["slope"].round(5))


def calibration_table(rows: pd.DataFrame, survival: np.ndarray, month: float, groups: int = 5) -> pd.DataFrame:
    """Mean predicted against Kaplan-Meier survival at `month`, for patients grouped by their prediction."""
    known = rows.assign(predicted=survival).dropna(subset="predicted")
    table = []
    for _, part in known.groupby((known["predicted"].rank(pct=True) * groups).map(np.ceil)):
        curve = kaplan_meier(part["time"].to_numpy(), part["event"].to_numpy(bool))
        step = np.searchsorted(curve.times, month, side="right") - 1
        followed = part["time"].max() >= month or curve.survival[step] == 0
        observed = [values[step] if followed else np.nan for values in (curve.survival, curve.lower, curve.upper)]
        table.append([len(part), part["predicted"].mean(), *observed])
    return pd.DataFrame(table, columns=["patients", "predicted", "observed", "lower", "upper"])
