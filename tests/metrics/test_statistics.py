"""Statistics against lifelines and scikit-survival."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index
from sksurv.compare import compare_survival
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from flowsurv.metrics.concordance import c_index, concordance, fold_mean_samples
from flowsurv.metrics.kaplan_meier import at_risk, kaplan_meier, log_rank_p, risk_group

seeds = st.integers(0, 1000)


def tied_rows(seed, patients=80):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=patients).round(1)
    time = np.ceil(rng.exponential(20 * np.exp(-risk)))
    columns = {"time": time, "event": rng.random(patients) < 0.7, "risk": risk, "fold": np.arange(patients) % 2}
    return pd.DataFrame({"case_id": np.arange(patients).astype(str), **columns})


@given(seeds)
def test_the_c_index_is_the_mean_of_the_folds(seed):
    rows = tied_rows(seed)
    folds = [part for _, part in rows.groupby("fold")]
    value = fold_mean_samples(rows)[0]
    assert value == pytest.approx(np.mean([concordance_index(f["time"], -f["risk"], f["event"]) for f in folds]))
    assert value == pytest.approx(
        np.mean([concordance_index_censored(f["event"], f["time"], f["risk"])[0] for f in folds])
    )


@given(seeds, st.sampled_from([1, 7, 1000]))
def test_the_c_index_of_many_patients_with_ties(seed, months):
    rows = tied_rows(seed, 700)
    time, event, risk = np.ceil(rows["time"].to_numpy() / months), rows["event"].to_numpy(), rows["risk"].to_numpy()
    counts = np.random.default_rng(seed).integers(0, 3, (1, len(rows)))
    expected = concordance_index_censored(*(np.repeat(values, counts[0]) for values in (event, time, risk)))[0]
    assert concordance(time, event, risk, counts)[0] == pytest.approx(expected)


@given(seeds)
def test_a_bootstrap_replicate_equals_the_c_index_of_the_resampled_patients(seed):
    rows, counts = tied_rows(seed), np.random.default_rng(seed).integers(0, 3, 80)
    repeated = rows.loc[rows.index.repeat(counts)]
    value = concordance(*(rows[name].to_numpy() for name in ("time", "event", "risk")), counts[None])[0]
    assert value == pytest.approx(concordance_index(repeated["time"], -repeated["risk"], repeated["event"]))


@given(seeds)
def test_kaplan_meier_and_its_band_match_lifelines(seed):
    rows = tied_rows(seed)
    curve, expected = kaplan_meier(rows["time"].to_numpy(), rows["event"].to_numpy()), KaplanMeierFitter()
    expected.fit(rows["time"], rows["event"])
    np.testing.assert_allclose(curve.survival, expected.survival_function_.iloc[:, 0], atol=1e-9)
    np.testing.assert_allclose(np.c_[curve.lower, curve.upper], expected.confidence_interval_, atol=1e-6)


def test_numbers_at_risk():
    assert at_risk(np.array([1, 2, 2, 3]), np.arange(4)).tolist() == [4, 4, 3, 1]


def test_the_log_rank_test_matches_scikit_survival():
    rows = tied_rows(0)
    group = risk_group(100 * rows["risk"].rank(pct=True), 3)
    assert log_rank_p(rows, group) == pytest.approx(
        compare_survival(Surv.from_dataframe("event", "time", rows), group)[1]
    )


def test_what_cannot_be_estimated_is_none():
    rows = tied_rows(0)
    assert log_rank_p(rows, np.zeros(80, int)) is None
    assert log_rank_p(rows.assign(event=False), rows["fold"].to_numpy()) is None
    assert c_index(rows.assign(event=False)) is None
    assert c_index(rows.assign(risk=1.0)).value == 0.5
    assert kaplan_meier(np.array([0.0, 2]), np.array([True, False])).at(np.array([0, 1])).tolist() == [0.5, 0.5]
