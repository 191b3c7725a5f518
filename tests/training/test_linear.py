"""The linear fits against scikit-survival, scikit-learn and SciPy."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge as ReferenceRidge
from sklearn.linear_model import RidgeCV
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from flowsurv.model.gene_scaler import GeneScaler
from flowsurv.training.linear import Regression, Ridge, principal_axes


def survival_data(patients, columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(patients, columns)).astype(np.float32)
    time = np.ceil(rng.exponential(10 * np.exp(-x[:, 0]))).astype(np.float32)
    return torch.tensor(x), torch.tensor(time), torch.tensor(rng.random(patients) < 0.7)


@pytest.mark.parametrize("columns", [4, 150])
def test_ridge_cox_matches_scikit_survival_with_ties(columns):
    x, time, event = survival_data(80, columns)
    rows = torch.arange(80) % 4 != torch.arange(2)[:, None]
    coefficients = Ridge(x).cox(time, event, rows, 20.0)
    for found, own in zip(coefficients, rows, strict=True):
        outcomes = Surv.from_arrays(event[own].numpy(), time[own].numpy())
        expected = CoxPHSurvivalAnalysis(alpha=20.0).fit(x[own].numpy(), outcomes).coef_
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_imitation_of_a_score_matches_scikit_learn():
    x = survival_data(60, 100)[0]
    x, score = x - x.mean(0), x[:, 0] + x[:, 1] + 3
    expected = ReferenceRidge(5.0).fit(x.numpy(), score.numpy()).coef_
    np.testing.assert_allclose(Ridge(x).imitate(score[None], 5.0)[0], expected, atol=2e-3)


@pytest.mark.parametrize("shape", [(50, 8), (8, 50)])
def test_principal_axes_match_scikit_learn(shape):
    x = np.random.default_rng(0).normal(size=shape)
    axes = principal_axes(torch.tensor(x - x.mean(0)), 3).numpy()
    np.testing.assert_allclose(np.abs(PCA(3).fit(x).components_ @ axes), np.eye(3), atol=1e-6)


def test_a_regressions_penalty_weights_and_left_out_predictions_match_scikit_learn():
    rng, penalties = np.random.default_rng(0), (0.1, 10, 1000)
    x = rng.normal(size=(60, 10))
    x, y = x - x.mean(0), x[:, :3] + 2 * rng.normal(size=(60, 3))
    weights, left_out = Regression(torch.tensor(x)).fit(torch.tensor(y), penalties)
    expected = RidgeCV(penalties).fit(x, y)
    np.testing.assert_allclose(weights, expected.coef_.T, atol=1e-8)
    without_first = ReferenceRidge(expected.alpha_).fit(x[1:], y[1:]).predict(x[:1])
    np.testing.assert_allclose(left_out[:1].numpy() + y.mean(0), without_first, atol=1e-8)


def test_rna_becomes_normal_scores_of_ranks_and_unknown_becomes_the_mean():
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(0, 2, 500)
    values = np.stack([skewed, skewed * (rng.random(500) > 0.4), np.ones(500), rng.random(500) < 0.3], 1)
    scaler = GeneScaler(["A", "B_rnaseq", "C", "D_mut"])
    scaler.fit(torch.tensor(values, dtype=torch.float32))
    scaled = scaler(torch.tensor(values, dtype=torch.float32)).numpy()
    expected = stats.zscore(stats.norm.ppf((stats.rankdata(skewed) - 0.5) / 500))
    assert np.abs(scaled[:, 0] - expected).mean() < 0.03
    assert len(set(scaled[values[:, 1] == 0, 1])) == 1
    assert not scaled[:, 2].any()
    np.testing.assert_allclose(scaled[:, 3], stats.zscore(values[:, 3]), atol=1e-4)
    assert not scaler(torch.full((1, 4), torch.nan)).any()
