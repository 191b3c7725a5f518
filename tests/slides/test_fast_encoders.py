"""The fast encoders against the plain way to the same features."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch

import flowsurv
from benchmarks.precision import changes, colorectal_patients
from flowsurv import FlowSurvError
from flowsurv.slides.encoders import load as encoders
from flowsurv.slides.encoders import resnet
from flowsurv.slides.encoders.tile_batches import Batched

CPU = torch.device("cpu")


@pytest.mark.parametrize("onednn", [resnet._ONEDNN, False])
@torch.no_grad()
def test_resnet_in_float32_equals_timms(encoder, monkeypatch, onednn):
    monkeypatch.setattr(resnet, "_ONEDNN", onednn)
    monkeypatch.setattr(encoders, "encoder_device", lambda: CPU)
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
