"""The model's parts against their formulas."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from flowsurv.model.attention import Block, LowRankAttention
from flowsurv.model.config import Architecture
from flowsurv.model.flows import ClassGaussians, ConditionalFlow, CouplingFlow
from flowsurv.model.hazards import hazard_logits, possible_classes, survival_curve, survival_loss
from flowsurv.model.layers import column_norm, norm
from flowsurv.model.losses import Outcomes, losses
from flowsurv.model.network import Network
from flowsurv.model.summaries import Summaries

SIZES = Architecture(members=2, width=8, rank=4, heads=2, tile_components=6, decoder_rank=3, bins=3)
seeds = st.integers(0, 1000)


def shaken(module, scale=0.3):
    """Much of a new network is zero, which would pass any test."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += scale * torch.randn_like(parameter)
    return module


def random_batch(patients=3, tiles=5, groups=3):
    return Summaries(
        tiles=torch.randn(patients, tiles, 6),
        tile_scores=torch.randn(2, patients, tiles),
        tile_mask=torch.ones(patients, tiles, dtype=torch.bool),
        genes=torch.randn(2, patients, groups, 8),
        clinical=torch.zeros(2, patients),
        has=torch.tensor([[True, True, False]]).repeat(patients, 1),
    )


def output(network, batch):
    tokens, _ = network.encode(batch)
    return network.fuse(network.complete(tokens, batch.has[:, :2])).parts


@given(seeds, st.integers(1, 3), st.integers(1, 5))
def test_attention_equals_the_dense_formula(seed, heads, rank):
    torch.manual_seed(seed)
    layer = shaken(LowRankAttention(2, 6, rank, heads)).double().requires_grad_(False)
    x, y = torch.randn(2, 1, 4, 6).double(), torch.randn(2, 1, 7, 6).double()
    result, _ = layer(x, y.mT)
    for m in range(2):
        w_q, w_k, w_v = (w.p[m] @ w.s[m] @ w.r[m].T for w in (layer.query, layer.key, layer.value))
        q, k, v = x[m, 0] @ w_q, y[m, 0] @ w_k, y[m, 0] @ w_v
        for head in range(heads):
            part = slice(head * rank, (head + 1) * rank)
            u, u_v = layer.u[m][:, part], layer.u_v[m][:, part]
            expected = torch.softmax(q @ u @ layer.a[m, head] @ (k @ u).T / math.sqrt(rank), -1) @ (v @ u_v)
            torch.testing.assert_close(result[m, 0][:, part], expected)


@given(seeds, st.integers(1, 3))
def test_a_block_gives_columns_what_it_gives_tokens(seed, heads):
    torch.manual_seed(seed)
    block = shaken(Block(2, 6, 3, heads)).double().requires_grad_(False)
    x, y = torch.randn(2, 3, 9, 6).double(), torch.randn(2, 3, 4, 6).double()
    torch.testing.assert_close(block.for_columns(x.mT, column_norm(x.mT), y).mT, block(x, norm(y).mT)[0])


@pytest.mark.parametrize("context", [0, 3])
@given(seed=seeds, layers=st.integers(0, 4))
def test_flows_invert_and_their_log_determinants_match_autograd(context, seed, layers):
    torch.manual_seed(seed)
    flow = shaken(CouplingFlow(1, 6, layers, context)).double()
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


def test_a_new_network_has_the_losses_worked_out_by_hand():
    """Its decoders give zero and its blocks are the identity, so the terms reduce to sums over the inputs."""
    torch.manual_seed(0)
    network, batch = Network(SIZES, 3), random_batch(patients=1)
    outcomes = Outcomes(torch.tensor([0.5]), torch.tensor([True]), torch.tensor([[True, False, False]]))
    terms = losses(network, batch, outcomes, torch.arange(4.0), torch.zeros(2, 3))
    tokens = network.encode(batch)[0]
    slide = ((SIZES.focus * batch.tile_scores).softmax(-1) * batch.tile_scores).sum(-1)
    genes = batch.genes[..., 0].sum(-1)
    risks = torch.stack([0.45 * slide + 0.8 * genes, 0.9 * slide, 0.8 * genes])
    torch.testing.assert_close(terms["survival"], -(1 - (-risks.exp()).exp()).log().mean(0))
    torch.testing.assert_close(terms["reconstruction"], tokens.square().mean((2, 3, 4)))
    torch.testing.assert_close(terms["alignment"], tokens.square().mean((2, 3, 4)) / 2)


def test_the_losses_reach_every_parameter_and_the_likelihood_moves_no_encoder():
    torch.manual_seed(0)
    network = shaken(Network(SIZES, 3), 0.1)
    outcomes = Outcomes(
        torch.tensor([0.5, 1.5, 2.5]), torch.tensor([True, False, True]), torch.ones(3, 3, dtype=torch.bool)
    )
    terms = losses(network, random_batch(), outcomes, torch.arange(4.0), torch.zeros(2, 3))
    terms["likelihood"].sum().backward(retain_graph=True)
    assert all(name.startswith("recovery.") for name, value in network.named_parameters() if value.grad is not None)
    sum(terms.values()).sum().backward()
    assert [name for name, value in network.named_parameters() if value.grad is None or not value.grad.any()] == []


@given(seeds, st.integers(1, 9), st.integers(0, 5))
def test_tile_order_and_padding_change_nothing(seed, tiles, padding):
    torch.manual_seed(seed)
    network, batch = shaken(Network(SIZES, 3), 0.1), random_batch(tiles=tiles)
    order = torch.randperm(tiles + padding)

    def padded(values, axis, fill):
        shape = list(values.shape)
        shape[axis] = padding
        return torch.cat([values, torch.full(shape, fill)], axis).index_select(axis, order)

    other = replace(
        batch,
        tiles=padded(batch.tiles, 1, torch.nan),
        tile_scores=padded(batch.tile_scores, 2, 1e9),
        tile_mask=padded(batch.tile_mask, 1, False),
    )
    torch.testing.assert_close(output(network, other), output(network, batch), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("off", "fields"), [(0, ["tiles", "tile_scores"]), (1, ["genes"])])
@pytest.mark.parametrize("fill", [7.0, torch.nan])
def test_a_switched_off_modality_cannot_affect_the_output(off, fields, fill):
    torch.manual_seed(0)
    network, batch = shaken(Network(SIZES, 3), 0.1), random_batch()
    with_both = output(network, batch)
    batch.has[:, off] = False
    other = replace(batch, **{name: torch.full_like(getattr(batch, name), fill) for name in fields})
    assert torch.equal(output(network, other), output(network, batch))
    assert not torch.allclose(output(network, batch), with_both)


def test_members_and_patients_do_not_affect_one_another():
    torch.manual_seed(0)
    network, batch = shaken(Network(SIZES, 3), 0.1), random_batch()
    batch.has[0, 1] = False
    batch.tiles.requires_grad_()
    output(network, batch)[0, 0].sum().backward()
    assert batch.tiles.grad[0].any() and not batch.tiles.grad[1:].any()
    assert not any(value.grad[1].any() for value in network.parameters() if value.grad is not None)
