"""Unknown genes and unfamiliar slides."""

import numpy as np
import pytest
import torch

from flowsurv.cohorts.cohort import load_cohort
from flowsurv.model.unknowns import GeneImputer
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import fit_fold
from flowsurv.training.settings import Settings
from tests.support import QUICK, write_cohort


def test_unknown_genes_follow_the_conditional_gaussian():
    torch.manual_seed(0)
    imputer, x, coefficients = GeneImputer(20), torch.randn(1, 20), torch.randn(1, 20)
    imputer.loadings = 0.2 * torch.randn(20, 8)
    covariance = (imputer.loadings @ imputer.loadings.T).fill_diagonal_(1)
    known = torch.arange(20)[None] < 12
    filled, sd = imputer(x * known, known, coefficients)
    gain = covariance[12:, :12] @ covariance[:12, :12].inverse()
    left = covariance[12:, 12:] - gain @ covariance[:12, 12:]
    torch.testing.assert_close(filled[0], torch.cat([x[0, :12], gain @ x[0, :12]]))
    torch.testing.assert_close(sd[0, 0], (coefficients[0, 12:] @ left @ coefficients[0, 12:]).sqrt())


@pytest.mark.parametrize("panel", [slice(0, 8), slice(0, 60), slice(200, 400)], ids=["8 RNA", "60 RNA", "copy number"])
def test_a_panels_score_is_calibrated_where_noise_is_shared(panel):
    """RNA has 30 factors, more than the imputer keeps. Copy number is four arms, which follow them only faintly."""
    torch.manual_seed(0)
    hidden, learn, new = torch.randn(4400, 30), slice(400), slice(400, None)
    rna = hidden @ (torch.randn(30, 200) / torch.arange(1, 31)[:, None].sqrt()) + 1.5 * torch.randn(4400, 200)
    arms = (0.4 * hidden[:, :4] + torch.randn(4400, 4)).repeat_interleave(50, 1) + 0.2 * torch.randn(4400, 200)
    x = torch.cat([rna, arms], 1)
    x = (x - x[learn].mean(0)) / x[learn].std(0)
    coefficients = (hidden[learn].sum(1) @ x[learn] * (torch.arange(400) < 200))[None] / 4000
    score, imputer = x[new] @ coefficients[0], GeneImputer(400)
    features = [f"G{n}_{'rnaseq' if n < 200 else 'cnv'}" for n in range(400)]
    imputer.fit(x[learn], x[learn].isfinite(), torch.linalg.svd(x[learn, :200])[0][:, :8], features)
    imputer.calibrate(coefficients, score.std())
    known = torch.zeros_like(x[new], dtype=torch.bool)
    known[:, panel] = True
    filled, sd = imputer(x[new] * known, known, coefficients)
    error = score - filled @ coefficients[0]
    assert (error.abs() < 1.645 * sd[0]).float().mean().item() == pytest.approx(0.9, abs=0.05)
    explained = 1 - float(error.var() / score.var())
    assert imputer.explained(known[:1], coefficients).item() == pytest.approx(explained, abs=0.1)


def test_few_new_slides_are_unfamiliar_and_shifted_ones_are(small_cohort, tmp_path):
    model = fit_fold(Dataset.of(load_cohort(small_cohort)), QUICK, 0)
    bags = [torch.tensor(bag) for bag in load_cohort(write_cohort(tmp_path / "new", seed=9)).bags.values()]
    assert np.mean([model.unfamiliar(bag) > 1 for bag in bags]) < 0.05
    assert all(model.unfamiliar(bag + 4 * (torch.arange(12) == 9) + 4 * (torch.arange(12) == 7)) > 1 for bag in bags)


def test_a_model_of_few_patients_does_not_flag_most_of_their_like(tcga):
    data = Dataset.of(load_cohort(tcga("tcga-luad")))
    chosen = np.random.default_rng(0).permutation(len(data.patients)) < 60
    model = fit_fold(data[chosen], Settings(steps=0), 0)
    assert np.mean([bool(model.unfamiliar(bag) > 1) for bag in data[~chosen].inputs.bags if len(bag)]) < 0.1
