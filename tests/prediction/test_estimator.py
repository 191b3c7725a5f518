"""`flowsurv.Estimator` inside scikit-learn and scikit-survival."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

import flowsurv
from flowsurv import Estimator, FlowSurvError
from tests.support import QUICK, write_cohort


def design(folder):
    patients = pd.read_csv(folder / "patients.csv", index_col=0)
    bags = pd.Series({path.stem: path for path in (folder / "bags").iterdir()})
    X = patients[["age"]].join(pd.read_csv(folder / "genes.csv", index_col=0)).assign(bag=bags)
    return X, Surv.from_arrays(patients["event"] == 1, patients["time"])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Ninety patients to learn from and sixty to score. `smoker` is noise."""
    X, y = design(write_cohort(tmp_path_factory.mktemp("estimator") / "cohort", patients=150, seed=3))
    X["smoker"] = np.resize(["never", "former", None, "current"], len(X))
    new = np.arange(len(X)) % 5 >= 3
    return X[~new], y[~new], X[new], y[new]


@pytest.fixture(scope="module")
def fitted(study):
    sets = {"Driver": [f"G{n}" for n in range(0, 10, 2)], "Quiet": [f"g{n}" for n in range(10, 20)]}
    return Estimator(gene_sets=sets, settings=QUICK).fit(*study[:2])


def test_it_nears_a_cox_model_that_is_told_the_truth_and_its_score_is_scikit_survivals(fitted, study):
    def truth(X):
        driver = (X[[f"G{number}" for number in range(10)]] * np.resize([1, -1], 10)).mean(axis=1)
        return np.c_[X["age"], driver.fillna(0)]

    X, y = study[2:]
    expected = concordance_index_censored(y["event"], y["time"], fitted.predict(X))[0]
    assert fitted.score(X, y) == pytest.approx(expected)
    assert expected > CoxPHSurvivalAnalysis().fit(truth(study[0]), study[1]).score(truth(X), y) - 0.05
    assert fitted.model_.checkpoint.covariates.names == ["age", "smoker"]


def test_its_curves_beat_kaplan_meier_in_scikit_survivals_metrics(fitted, study):
    _, learned, X, y = study
    y = Surv.from_arrays(y["event"] & (y["time"] < 60), y["time"].clip(max=60))
    functions, times = fitted.predict_survival_function(X), np.array([12.0, 24, 48])
    survival = np.array([function(times) for function in functions])
    average = np.interp(times, *kaplan_meier_estimator(learned["event"], learned["time"]))
    ours, theirs = (brier_score(learned, y, s, times)[1] for s in (survival, np.tile(average, (len(X), 1))))
    assert (ours < theirs).all() and cumulative_dynamic_auc(learned, y, fitted.predict(X), times)[1] > 0.7
    curves = fitted.predict_survival_function(X, return_array=True)
    assert curves.shape == (len(X), len(fitted.unique_times_)) and (np.diff(curves) <= 1e-7).all()
    np.testing.assert_array_equal(functions[0](fitted.unique_times_), curves[0])
    with pytest.raises(ValueError, match="between 0 and"):
        functions[0](fitted.unique_times_[-1] + 1)


def test_a_row_gets_the_same_risk_in_any_order_form_and_company(fitted, study):
    X = study[2]
    risk, tensors = fitted.predict(X), [p if pd.isna(p) else torch.tensor(flowsurv.read_bag(p).features) for p in X.bag]
    other = X.assign(bag=pd.Series(tensors, X.index, object)).iloc[::-1, ::-1].reset_index(drop=True)
    np.testing.assert_allclose(fitted.predict(other)[::-1], risk, atol=1e-4)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(X.iloc[[20]]), risk[[20]], atol=1e-4)


def test_its_own_patients_get_their_held_out_risks(fitted, study):
    heldout = fitted.model_.heldout.query("inputs == 'slide+genes+clinical'").set_index("case_id")["risk"]
    np.testing.assert_allclose(fitted.predict(study[0]), heldout[study[0].index], atol=1e-4)


def test_embeddings_of_old_and_new_patients_share_a_space_that_holds_the_signal(fitted, study):
    learned, y, new, later = study
    pipeline = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(alpha=300)).fit(fitted.transform(learned), y)
    assert pipeline.score(fitted.transform(new), later) > 0.58
    np.testing.assert_allclose(fitted.transform(new.iloc[[7]]), fitted.transform(new)[[7]], atol=1e-4)


def test_the_fitted_model_serves_the_rest_of_the_library(fitted, study, tmp_path):
    fitted.model_.save(tmp_path / "model")
    model, row = flowsurv.load(tmp_path / "model"), study[2].dropna().iloc[[0]]
    cases = model.read(row["bag"].item(), row.filter(like="G"), row[["age", "smoker"]].iloc[0])
    (prediction,) = model.predict(cases)
    assert prediction.risk == pytest.approx(fitted.predict(row)[0], abs=1e-4)
    month = int(fitted.horizon_ / 2)
    (curve,) = fitted.predict_survival_function(row, return_array=True)
    assert prediction.at(month) == pytest.approx(np.interp(month, fitted.unique_times_, curve), abs=0.01)


def test_it_is_cloned_and_cross_validated_behind_a_scaler_with_times_in_days(study):
    X, y = pd.concat(study[::2]).filter(like="G"), np.concatenate(study[1::2])
    y["time"] *= 30.4375
    known, estimator = X.notna().all(axis=1).to_numpy(), Estimator(settings=QUICK, time_unit="days", endpoint="pfi")
    assert clone(estimator).get_params() == estimator.get_params()
    pipeline = make_pipeline(StandardScaler(), estimator)
    assert cross_val_score(pipeline, X[known].to_numpy(), y[known], cv=2, error_score="raise").min() > 0.6
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.assign(os_months=y["time"]), y), "'os_months' of X is not a gene"),
        (lambda X, y: (X.assign(g1=0.5), y), "same gene"),
        (lambda X, y: (X.assign(G1=np.inf), y), "'G1' of X holds an infinite"),
        (lambda X, y: (X[["age"]], y), "only covariates"),
        (lambda X, y: (X, y["time"]), "structured array"),
        (lambda X, y: (X, pd.DataFrame({"censored": 1 - y["event"], "time": y["time"]})), "a boolean"),
    ],
)
def test_bad_input_to_fit_names_its_cause(study, change, message):
    with pytest.raises(FlowSurvError, match=message):
        Estimator(settings=QUICK).fit(*change(*study[:2]))


def test_a_row_that_cannot_be_scored_is_named(fitted, study, tmp_path):
    X = study[2].iloc[10:13]
    with pytest.raises(FlowSurvError, match="lacks the column 'G1'"):
        fitted.predict(X.drop(columns="G1"))
    with pytest.raises(FlowSurvError, match=r"Row 2 .*absent\.h5"):
        fitted.predict(X.assign(bag=[*X["bag"][:2], tmp_path / "absent.h5"]))


def test_programmes_reach_the_text_the_files_and_the_report(run, fitted, stranger, tmp_path):
    model, folder = fitted.model_, tmp_path / "model"
    model.save(folder)
    (case,) = model.read(*stranger)
    expected = model.explain(case).programmes
    assert list(expected.index) == ["Driver"], "the slide shows nothing of the programme Quiet"
    printed = run("predict", folder, "--slide", stranger[0], "--genes", stranger[1], "--out", tmp_path / "o").stdout
    assert re.search(rf"Driver +\{expected['recovered'].item():+.1f} .*measured", printed)
    written = pd.read_csv(tmp_path / "o" / "programmes.csv", index_col=0)
    pd.testing.assert_frame_equal(written, expected, atol=1e-4, rtol=0)
    shares = pd.read_csv(tmp_path / "o" / "tiles.csv")["share: Driver"]
    assert shares.sum() == pytest.approx(expected["recovered"].item(), abs=1e-4)
    (alone,) = json.loads(run("predict", folder, "--slide", stranger[0], "--json").stdout)[0]["programmes"]
    assert alone["measured"] is None and alone["recovered"] == pytest.approx(written["recovered"].item())
    report = model.report(case, "slide")
    assert 'data-programme="Driver"' in report and "unvalidated on real tissue" in report
    assert not re.search(r"[ >]nan[ %<]", report) and "data-programme" not in model.report(case, "genes")
