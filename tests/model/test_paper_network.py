"""The paper's network, as a user's own loop meets it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flowsurv.model.config import Architecture
from flowsurv.model.hazards import survival_loss
from flowsurv.model.tokens.network import Network
from tests.model.test_parts import seeds, shaken

SIZES = Architecture(kind="paper", members=2, width=8, rank=4, heads=2, decoder_rank=3)
OUTCOMES = torch.tensor([5.0, 20, 60]), torch.tensor([True, False, True])


def network_and_batch(seed=0, tiles=5):
    torch.manual_seed(seed)
    network = shaken(Network(6, [[0, 1], [1, 2, 3], [4]], SIZES), 0.1).eval()
    return network, (torch.randn(3, tiles, 6), torch.ones(3, tiles, dtype=torch.bool), torch.randn(3, 5))


def test_the_survival_term_is_the_mean_over_the_subsets_of_the_inputs():
    network, (tiles, mask, genes) = network_and_batch()
    subsets = [(tiles, mask, genes), (tiles, mask, genes * torch.nan), (tiles, ~mask, genes)]
    each = torch.stack([survival_loss(network.by_member(*batch), network.edges, *OUTCOMES) for batch in subsets])
    torch.testing.assert_close(network.losses(tiles, mask, genes, *OUTCOMES)["survival"], each.mean(0))
    alone = network.losses(*subsets[1], *OUTCOMES)
    torch.testing.assert_close(alone["survival"], each[1] / 3)
    assert not alone["reconstruction"].any() and not alone["alignment"].any()


def test_the_loss_reaches_every_parameter_and_the_likelihood_moves_no_encoder():
    network, batch = network_and_batch()
    network.losses(*batch, *OUTCOMES)["likelihood"].sum().backward()
    assert all(name.startswith("recovery.") for name, value in network.named_parameters() if value.grad is not None)
    network.loss(*batch, *OUTCOMES).backward()
    assert [name for name, value in network.named_parameters() if value.grad is None or not value.grad.any()] == []


@given(seeds, st.integers(1, 9), st.integers(0, 5))
def test_tile_order_and_padding_change_nothing(seed, count, padding):
    network, (tiles, mask, genes) = network_and_batch(seed, count)
    order = torch.randperm(count + padding)
    padded = torch.cat([tiles, torch.full((3, padding, 6), torch.nan)], 1)[:, order]
    real = torch.cat([mask, torch.zeros(3, padding, dtype=torch.bool)], 1)[:, order]
    torch.testing.assert_close(network(padded, real, genes), network(tiles, mask, genes), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("fill", [7.0, torch.nan])
def test_a_slide_that_is_masked_cannot_affect_the_output(fill):
    network, (tiles, mask, genes) = network_and_batch()
    assert torch.equal(network(torch.full_like(tiles, fill), ~mask, genes), network(tiles, ~mask, genes))
    assert not torch.allclose(network(tiles, ~mask, genes), network(tiles, mask, genes))


def test_members_and_patients_do_not_affect_one_another():
    network, (tiles, mask, genes) = network_and_batch()
    genes[0] = torch.nan
    network.by_member(tiles.requires_grad_(), mask, genes)[0, 0].sum().backward()
    assert tiles.grad[0].any() and not tiles.grad[1:].any()
    assert not any(value.grad[1].any() for value in network.parameters() if value.grad is not None)
