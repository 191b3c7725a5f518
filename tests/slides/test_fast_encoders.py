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
from flowsurv.runtime.device import CPU, fast_dtype
from flowsurv.slides.encoders import hub, kernels, resnet
from flowsurv.slides.encoders import load as encoders
from flowsurv.slides.encoders.tile_batches import Batched
from tests.second_device import second_device
from tests.slides.test_encoders import load_or_skip

DINOV2 = "facebook/dinov2-small"
native_bfloat16 = pytest.mark.skipif(fast_dtype(CPU) != torch.bfloat16, reason="needs a processor with bfloat16")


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


@native_bfloat16
def test_resnet_in_bfloat16_keeps_the_answers(data, encoder):
    patients = colorectal_patients(data / "crc-tiles", every=25)
    half, exact = ([*map(encoders.resnet50(dtype), patients)] for dtype in (torch.bfloat16, torch.float32))
    cosine, moved = changes(flowsurv.load("tcga-coadread"), half, exact)
    assert 0.995 <= cosine < 1 - 1e-6 and moved < 1


@native_bfloat16
def test_a_pretrained_transformer_in_bfloat16_keeps_its_features(data):
    tiles = np.concatenate(colorectal_patients(data / "crc-tiles", every=100))[::6]
    load_or_skip(DINOV2)
    half, exact = (torch.tensor(encoders.pretrained(DINOV2, dtype)(tiles)) for dtype in (torch.bfloat16, torch.float32))
    assert 0.999 <= torch.cosine_similarity(half, exact).min() < 1 - 1e-6


def small_transformer(library):
    from transformers import ViTConfig, ViTModel

    torch.manual_seed(0)
    if library == "timm":
        sizes = {"embed_dim": 32, "depth": 2, "num_heads": 2, "num_classes": 0, "qk_norm": True, "init_values": 1.0}
        return timm.create_model("vit_small_patch16_224", img_size=32, **sizes).eval()
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    return hub._Tokens(ViTModel(ViTConfig(image_size=32, initializer_range=0.2, **sizes)), with_mean=True).eval()


@pytest.mark.parametrize("library", ["timm", "transformers"])
@pytest.mark.parametrize(
    ("onednn", "dtype", "least", "most"),
    [
        (kernels._ONEDNN, torch.float32, 0, 1e-5),
        (False, torch.float32, 0, 1e-5),
        (False, torch.float16, 1e-5, 1e-2),
        (False, torch.bfloat16, 1e-4, 1e-1),
    ],
)
@torch.no_grad()
def test_a_transformer_is_off_by_what_its_number_format_explains(monkeypatch, library, onednn, dtype, least, most):
    monkeypatch.setattr(kernels, "_ONEDNN", onednn)
    network, pixels = small_transformer(library), torch.randn(3, 3, 32, 32)
    expected = network(pixels)
    assert least <= (kernels.Accelerated(network, CPU, dtype)(pixels) - expected).abs().max() < most


@pytest.mark.parametrize("level", [0, 60, -60, 85, -95, 2000, -2000])
def test_attention_holds_for_scores_whose_powers_would_overflow_or_vanish(level):
    """Each query has two best keys, with scores of `level`. The rest lie far below."""
    query, key = torch.zeros(2, 3, 5, 4), torch.zeros(2, 3, 7, 4)
    query[..., :2], key[..., 0], key[..., 2:, 1] = 2, level, -64
    value = 1000 * torch.randn(2, 3, 7, 4, generator=torch.Generator().manual_seed(0))
    heard = kernels.attention(query, key, value.bfloat16())
    torch.testing.assert_close(heard.float(), value[:, :, :2].mean(2, True).expand_as(heard), rtol=0.02, atol=10)


def test_batches_keep_their_order_and_leave_the_callers_threads_alone():
    before, batched = torch.get_num_threads(), Batched(lambda rows: rows * torch.get_num_threads(), CPU)
    rows = np.arange(101.0)
    with ThreadPoolExecutor(4) as callers:
        assert all(np.array_equal(result, rows) for result in callers.map(batched, [rows] * 8))
        assert callers.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


def _negate(count):
    return Batched(torch.neg, CPU)(np.arange(count)).tolist()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_can_encode_too():
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        assert _negate(3) == [0, -1, -2]
        assert [pool.apply_async(_negate, [2]).get(120) for _ in range(2)] == [[0, -1]] * 2


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS out of memory")])
def test_running_out_of_memory_halves_the_batch_until_it_fits(error):
    def double(rows):
        if len(rows) > room:
            raise error
        return 2 * rows

    rows, room = np.arange(300.0), 20
    with second_device() as gpu:
        batched = Batched(double, gpu)
        assert np.array_equal(batched(rows), 2 * rows) and batched.size == 16
        room = 0
        with pytest.raises(FlowSurvError, match="GPU ran out of memory"):
            batched(rows)
