"""Whether predicted survival is what the patients went on to have."""

from collections.abc import Mapping

import pandas as pd
from pydantic import BaseModel

from flowsurv.metrics.concordance import Estimate
from flowsurv.metrics.regression import calibration_slope, calibration_table, observed_survival

YEARS = {"survival_1y": 12, "survival_3y": 36, "survival_5y": 60}
"""The survival columns of held-out rows, with their months."""
CURVE_MONTHS = {f"month_{month}": float(month) for month in range(0, 61, 3)}
"""The further columns of a scored cohort, over which the Brier score is integrated."""
_USUAL_MONTH = 36.0


class ObservedExpected(Estimate):
    """The share of patients with the event by `month`, over the share predicted. Above 1, the model is too hopeful."""

    month: float
    predicted_survival: float
    observed_survival: Estimate


class Calibration(BaseModel):
    """At three years, or at the last month before that which the predictions and the follow-up reach."""

    calibration_month: float
    observed_expected: ObservedExpected | None
    observed_expected_by_month: dict[int, ObservedExpected | None]
    """At one, three and five years."""
    calibration_slope: Estimate | None
    calibration: list[dict[str, float | None]]
    """The rows of a `calibration_table`."""


def reached(rows: pd.DataFrame, months: Mapping[str, float]) -> dict[str, float]:
    """Those of these survival columns that both the predictions and the patients' follow-up reach."""
    return {
        name: month
        for name, month in months.items()
        if name in rows and rows[name].notna().all() and month < rows["time"].max()
    }


def observed_expected(rows: pd.DataFrame, column: str, month: float) -> ObservedExpected | None:
    """The interval is that of the Kaplan-Meier estimate. None without an event by then, or without predictions."""
    observed, predicted = observed_survival(rows, month), rows[column].mean(skipna=False)
    if observed is None or observed.value == 1 or not predicted < 1:
        return None
    value, lower, upper = (
        round((1 - s) / (1 - predicted), 5) for s in (observed.value, observed.upper, observed.lower)
    )
    shown = Estimate(**{name: round(share, 5) for name, share in observed})
    return ObservedExpected(
        value=value,
        lower=lower,
        upper=upper,
        month=month,
        predicted_survival=round(predicted, 5),
        observed_survival=shown,
    )


def calibration_of(rows: pd.DataFrame) -> Calibration:
    columns = {month: name for name, month in reached(rows, CURVE_MONTHS | YEARS).items() if month <= _USUAL_MONTH}
    month = max(columns, default=0.0)
    rows = rows.assign(predicted=rows[columns[month]] if columns else float("nan"))
    predicted = rows["predicted"].to_numpy(float)
    table = calibration_table(rows, predicted, month).round(4)
    return Calibration(
        calibration_month=month,
        observed_expected=observed_expected(rows, "predicted", month),
        observed_expected_by_month={end: observed_expected(rows, name, end) for name, end in YEARS.items()},
        calibration_slope=calibration_slope(rows, predicted),
        calibration=table.astype(object).where(table.notna(), None).to_dict("records"),
    )
