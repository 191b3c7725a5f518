"""The closed-form fits against scikit-survival, scikit-learn and SciPy."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from flowsurv.model.gene_scaler import GeneScaler
from flowsurv.training.linear import principal_axes, regression, ridge_cox


def survival_data(patients, columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(patients, columns)).astype(np.float32)
    time = np.ceil(rng.exponential(10 * np.exp(-x[:, 0]))).astype(np.float32)
    return torch.tensor(x), torch.tensor(time), torch.tensor(rng.random(patients) < 0.7)


@pytest.mark.parametrize("columns", [4, 150])
def test_ridge_cox_matches_scikit_survival_with_ties(columns):
    x, time, event = survival_data(80, columns)
    coefficients, _ = ridge_cox(x, time, event, 20.0, torch.ones(1, 80, dtype=torch.bool))
    expected = CoxPHSurvivalAnalysis(alpha=20.0).fit(x.numpy(), Surv.from_arrays(event.numpy(), time.numpy())).coef_
    np.testing.assert_allclose(coefficients[0], expected, atol=2e-3)


def test_left_out_scores_follow_real_refits():
    x, time, event = survival_data(60, 100)
    coefficients, changes = ridge_cox(x, time, event, 100.0, torch.ones(1, 60, dtype=torch.bool))
    refitted = (ridge_cox(x, time, event, 100.0, ~torch.eye(60, dtype=torch.bool))[0] * x).sum(1)
    fitted = x @ coefficients[0]
    assert (fitted + changes[0] - refitted).abs().mean() < 0.2 * (fitted - refitted).abs().mean()


@pytest.mark.parametrize("shape", [(50, 8), (8, 50)])
def test_principal_axes_match_scikit_learn(shape):
    x = np.random.default_rng(0).normal(size=shape)
    axes = principal_axes(torch.tensor(x - x.mean(0)), 3).numpy()
    np.testing.assert_allclose(np.abs(PCA(3).fit(x).components_ @ axes), np.eye(3), atol=1e-6)


def test_regression_at_full_rank_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 10))
    y = x[:, :3] + 2 * rng.normal(size=(60, 3)) + 5
    down, up, bias = regression(torch.tensor(x), torch.tensor(y), rank=3)
    expected = RidgeCV(60 * np.logspace(-2, 3, 11)).fit(x, y).predict(x)
    np.testing.assert_allclose(torch.tensor(x) @ down @ up + bias, expected, atol=1e-5)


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
