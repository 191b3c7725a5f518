"""With default settings, the network finds risks that no linear score can. All data here is simulated."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lifelines import CoxPHFitter
from sklearn.metrics import roc_auc_score

import flowsurv
from benchmarks.planted import LEARNED, c_of, focus_aucs, split
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.public.planted import plant
from flowsurv.comparison.experiments import fill_rows
from flowsurv.comparison.statistics import recovery_table
from flowsurv.model.readout import NETWORK
from flowsurv.training.fit import fit_fold
from flowsurv.training.programmes import correlations, programme_rows
from flowsurv.training.settings import Settings


def learn(kind, **sizes):
    planted = plant(kind, LEARNED + 800, **sizes)
    train, test = split(planted)
    return planted, train, test, fit_fold(train, Settings(), 0)


def share_of_lift(planted, test, model):
    true = c_of(test, planted.risk[test.patients.index].to_numpy())
    assert true > 0.67
    return (c_of(test, model(test.inputs, "slide+genes").cpu()) - 0.5) / (true - 0.5)


@pytest.fixture(scope="module")
def focus():
    return learn("focus", seed=21, tiles=120, features=32, genes=80)


def test_a_small_focus_is_learned_and_attention_ranks_it(focus):
    planted, _, test, model = focus
    assert share_of_lift(planted, test, model) >= 0.8
    assert np.median(focus_aucs(model, planted, test, slides=60)) >= 0.95


def test_with_shuffled_outcomes_the_network_is_not_used_and_attention_does_not_rank_the_focus(focus):
    planted, train, test, _ = focus
    model = fit_fold(replace(train, patients=train.patients.sample(frac=1, random_state=0)), Settings(), 0)
    assert not model.readout.gains[:, NETWORK].any()
    assert c_of(test, model(test.inputs, "slide+genes").cpu()) == pytest.approx(0.5, abs=0.04)
    assert np.median(focus_aucs(model, planted, test, slides=60)) < 0.9


@pytest.mark.parametrize("kind", ["interaction", "u-shape"])
def test_an_interaction_and_a_u_shape_are_learned_and_calibrated(kind):
    planted, _, test, model = learn(kind, seed=22, tiles=20, features=48, genes=160)
    assert share_of_lift(planted, test, model) >= 0.8
    rows = test.patients[["time", "event"]].assign(risk=model(test.inputs, "slide+genes").cpu().numpy())
    slope = CoxPHFitter().fit(rows, "time", "event").params_["risk"]
    assert slope == pytest.approx(1, abs=0.2)


def test_a_programme_is_read_from_the_tiles_that_carry_it_and_only_that_one_is_clear(focus):
    planted, _, test, model = focus
    rows = programme_rows(model, test)
    found = correlations([rows])
    assert [name for name, estimate in found.items() if estimate.lower > 0.1] == ["Programme 2"]
    own = rows[rows["programme"] == "Programme 2"]
    measured = planted.genes.loc[own["case_id"], planted.gene_sets["Programme 2"]].mean(axis=1)
    assert np.corrcoef(own["measured"], measured)[0, 1] > 0.99 and found["Programme 2"].value > 0.55
    covered = (own["measured"] - own["recovered"]).abs() <= float(model.programmes.reach[1])
    assert covered.mean() == pytest.approx(0.9, abs=0.04)
    shares = model.tile_programmes(test.inputs.bags[0].to(model.device))[:, 1].cpu()
    assert roc_auc_score(planted.tissue[test.patients.index[0]] == 0, shares) > 0.9


def test_where_the_genes_have_two_peaks_the_flow_beats_a_gaussian_with_the_same_mean():
    planted = plant("two-peaked", LEARNED + 500, seed=23, tiles=10, features=16, genes=80)
    table = recovery_table(fill_rows(*split(planted), Settings(), 0)).set_index(["inputs", "method", "measure"])
    assert table.at[("slide", "Gaussian", "squared_error"), "difference"] == 0
    assert table.at[("slide", "Gaussian", "energy_score"), "difference_upper"] < 0
    assert table.at[("slide", "Flow", "coverage"), "value"] == pytest.approx(0.9, abs=0.06)


def test_a_planted_cohort_is_written_as_a_labelled_cohort_folder(tmp_path):
    flowsurv.get_cohort("simulated-u-shape", tmp_path / "cohort", patients=12, seed=3)
    cohort, planted = load_cohort(tmp_path / "cohort"), plant("u-shape", 12, 3)
    assert cohort.description.simulated and list(cohort.groups) == list(planted.gene_sets)
    assert all(torch.equal(*map(torch.tensor, (cohort.bags[name], bag))) for name, bag in planted.bags.items())
