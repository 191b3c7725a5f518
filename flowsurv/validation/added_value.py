"""Does the model add to what is already known of a patient, such as the stage?"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from flowsurv.cohorts.covariates import Covariate, Covariates
from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.input_sets import members_of, set_name
from flowsurv.metrics.concordance import Estimate, fold_mean_samples
from flowsurv.metrics.regression import fit_cox, hazard_ratio
from flowsurv.metrics.summary import AddedValue

_SCORE = "the model's score"


def adjusters(rows: pd.DataFrame, covariates: Covariates) -> Covariates:
    """The covariates that vary, as many as leave more than half of the patients with all of them known.

    Those with ordered levels, such as the stage, have the first claim.
    """
    chosen, complete = set(), pd.Series(True, index=rows.index)
    for covariate in sorted(covariates, key=lambda one: one.kind != "ordered"):
        values = rows.reindex(columns=covariate.columns)
        known = complete & values.notna().all(axis=1)
        if known.mean() > 0.5 and values[known].nunique().max() > 1:
            chosen.add(covariate.name)
            complete = known
    return Covariates([covariate for covariate in covariates if covariate.name in chosen])


def regressors(rows: pd.DataFrame, covariates: Covariates) -> pd.DataFrame:
    """The columns that adjust a Cox model. Each level but the first has its own, so no shape of effect is assumed."""

    def of(covariate: Covariate) -> pd.DataFrame:
        if covariate.kind != "ordered":
            return rows[covariate.regressors]
        values = rows[covariate.name]
        return pd.get_dummies(values, prefix=covariate.name, drop_first=True, dtype=float).where(values.notna())

    return pd.concat([rows[[]], *map(of, covariates)], axis=1)


def added_values(rows: pd.DataFrame, covariates: Covariates, taken: Covariates) -> dict[str, AddedValue]:
    """By input set, from the rows of every set. `covariates` are the cohort's, and `taken` the model's.

    `genes` and `genes+clinical` get the same answer, which is about the score from the genes.
    """
    by_inputs = {str(name): part.set_index("case_id", drop=False) for name, part in rows.groupby("inputs")}
    found = {}
    for name, part in by_inputs.items():
        if "clinical" in members_of(name) or not (adjust := adjusters(part, covariates)):
            continue
        both, design = set_name([*members_of(name), "clinical"]), regressors(part, adjust).dropna()
        part = part.loc[design.index]
        score = ((part["risk"] - part["risk"].mean()) / part["risk"].std()).to_frame(_SCORE)
        if trained := set(adjust.names) <= set(taken.names):
            risks = [by_inputs[one].loc[part.index] for one in ("clinical", both)]
        else:
            risks = [_cross_validated(part, columns) for columns in (design, design.join(score))]
        clinical, combined = (fold_mean_samples(own.reset_index(drop=True)) for own in risks)
        full, reduced = (fit_cox(part, columns, design, by_fold=True) for columns in (score, score[[]]))
        statistic = max(0.0, 2 * (full.log_likelihood - reduced.log_likelihood)) if full and reduced else None
        found[name] = found[both] = AddedValue(
            adjusted_for=adjust.names,
            patients=len(part),
            events=part["event"].sum(),
            hazard_ratio=hazard_ratio(full, _SCORE),
            likelihood_ratio=None if statistic is None else round(statistic, 5),
            likelihood_ratio_p=None if statistic is None else chdtrc(1, statistic),
            clinical_model="trained" if trained else "cross-validated",
            clinical_c_index=Estimate.of(clinical),
            combined_c_index=Estimate.of(combined),
            c_index_gain=Estimate.of(combined - clinical),
        )
    return found


def _cross_validated(rows: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """The rows with each patient's risk from a Cox model of the other folds. Without a fit, all get the same risk."""
    if rows["fold"].nunique() == 1:
        rows = rows.assign(fold=deal_folds(rows["event"].to_numpy(), FOLDS, seed=0))
    rows, columns = rows.assign(risk=0.0), columns.fillna(0)
    for fold in np.unique(rows["fold"]):
        scored = rows["fold"] == fold
        if fit := fit_cox(rows, columns[~scored][[]], columns[~scored]):
            weights = fit.coefficients["value"]
            rows.loc[scored, "risk"] = columns.loc[scored, weights.index] @ weights
    return rows
