"""Scored patients broken down: by risk group, by clinical subgroup, and one at a time."""

import numpy as np
import pandas as pd

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.covariates import Covariates
from flowsurv.metrics.calibration import CURVE_MONTHS, YEARS
from flowsurv.metrics.concordance import c_index, cells
from flowsurv.metrics.kaplan_meier import GROUP_NAMES, kaplan_meier, risk_group
from flowsurv.metrics.regression import hazard_ratios
from flowsurv.validation.added_value import adjusters, regressors

EVERYONE = "All patients"


def subgroups(rows: pd.DataFrame, covariates: Covariates) -> dict[str, pd.Series]:
    """Which rows are in each subgroup, for the covariates and the cancer types that divide these patients."""
    splits = [covariate.splits(rows) for covariate in covariates]
    if "type" in rows:
        splits.append({f"Type {kind}": rows["type"] == kind for kind in sorted(set(rows["type"].dropna()) - {""})})
    found = {EVERYONE: pd.Series(True, index=rows.index)}
    for split in splits:
        filled = {name: chosen for name, chosen in split.items() if chosen.any()}
        found |= filled if len(filled) > 1 else {}
    return found


def group_table(rows: pd.DataFrame, groups: int, covariates: Covariates) -> pd.DataFrame:
    """A row for each risk group that has patients. Hazard ratios are against the first row."""
    group, adjust = risk_group(rows["percentile"].to_numpy(), groups), adjusters(rows, covariates)
    plain, adjusted = hazard_ratios(rows, group), hazard_ratios(rows, group, regressors(rows, adjust)) if adjust else {}
    table = []
    for number, part in rows.groupby(group):
        median = kaplan_meier(part["time"].to_numpy(), part["event"].to_numpy()).median
        row = {"group": GROUP_NAMES[groups][number], **_counts(part), "median_months": median}
        table.append(row | cells(plain.get(number), "hazard_ratio") | cells(adjusted.get(number), "adjusted"))
    return pd.DataFrame(table)


def subgroup_table(rows: pd.DataFrame, covariates: Covariates) -> pd.DataFrame:
    """The hazard ratio is for the patients above the model's median risk against those below it."""
    table = []
    for name, chosen in subgroups(rows, covariates).items():
        part = rows[chosen]
        ratio = hazard_ratios(part, risk_group(part["percentile"].to_numpy(), 2)).get(1)
        table.append(
            {"subgroup": name} | _counts(part) | cells(ratio, "hazard_ratio") | cells(c_index(part), "c_index")
        )
    return pd.DataFrame(table)


def with_and_without(rows: pd.DataFrame, full: str, reduced: str, groups: int) -> pd.DataFrame:
    """The patients who have all of `full`: their percentile and risk group from it, and from `reduced`."""
    whole, part = (rows[(rows["inputs"] == name) & (rows["observed"] == name)] for name in (full, reduced))
    table = whole[["case_id", "time", "event", "percentile"]].merge(
        part[["case_id", "percentile"]], on="case_id", suffixes=("_with", "_without")
    )
    for side in ("with", "without"):
        table[f"group_{side}"] = np.array(GROUP_NAMES[groups])[
            risk_group(table[f"percentile_{side}"].to_numpy(), groups)
        ]
    return table


def scored_curves(model: Checkpoint, rows: pd.DataFrame) -> pd.DataFrame:
    """One patient's curve for each set of the inputs that they have, a column each, indexed by month.

    Held-out rows hold only three points of a curve. The rest is redrawn from the risk, by the fold that scored it.
    """
    rows = rows[rows["inputs"] == rows["observed"]].set_index("inputs")
    if set(CURVE_MONTHS) <= set(rows.columns):
        return rows[list(CURVE_MONTHS)].T.set_axis(list(CURVE_MONTHS.values())).dropna()
    readout = model.folds[int(rows["fold"].iloc[0])].readout
    months = np.union1d(np.linspace(0, float(readout.edges[-1]), 97), list(YEARS.values()))
    months = months[months <= float(readout.edges[-1])]
    curves = {}
    for inputs, row in rows.iterrows():
        drawn = readout.survival(readout.edges.new_tensor([row["risk"]]), str(inputs), readout.edges.new_tensor(months))
        curves[inputs] = _through(months, drawn[0].cpu().double().numpy(), row[list(YEARS)].rename(YEARS).dropna())
    return pd.DataFrame(curves, index=months)


def _through(months: np.ndarray, curve: np.ndarray, known: pd.Series) -> np.ndarray:
    """The curve of a mean risk is steeper than the members' mean curve, so it is bent to meet the stored values."""
    if known.empty:
        return curve
    stored, drawn = np.clip([known.to_numpy(float), np.interp(known.index, months, curve)], 1e-30, 1 - 1e-6)
    power = np.log(np.maximum(stored, 4e-4)) / np.log(drawn)  # A stored 0 is a rounded one.
    return np.minimum.accumulate(curve ** np.interp(months, known.index, power))


def _counts(rows: pd.DataFrame) -> dict[str, int]:
    return {"patients": len(rows), "deaths": int(rows["event"].sum())}
