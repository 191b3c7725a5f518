"""Each fast path against the plain way to the same answer."""

import gc
import multiprocessing
import weakref
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

import flowsurv
from benchmarks.precision import as_case, as_inputs, changes, colorectal_patients, percentile_from_every_tile
from flowsurv import FlowSurvError
from flowsurv.genes.scaling import KNOT_SCORES, GeneScaler
from flowsurv.input_sets import input_sets
from flowsurv.model import large_bags
from flowsurv.model.batches import Summarised
from flowsurv.model.ensemble import Ensemble
from flowsurv.model.layers import long_product
from flowsurv.paths import EXAMPLE
from flowsurv.slides import encoders, resnet
from flowsurv.slides.bags import read_bag
from flowsurv.slides.batched import Batched

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    return flowsurv.load("simulated")


def large_bag(tiles=6000):
    own, rng = read_bag(EXAMPLE / "simulated.h5").features, np.random.default_rng(0)
    return own[rng.integers(len(own), size=tiles)] + 0.3 * own.std(0) * rng.standard_normal((tiles, 1024), np.float32)


@pytest.mark.parametrize("onednn", [resnet._ONEDNN, False])
@torch.no_grad()
def test_resnet_in_float32_equals_timms(encoder, monkeypatch, onednn):
    monkeypatch.setattr(resnet, "_ONEDNN", onednn)
    monkeypatch.setattr(encoders, "best_device", lambda: CPU)
    tiles = np.random.default_rng(0).integers(0, 256, (5, 224, 224, 3), dtype=np.uint8)
    reference = timm.create_model("resnet50.tv_in1k", pretrained=True, features_only=True, out_indices=[3]).eval()
    pixels = (torch.tensor(tiles) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    expected = reference(pixels.permute(0, 3, 1, 2))[0].mean((2, 3))
    np.testing.assert_allclose(encoders.resnet50(torch.float32)(tiles), expected, atol=1e-4)


def test_the_fastest_number_format_keeps_the_answers(data, encoder):
    patients, exact = colorectal_patients(data / "crc-tiles", every=25), encoders.resnet50(torch.float32)
    cosine, moved = changes(flowsurv.load("tcga-coadread"), [*map(encoder, patients)], [*map(exact, patients)])
    assert cosine >= 0.995 and moved < 1


def test_batches_keep_their_order_and_leave_the_callers_threads_alone():
    before, batched = torch.get_num_threads(), Batched(lambda rows: rows * torch.get_num_threads(), CPU)
    rows = torch.arange(101.0)
    with ThreadPoolExecutor(4) as callers:
        assert all(torch.equal(result, rows) for result in callers.map(batched, [rows] * 8))
        assert callers.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


def _negate(count):
    return Batched(torch.neg, CPU)(torch.arange(count)).tolist()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_can_encode_too():
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        assert _negate(3) == [0, -1, -2]
        assert [pool.apply_async(_negate, [2]).get(120) for _ in range(2)] == [[0, -1]] * 2


def test_running_out_of_memory_halves_the_batch_until_it_fits():
    def double(rows):
        if len(rows) > room:
            raise torch.OutOfMemoryError
        return 2 * rows

    batched, rows, room = Batched(double, CPU, 128), torch.arange(300.0), 20
    assert torch.equal(batched.shrinking(rows), 2 * rows) and batched.size == 16
    room = 0
    with pytest.raises(FlowSurvError, match="too little free memory"):
        batched.shrinking(rows)


@pytest.mark.parametrize("rows", [3, 5000])
def test_a_long_product_is_a_product(rows):
    torch.manual_seed(0)
    x, matrix, bias = torch.randn(2 * rows, 40)[::2], torch.randn(40, 7), torch.randn(7)
    np.testing.assert_allclose(long_product(x, matrix, bias), x.double() @ matrix.double() + bias, atol=1e-4)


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


def test_a_large_bag_is_estimated_closely_and_in_any_order(model):
    features, folds = large_bag(), list(model.checkpoint.folds.values())
    assert large_bags.estimate_tokens(folds, torch.tensor(features, device=folds[0].device)) is not None
    first, shuffled = model.predict([as_case(features), as_case(np.random.default_rng(1).permutation(features))])
    assert first.percentile == pytest.approx(percentile_from_every_tile(model, as_case(features)), abs=0.2)
    assert shuffled.risk == pytest.approx(first.risk, abs=2e-3)


def test_every_tile_goes_through_a_transformer_that_matters(model):
    torch.manual_seed(0)
    strong = flowsurv.Model(deepcopy(model.checkpoint))
    for fold in strong.checkpoint.folds.values():
        for parameter in fold.network.slide.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    case = as_case(large_bag())
    assert strong.predict([case])[0].percentile == pytest.approx(percentile_from_every_tile(strong, case), abs=0.011)


def test_a_switch_redoes_nothing_about_the_slide_and_keeps_nothing_alive(model, monkeypatch):
    (case,), encoded, encode = (
        model.read(EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv"),
        [],
        Ensemble.encode_slide,
    )
    monkeypatch.setattr(Ensemble, "encode_slide", lambda self, bag: encoded.append(len(bag)) or encode(self, bag))
    both, alone = (model.predict([case], inputs) for inputs in ("slide+genes", "slide"))
    assert model.predict([replace(case, genes=None)]) == alone != both and len(encoded) == 1
    with pytest.raises(ValueError, match="read-only"):
        case.slide.features[0] = 0
    slide = weakref.ref(case.slide)
    del case
    gc.collect()
    assert slide() is None


def test_members_that_take_turns_explain_a_bag_as_they_do_together(model, monkeypatch):
    (case,) = model.read(EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv")
    together = model.explain(case).tiles[["attention", "risk"]]
    monkeypatch.setattr("flowsurv.explain._TOGETHER", 0)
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
