"""Several folds as one prediction."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import flowsurv
from flowsurv.input_sets import input_sets
from flowsurv.model.batches import Inputs
from flowsurv.model.fold import encode
from flowsurv.model.gene_scaler import KNOT_SCORES, GeneScaler
from flowsurv.model.readout import NETWORK
from flowsurv.runtime.paths import EXAMPLE
from tests.model.test_parts import shaken


@given(st.integers(0, 1000), st.integers(2, 200))
def test_a_genes_score_is_the_middle_of_the_knots_that_it_matches(seed, levels):
    rng, scaler = np.random.default_rng(seed), GeneScaler(["A", "B"])
    scaler.fit(torch.tensor(rng.integers(0, levels, (40, 2)), dtype=torch.float32))
    values = np.arange(-2, 2 * levels + 2, dtype=np.float32) / 2
    ranked = scaler.ranked(torch.tensor(values)[:, None].repeat(1, 2))
    for knots, found in zip(scaler.knots.numpy(), ranked.T, strict=True):
        sides = [np.interp(values.astype(float) + nudge, knots, KNOT_SCORES) for nudge in (-1e-9, 1e-9)]
        np.testing.assert_allclose(found, np.mean(sides, 0), atol=1e-4)


@pytest.fixture(scope="module")
def lively(small_model, small_cohort):
    """A model in which every fold's network, detectors and flow matter, and a stranger with some genes unknown."""
    torch.manual_seed(0)
    model = flowsurv.load(small_model)
    for fold in model.checkpoint.folds.values():
        shaken(fold).readout.gains[:, NETWORK] = 0.3
        fold.bag_pool.detectors.normal_(0, 0.3)
        fold.bag_pool.gain[12:] = 1
    (case,) = model.read(small_cohort / "bags" / "P050.h5", small_cohort / "genes.csv", {"age": 70})
    values = np.where(np.arange(30) % 3, case.genes.values, np.nan)
    return model, replace(case, fold=None, genes=replace(case.genes, values=values))


def as_inputs(case):
    genes = torch.tensor(case.genes.values, dtype=torch.float32)[None]
    return Inputs([torch.tensor(case.slide.features)], genes, torch.tensor([[70.0]]))


def by_hand(folds, case, inputs, times):
    risks, curves = [], []
    for fold in folds:
        (encoded,) = encode([fold], as_inputs(case))
        risks.append(fold.risk(encoded, inputs))
        drawn = (risks[-1][..., None] + fold.shifts(encoded, inputs)).flatten()
        curves.append(fold.readout.survival(drawn, inputs, drawn.new_tensor(times)).cpu())
    return float(torch.cat(risks).mean()), np.quantile(np.concatenate(curves), [0.05, 0.95], axis=0)


@pytest.mark.parametrize("inputs", input_sets())
def test_the_folds_together_give_what_they_give_one_by_one(lively, inputs):
    model, case = lively
    (found,) = model.predict([case], inputs)
    risk, band = by_hand(model.checkpoint.folds.values(), case, inputs, found.times)
    assert found.risk == pytest.approx(risk, abs=1e-4)
    np.testing.assert_allclose([found.lower, found.upper], band, atol=1e-4)


def test_that_comparison_notices_folds_with_each_others_flows(lively):
    model, case = lively
    (found,), folds = model.predict([case], "slide"), deepcopy(list(model.checkpoint.folds.values()))
    folds[0].error_flow.flow, folds[1].error_flow.flow = folds[1].error_flow.flow, folds[0].error_flow.flow
    assert np.abs(by_hand(folds, case, "slide", found.times)[1] - [found.lower, found.upper]).max() > 1e-3


@pytest.mark.parametrize("inputs", ["slide", "genes", "slide+genes"])
def test_contributions_add_up_to_the_risk_above_an_average_patients(lively, inputs):
    model, case = lively
    explanation, gaps = model.explain(case, inputs), []
    for fold in model.checkpoint.folds.values():
        (encoded,) = encode([fold], as_inputs(case))
        gaps.append(fold.risk(encoded, inputs) - fold.risk(replace(encoded, codes=0 * encoded.codes), inputs))
    total = explanation.tiles["risk"].sum() + explanation.genes.sum()
    assert total == pytest.approx(float(torch.cat(gaps).mean()), abs=0.01)
    assert explanation.groups.sum() == pytest.approx(explanation.genes.sum(), abs=1e-6)
    assert len(explanation.genes) == 20 * ("genes" in inputs)


def test_tile_order_and_a_switched_off_modality_change_nothing(lively):
    model, case = lively
    fold, given = model.checkpoint.folds[0], as_inputs(case)
    twice = replace(given, bags=[given.bags[0].flip(0).repeat(2, 1)])
    torch.testing.assert_close(fold(twice, "slide+genes"), fold(given, "slide+genes"))
    for inputs, other in {
        "slide": replace(given, genes=-given.genes),
        "genes": replace(given, bags=[-given.bags[0]]),
    }.items():
        assert torch.equal(fold(other, inputs), fold(given, inputs))
        assert not torch.allclose(fold(other, "slide+genes"), fold(given, "slide+genes"))


def test_a_folds_loss_can_be_descended_in_a_users_own_loop(lively):
    model, case = lively
    fold, outcome = deepcopy(model.checkpoint.folds[0]), (torch.tensor([3.0]), torch.tensor([True]))
    optimiser = torch.optim.SGD(fold.network.requires_grad_().parameters(), 1e-3)
    before = fold.loss(as_inputs(case), "slide+genes", *outcome)
    before.backward()
    optimiser.step()
    assert fold.loss(as_inputs(case), "slide+genes", *outcome) < before


def test_a_case_that_was_changed_is_encoded_again():
    model = flowsurv.load("simulated")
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
