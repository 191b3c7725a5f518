"""What a score adds to the stage, against scikit-survival and a likelihood that is written out here."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import chi2
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from flowsurv.cohorts.covariates import Covariate, Covariates
from flowsurv.reporting.subgroups import subgroups
from flowsurv.validation.added_value import added_values, adjusters

STAGE, NONE = Covariates([Covariate.built_in("stage")]), Covariates([])


def patients(own_effect):
    """The score knows the stage, and something else, which matters by `own_effect`."""
    rng = np.random.default_rng(0)
    stage, own = rng.integers(1, 5, 300).astype(float), rng.normal(size=300)
    time, event = rng.exponential(40 * np.exp(-0.6 * stage - own_effect * own)), rng.random(300) < 0.8
    columns = {"time": time, "event": event, "stage": stage, "risk": 0.6 * stage + 0.5 * own}
    return pd.DataFrame({"case_id": np.arange(300).astype(str), "fold": -1, "inputs": "genes", **columns})


def cox(rows, columns):
    """The coefficients and the partial log-likelihood."""
    fitted = CoxPHSurvivalAnalysis().fit(columns, Surv.from_dataframe("event", "time", rows))
    score, time = fitted.predict(columns), rows["time"].to_numpy()
    return fitted.coef_, sum(score[i] - logsumexp(score[time >= time[i]]) for i in np.flatnonzero(rows["event"]))


def test_the_hazard_ratio_the_test_and_the_gain_match_their_references():
    rows = patients(0.5)
    sets = [rows, rows.assign(inputs="clinical", risk=rows["stage"]), rows.assign(inputs="genes+clinical")]
    added = added_values(pd.concat(sets), STAGE, STAGE)["genes"]

    stages = pd.get_dummies(rows["stage"], drop_first=True).to_numpy(float)
    (coefficients, full), (_, reduced) = cox(rows, np.c_[rows["risk"] / rows["risk"].std(), stages]), cox(rows, stages)
    assert added.hazard_ratio.value == pytest.approx(np.exp(coefficients[0]), rel=1e-3)
    assert added.likelihood_ratio == pytest.approx(2 * (full - reduced), rel=1e-3)
    assert added.likelihood_ratio_p == pytest.approx(chi2.sf(added.likelihood_ratio, 1), rel=1e-3)
    combined, clinical = (
        concordance_index_censored(rows["event"], rows["time"], rows[x])[0] for x in ("risk", "stage")
    )
    assert added.c_index_gain.value == pytest.approx(combined - clinical, abs=1e-4)
    assert added.c_index_gain.lower > 0


def test_a_score_that_only_repeats_the_stage_adds_nothing():
    idle, useful = (added_values(patients(effect), STAGE, NONE)["genes"] for effect in (0, 0.7))
    assert idle.clinical_model == "cross-validated"
    assert idle.hazard_ratio.lower < 1 < idle.hazard_ratio.upper and idle.likelihood_ratio_p > 0.05
    assert idle.c_index_gain.lower < 0 < useful.c_index_gain.lower


def test_a_covariate_that_most_patients_lack_does_not_cost_them_their_place():
    rows = patients(0).assign(age=[*range(100), *[np.nan] * 200], sex=1.0)
    schema = Covariates([Covariate.built_in(name) for name in ("age", "sex", "stage")])
    assert adjusters(rows, schema).names == ["stage"]


def test_subgroups_follow_the_schema():
    smoking = Covariate(name="smoking", label="Smoking", kind="category", levels=["never", "ever"])
    rows = pd.DataFrame({"grade": [3.0, 4, 4], "smoking=never": [1, 0, np.nan], "smoking=ever": [0, 1, np.nan]})
    found = subgroups(rows, Covariates([Covariate.built_in("grade"), smoking]))
    assert [chosen.sum() for chosen in found.values()] == [3, 1, 2, 1, 1]
    assert list(found)[1:] == ["Grade 3", "Grade 4", "Smoking: never", "Smoking: ever"]
