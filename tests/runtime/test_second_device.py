"""Without a GPU, this finds a tensor that is left on the wrong device. It says nothing of CUDA's own arithmetic."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import flowsurv
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.reporting.case_results import CaseResults
from flowsurv.reporting.subgroups import scored_curves
from flowsurv.runtime import device
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.encoders import load as encoders
from flowsurv.slides.encoders.kernels import Accelerated
from flowsurv.slides.encoders.presets import IMAGENET
from flowsurv.training import paper
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import fit_start
from flowsurv.training.presets import settings_for
from flowsurv.training.settings import Settings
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


def results(model, bag, genes):
    """The bands, the explanation and a held-out curve, for a patient who lacks a third of the genes."""
    (case,) = model.read(bag, genes)
    values = np.where(np.arange(len(case.genes.values)) % 3, case.genes.values, np.nan)
    found = CaseResults(model.checkpoint, replace(case, genes=replace(case.genes, values=values)))
    curves = scored_curves(model.checkpoint, model.heldout[model.heldout["case_id"] == model.heldout["case_id"][0]])
    bands, why = [prediction.upper for prediction in found.predictions.values()], found.explanation(case.inputs)
    return np.r_[*bands, why.tiles["risk"], why.genes, why.tile_programmes.to_numpy(float).ravel(), curves.iloc[:, 0]]


def test_a_case(elsewhere):
    def work():
        return results(flowsurv.load("simulated"), EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv")

    np.testing.assert_allclose(elsewhere(work), work(), atol=1e-3)


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_training_and_then_a_case(elsewhere, tmp_path, preset):
    cohort, settings = write_cohort(tmp_path / "cohort", 60, folds=2), QUICK.model_copy(update={"steps": 1})
    if preset == "paper":
        settings = Settings(steps=1, batch=64, sizes={"width": 8})
    train = partial(flowsurv.train, cohort, preset=preset, settings=settings)
    elsewhere(partial(train, tmp_path / "there"))
    train(tmp_path / "here")
    there, here = (flowsurv.load(tmp_path / name).heldout["risk"] for name in ("there", "here"))
    assert there.corr(here) > 0.99
    pd.read_csv(cohort / "genes.csv").query("case_id == 'P030'").to_csv(tmp_path / "P030.csv", index=False)

    def work():
        return results(flowsurv.load(tmp_path / "there"), cohort / "bags" / "P030.h5", tmp_path / "P030.csv")

    np.testing.assert_allclose(elsewhere(work), work(), atol=1e-3)


def test_the_papers_model_fetches_a_bag_once_if_the_device_has_room(elsewhere, tmp_path, monkeypatch):
    data = Dataset.of(load_cohort(write_cohort(tmp_path / "cohort", 40)))
    settings = settings_for("paper", "", Settings(epochs=3, sizes={"width": 8}))

    def fit(free):
        fetched = Counter()

        class Counted(list):
            def to(self, device):
                fetched[id(self)] += 1
                return torch.stack(self).to(device)

        bags = [Counted(bag) if len(bag) else bag for bag in data.inputs.bags]
        monkeypatch.setattr(paper, "free_gpu_memory", lambda _: free)
        counted = replace(data, inputs=replace(data.inputs, bags=bags))
        return elsewhere(lambda: fit_start(counted, settings, 0).encoded.codes.cpu()), set(fetched.values())

    (roomy, few), (cramped, many) = fit(10**12), fit(0)
    assert few == {2} and min(many) > 3  # Once for the tiles' scale, and once to stay.
    torch.testing.assert_close(roomy, cramped)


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
