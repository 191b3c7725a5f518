"""The model's parts against their formulas."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lifelines import CoxPHFitter
from scipy import stats

from flowsurv.model.attention import LowRankAttention
from flowsurv.model.flows import CouplingFlow
from flowsurv.model.hazards import cox_loss, hazard_logits, possible_classes, survival_curve, survival_loss
from flowsurv.model.tokens.densities import ClassGaussians, ConditionalFlow

seeds = st.integers(0, 1000)


def shaken(module, scale=0.3):
    """Much of a new network is zero, which would pass any test."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += scale * torch.randn_like(parameter)
    return module


@given(seeds, st.integers(1, 3), st.integers(1, 5))
def test_attention_equals_the_dense_formula(seed, heads, rank):
    torch.manual_seed(seed)
    layer = shaken(LowRankAttention(2, 6, rank, heads)).double().requires_grad_(False)
    x, y = torch.randn(2, 1, 4, 6).double(), torch.randn(2, 1, 7, 6).double()
    result, _ = layer(x, y)
    for m in range(2):
        w_q, w_k, w_v = (w.p[m] @ w.s[m] @ w.r[m].T for w in (layer.query, layer.key, layer.value))
        q, k, v = x[m, 0] @ w_q, y[m, 0] @ w_k, y[m, 0] @ w_v
        for head in range(heads):
            part = slice(head * rank, (head + 1) * rank)
            u, u_v = layer.u[m][:, part], layer.u_v[m][:, part]
            expected = torch.softmax(q @ u @ layer.a[m, head] @ (k @ u).T / math.sqrt(rank), -1) @ (v @ u_v)
            torch.testing.assert_close(result[m, 0][:, part], expected)


@pytest.mark.parametrize(("context", "spline"), [(0, False), (3, False), (3, True)])
@given(seed=seeds, layers=st.integers(0, 4))
def test_flows_invert_and_their_log_determinants_match_autograd(context, spline, seed, layers):
    torch.manual_seed(seed)
    flow = shaken(CouplingFlow(1, 6, layers, context, spline)).double()
    transform = flow(torch.randn(1, 1, context).double() if context else None)
    x = torch.randn(1, 1, 6).double()
    z, log_det = transform.call_and_ladj(x)
    torch.testing.assert_close(transform.inv(z), x)
    jacobian = torch.autograd.functional.jacobian(transform, x).reshape(6, 6)
    torch.testing.assert_close(log_det.squeeze(), torch.linalg.slogdet(jacobian).logabsdet)


def test_the_conditional_flow_draws_from_the_density_that_it_states():
    torch.manual_seed(0)
    density = shaken(ConditionalFlow(1, tokens=1, width=2, layers=2, factors=1)).requires_grad_(False)
    context = torch.randn(1, 1, 1, 2)
    grid = torch.cartesian_prod(*[torch.linspace(-15, 15, 301)] * 2)
    mass = density.log_prob(grid[None, :, None], context.expand(1, len(grid), 1, 2)).exp()[0] * 0.1**2
    draws = density.sample(context, 40_000, seed=1).reshape(-1, 2)
    assert mass.sum() == pytest.approx(1, abs=0.01)
    torch.testing.assert_close(draws.mean(0), mass @ grid, atol=0.05, rtol=0)
    torch.testing.assert_close(draws.T @ draws / len(draws), (grid.T * mass) @ grid, atol=0.05, rtol=0.05)


def test_a_censored_patient_is_mixed_over_the_classes_still_possible():
    torch.manual_seed(0)
    possible = possible_classes(torch.tensor([10.0, 20.0]), torch.tensor([15.0, 15.0]), torch.tensor([True, False]))
    assert possible.tolist() == [[False, True, False], [False, True, True]]
    classes = shaken(ClassGaussians(1, 3, 1, 2)).requires_grad_(False)
    z = torch.randn(1, 1, 1, 2)
    each = stats.norm.pdf(z.flatten().numpy(), classes.mean.reshape(3, 2), classes.log_sd.exp().reshape(3, 2)).prod(1)
    assert classes.log_prob(z.expand(1, 2, 1, 2), possible)[0].tolist() == pytest.approx(
        np.log([each[1], each[1:].mean()])
    )


def test_the_survival_loss_equals_a_hand_computed_case():
    logits, edges = torch.tensor([0.1, 0.2, 0.5]).logit(), torch.tensor([0.0, 10, 20, 40])
    cases = [
        (0, True, 0.1),
        (10, True, 0.1),
        (15, True, 0.9 * 0.2),
        (15, False, 0.9 * 0.8**0.5),
        (20, False, 0.9 * 0.8),
        (0, False, 1.0),
        (99, True, 0.9 * 0.8 * 0.5),
    ]
    time, event, likelihood = (torch.tensor(column) for column in zip(*cases, strict=True))
    torch.testing.assert_close(survival_loss(logits, edges, time.float(), event), -likelihood.log())
    curve = survival_curve(logits, edges, torch.tensor([0.0, 10, 15, 40]))
    torch.testing.assert_close(curve, torch.tensor([1, 0.9, 0.9 * 0.8**0.5, 0.36]))


def test_risk_is_a_log_hazard_ratio():
    edges, times = torch.tensor([0.0, 10, 40]), torch.tensor([4.0, 10, 33])
    average, doubled = survival_curve(
        hazard_logits(torch.tensor([-1.0, 0.5]), torch.tensor([0, math.log(2)])), edges, times
    )
    torch.testing.assert_close(doubled, average**2)


def test_the_cox_loss_of_the_counted_patients_equals_lifelines():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=60), "time": rng.exponential(size=60), "event": rng.random(60) < 0.7})
    counted = rng.random(60) < 0.6
    fit = CoxPHFitter().fit(table[counted], "time", "event")
    x, time, event = (torch.tensor(table[name].to_numpy()) for name in table)
    assert float(cox_loss(x * fit.params_["x"], time, event, torch.tensor(counted))) == pytest.approx(
        -fit.log_likelihood_
    )
