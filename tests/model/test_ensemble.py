"""Several folds as one prediction."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import flowsurv
from benchmarks.precision import as_inputs
from flowsurv.input_sets import input_sets
from flowsurv.model.batches import Summarised
from flowsurv.model.gene_scaler import KNOT_SCORES, GeneScaler
from flowsurv.runtime.paths import EXAMPLE


@pytest.fixture(scope="module")
def model():
    return flowsurv.load("simulated")


@given(st.integers(0, 1000), st.integers(2, 200))
def test_a_genes_score_is_the_middle_of_the_knots_that_it_matches(seed, levels):
    rng, scaler = np.random.default_rng(seed), GeneScaler(["A", "B"])
    scaler.fit(torch.tensor(rng.integers(0, levels, (40, 2)), dtype=torch.float32))
    values = np.arange(-2, 2 * levels + 2, dtype=np.float32) / 2
    ranked = scaler.ranked(torch.tensor(values)[:, None].repeat(1, 2))
    for knots, found in zip(scaler.knots.numpy(), ranked.T, strict=True):
        sides = [np.interp(values.astype(float) + nudge, knots, KNOT_SCORES) for nudge in (-1e-9, 1e-9)]
        np.testing.assert_allclose(found, np.mean(sides, 0), atol=1e-4)


@pytest.mark.parametrize("inputs", input_sets())
def test_the_folds_as_one_network_give_what_they_give_one_by_one(small_model, small_cohort, inputs):
    model = flowsurv.load(small_model)
    (case,) = model.read(small_cohort / "bags" / "P050.h5", small_cohort / "genes.csv", {"age": 70})
    values = np.where(np.arange(30) % 3, case.genes.values, np.nan)
    case = replace(case, fold=None, genes=replace(case.genes, values=values))
    (found,), risks, curves = model.predict([case], inputs), [], []
    for fold in model.checkpoint.folds.values():
        encoded = Summarised(fold, as_inputs(case, model.card.layout)).encode(fold)
        risks.append(fold.risk(encoded, inputs))
        drawn = (risks[-1][..., None] + fold.shifts(encoded, inputs)).flatten()
        curves.append(fold.readout.survival(drawn, inputs, drawn.new_tensor(found.times)).cpu())
    lower, upper = np.quantile(np.concatenate(curves), [0.05, 0.95], axis=0)
    assert found.risk == pytest.approx(float(torch.cat(risks).mean()), abs=1e-4)
    np.testing.assert_allclose(found.lower, np.minimum(lower, found.survival), atol=1e-4)
    np.testing.assert_allclose(found.upper, np.maximum(upper, found.survival), atol=1e-4)


def test_members_that_take_turns_explain_a_bag_as_they_do_together(model, monkeypatch):
    (case,) = model.read(EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv")
    together = model.explain(case).tiles[["attention", "risk"]]
    monkeypatch.setattr("flowsurv.prediction.explain._TOGETHER", 0)
    np.testing.assert_allclose(model.explain(case).tiles[["attention", "risk"]], together, atol=1e-6)


def test_a_case_that_was_changed_is_encoded_again(model):
    (case,) = model.read(EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv")
    copy, bag = deepcopy(case), case.slide.bags[0]
    own = bag.features.astype(float)
    view = replace(case, slide=replace(case.slide, bags=[replace(bag, features=own[::-1])]))
    changes = [
        (copy, lambda: copy.genes.values.__isub__(1)),
        (copy, lambda: copy.slide.bags[0].features.__imul__(0.9)),
        (view, lambda: own.__imul__(0.9)),
        (case, lambda: case.slide.bags.append(bag.take(np.arange(30)))),
    ]
    for changed, change in changes:
        before = model.predict([changed])
        change()
        assert before != model.predict([changed]) == flowsurv.load("simulated").predict([changed])
