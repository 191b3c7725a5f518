"""Calibration, hazard ratios and censoring-weighted measures against scikit-survival."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv import metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from flowsurv.metrics.calibration import YEARS, calibration_of, observed_expected
from flowsurv.metrics.censored import auc, brier_terms, integrated_brier_terms, uno_c
from flowsurv.metrics.regression import calibration_slope, calibration_table, hazard_ratios
from tests.metrics.test_statistics import tied_rows


@given(st.integers(0, 1000))
def test_weighted_measures_match_scikit_survival(seed):
    rows = tied_rows(seed, 150)
    rows.loc[rows["time"] == rows["time"].max(), "event"] = True
    time, event, risk = (rows[name].to_numpy() for name in ("time", "event", "risk"))
    outcomes, months = Surv.from_arrays(event, time), np.array([3.0, 10, 24, 30])
    curves = np.exp(-months / 20 * np.exp(risk)[:, None])
    assert uno_c(time, event, risk, 30) == pytest.approx(
        metrics.concordance_index_ipcw(outcomes, outcomes, risk, 30)[0]
    )
    expected = metrics.cumulative_dynamic_auc(outcomes, outcomes, risk, months)[0]
    assert [auc(time, event, risk, month) for month in months] == pytest.approx(expected)
    expected = metrics.brier_score(outcomes, outcomes, curves, months)[1]
    assert brier_terms(time, event, curves, months).mean(0) == pytest.approx(expected)
    expected = metrics.integrated_brier_score(outcomes, outcomes, curves, months)
    assert integrated_brier_terms(time, event, curves, months).mean() == pytest.approx(expected)


def test_hazard_ratios_match_scikit_survival():
    rows = tied_rows(0, 200).assign(age=np.random.default_rng(1).normal(60, 10, 200))
    group = np.digitize(rows["risk"], [-0.5, 0.5])
    fitted = CoxPHSurvivalAnalysis(ties="efron").fit(
        np.c_[group == 1, group == 2, rows["age"]], Surv.from_dataframe("event", "time", rows)
    )
    assert [ratio.value for ratio in hazard_ratios(rows, group, rows[["age"]]).values()] == pytest.approx(
        np.exp(fitted.coef_[:2]), rel=1e-3
    )


def test_a_group_with_no_deaths_is_not_estimable_and_the_others_are():
    rows = tied_rows(0, 200)
    group = np.digitize(rows["risk"], [-0.5, 0.5])
    ratios = hazard_ratios(rows.assign(event=rows["event"] & (group != 1)), group)
    assert ratios[1] is None and ratios[2].lower > 1
    assert calibration_slope(rows, np.full(200, 0.5)) is None


def test_calibration_tells_true_curves_from_extreme_ones():
    rows = tied_rows(0, 3000).assign(event=True)
    truth = np.exp(-10 / 20 * np.exp(rows["risk"].to_numpy()))
    assert calibration_slope(rows, truth).value == pytest.approx(1, abs=0.1)
    assert calibration_slope(rows, np.exp(-0.1 * np.exp(2 * rows["risk"].to_numpy()))).value == pytest.approx(
        0.5, abs=0.1
    )
    table = calibration_table(rows, truth, 10)
    np.testing.assert_allclose(table["observed"], table["predicted"], atol=0.05)


@given(st.integers(0, 1000))
def test_observed_over_expected_matches_scikit_survival(seed):
    rows = tied_rows(seed, 150).assign(predicted=np.linspace(0.5, 0.9, 150))
    times, survival, band = kaplan_meier_estimator(rows["event"], rows["time"], conf_type="log-log")
    step = np.flatnonzero(times <= 12)[-1]
    found = observed_expected(rows, "predicted", 12)
    expected = (1 - np.r_[survival[step], band[::-1, step]]) / 0.3
    assert [found.value, found.lower, found.upper] == pytest.approx(expected, abs=1e-4)


def test_curves_with_the_right_slope_and_the_wrong_level_are_shown_up_by_the_ratio():
    rows = tied_rows(0, 2000).assign(event=True)
    hopeful = calibration_of(
        rows.assign(**{name: np.exp(-end / 100 * np.exp(rows["risk"])) for name, end in YEARS.items()})
    )
    assert hopeful.calibration_slope.value == pytest.approx(1, abs=0.1)
    assert hopeful.observed_expected.lower > 1.8


def test_calibration_is_judged_no_later_than_the_follow_up():
    rows = tied_rows(0).query("time < 20").assign(survival_1y=0.6, survival_3y=0.2, survival_5y=0.1)
    found = calibration_of(rows.assign(event=rows["time"] < 15))
    assert found.calibration_month == found.observed_expected.month == 12
    assert found.observed_expected_by_month[36] is None
