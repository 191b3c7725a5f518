"""Without a GPU, this finds a tensor that is left on the wrong device. It says nothing of CUDA's own arithmetic."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import flowsurv
from benchmarks.inputs import write_large_bag
from flowsurv.reporting.case_results import CaseResults
from flowsurv.reporting.subgroups import scored_curves
from flowsurv.runtime import device
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.encoders import load as encoders
from flowsurv.slides.encoders.kernels import Accelerated
from flowsurv.slides.encoders.presets import IMAGENET
from tests.second_device import DEVICE, second_device
from tests.slides.test_fast_encoders import small_transformer
from tests.slides.test_hipt_stages import shallow_hipt
from tests.support import QUICK, write_cohort


@pytest.fixture
def elsewhere(monkeypatch):
    """Call a function with the stand-in as the best device."""

    def call(function):
        with monkeypatch.context() as patch, second_device():
            patch.setattr(device, "_working", lambda _: DEVICE)
            patch.setattr(torch.optim, "AdamW", lambda *a, fused, real=torch.optim.AdamW, **k: real(*a, **k))
            return function()

    return call


def test_the_stand_in_refuses_tensors_on_two_devices():
    with second_device():
        there = torch.ones(3, device=DEVICE)
        assert (there[torch.tensor([0])] + torch.tensor(1.0)).cpu().tolist() == [2]
        for mistake in (lambda: there + torch.ones(3), lambda: torch.ones(3)[there > 0], there.numpy):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize("tiles", [50, 5000])
def test_a_case(elsewhere, tmp_path, tiles):
    def work():
        model = flowsurv.load("simulated")
        (case,) = model.read(write_large_bag(tmp_path / "bag.h5", tiles), EXAMPLE / "simulated.csv")
        genes = replace(case.genes, values=np.where(np.arange(240) % 3, case.genes.values, np.nan))
        review = CaseResults(model.checkpoint, replace(case, genes=genes))
        curves = scored_curves(model.checkpoint, model.heldout[model.heldout["case_id"] == "SIM-0-0000"])
        bands = [prediction.upper for prediction in review.predictions.values()]
        return np.r_[*bands, review.explanation("slide").tiles["risk"], review.gene_tokens.real[0], curves.iloc[:, 0]]

    np.testing.assert_allclose(elsewhere(work), work(), atol=1e-3)


def test_training(elsewhere, tmp_path):
    cohort, settings = write_cohort(tmp_path / "cohort", 60, folds=2), QUICK.model_copy(update={"steps": 1})
    elsewhere(partial(flowsurv.train, cohort, tmp_path / "there", settings=settings))
    flowsurv.train(cohort, tmp_path / "here", settings=settings)
    there, here = (flowsurv.load(tmp_path / name).heldout["risk"] for name in ("there", "here"))
    assert there.corr(here) > 0.99


def test_encoding(elsewhere, encoder):
    tiles = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), dtype=np.uint8)

    def resnet():
        return encoders.resnet50(torch.float32)(tiles)

    np.testing.assert_allclose(elsewhere(resnet), resnet(), atol=1e-3)


def test_encoding_regions(elsewhere):
    region = np.random.default_rng(0).integers(0, 256, (1, 256, 768, 3), dtype=np.uint8)
    region[:, :, 256:] = 255

    def hipt():
        return shallow_hipt(device.encoder_device()).encode(region)

    np.testing.assert_allclose(elsewhere(hipt), hipt(), atol=1e-3, equal_nan=False)


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_encoding_with_a_transformer_in_half_precision(elsewhere, library):
    tiles = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), dtype=np.uint8)

    def encode(dtype):
        network = Accelerated(small_transformer(library), device.encoder_device(), dtype)
        return encoders.Encoder.of(network, 32, IMAGENET)(tiles)

    np.testing.assert_allclose(elsewhere(partial(encode, torch.float16)), encode(torch.float32), atol=1e-2)
