"""`flowsurv evaluate`, and its measures against scikit-survival."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv import metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.evaluate import evaluate
from flowsurv.metrics.censored import auc, brier_terms, integrated_brier_terms, uno_c
from flowsurv.metrics.regression import calibration_slope, calibration_table, hazard_ratios
from tests.metrics.test_statistics import tied_rows
from tests.support import rewrite, write_cohort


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
    assert [ratio.value for ratio in hazard_ratios(rows, group, ["age"]).values()] == pytest.approx(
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


def test_a_models_own_cohort_gets_its_held_out_scores(small_model, small_cohort):
    result, card = evaluate(small_model, small_cohort), flowsurv.load(small_model).card
    assert {name: m.c_index.value for name, m in result.measures.items()} == pytest.approx(
        {name: score.c_index.value for name, score in card.scores.items()}, abs=1e-3
    )


def test_new_patients_are_scored_as_predict_scores_them(command, small_model, tmp_path):
    cohort = write_cohort(tmp_path / "cohort", seed=5)
    (cohort / "bags").rename(tmp_path / "aside")
    for name in ("patients.csv", "genes.csv"):
        rewrite(cohort / name, lambda table: table.assign(case_id="new" + table["case_id"]))
    model, result = flowsurv.load(small_model), evaluate(small_model, cohort)
    predicted = {p.case_id: p.risk for p in model.predict(model.read(genes=cohort / "genes.csv"))}
    assert result.rows.query("inputs == 'genes'").set_index("case_id")["risk"].to_dict() == pytest.approx(
        predicted, abs=1e-4
    )
    assert result.measures["genes"].brier_minus_kaplan_meier.upper < 0

    printed = json.loads(command("evaluate", small_model, cohort, "--json").stdout)
    assert list(printed["c_index"]) == ["genes", "clinical", "genes+clinical"]
    assert printed["c_index"]["genes"] == pytest.approx(result.measures["genes"].c_index.value, abs=1e-3)


def test_a_cohort_with_no_deaths_reads_not_estimable(small_model, tmp_path):
    cohort = write_cohort(tmp_path / "cohort")
    rewrite(cohort / "patients.csv", lambda table: table.assign(event=0))
    measures = evaluate(small_model, cohort).measures["slide+genes"]
    assert measures.c_index is measures.uno_c is measures.hazard_ratio is measures.log_rank_p is None


def test_bags_of_another_encoder_are_refused(small_cohort, tmp_path):
    cohort = shutil.copytree(small_cohort, tmp_path / "cohort", ignore=shutil.ignore_patterns("genes.csv"))
    with pytest.raises(FlowSurvError, match="'made-up'"):
        evaluate("simulated", cohort)
