"""CUDA against the CPU, each in a process of its own."""

import json
import os

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.inputs import write_hipt, write_large_bag
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.encoders import load as encoders

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def on_both(command, tmp_path):
    """Run a command in the folders `cuda` and `cpu`, and return the two outputs."""

    def run(*arguments, **settings):
        for device, chosen in {"cuda": {"FLOWSURV_DEVICE": "cuda"}, "cpu": {"FLOWSURV_DEVICE": "cpu"}}.items():
            (tmp_path / device).mkdir()
            environment = os.environ | chosen | settings | {"FLOWSURV_CACHE_GB": "0"}
            done = command(*arguments, cwd=tmp_path / device, env=environment)
            assert done.returncode == 0, done.stderr
            yield done.stdout

    return lambda *arguments, **settings: list(run(*arguments, **settings))


def test_training_agrees(on_both, small_cohort, tmp_path):
    """The devices draw other random numbers, so the models are alike and not equal."""
    on_both("train", small_cohort, "--out", "model")
    cuda, cpu = (pd.read_csv(tmp_path / device / "model" / "heldout.csv") for device in ("cuda", "cpu"))
    assert cuda["risk"].corr(cpu["risk"]) > 0.99


@pytest.mark.parametrize("tiles", [300, 15_000])
def test_prediction_agrees(on_both, tmp_path, tiles):
    bag = write_large_bag(tmp_path / "bag.h5", tiles)
    (cuda,), (cpu,) = map(json.loads, on_both("predict", "simulated", "--slide", bag, "--json", "--out", "results"))
    for name in ("risk", "survival", "lower", "upper"):
        np.testing.assert_allclose(cuda[name], cpu[name], atol=3e-3)


@pytest.mark.parametrize("name", ["resnet50", "hipt", "facebook/dinov2-small"])
def test_embedding_agrees(on_both, encoder, tmp_path, name):
    settings = write_hipt(tmp_path) if name == "hipt" else {}
    on_both("embed", EXAMPLE / "simulated.tiff", "--encoder", name, "--out", ".", **settings)
    with h5py.File(tmp_path / "cuda" / "simulated.h5") as cuda, h5py.File(tmp_path / "cpu" / "simulated.h5") as cpu:
        assert (
            torch.cosine_similarity(torch.tensor(cuda["features"][()]), torch.tensor(cpu["features"][()])).min() > 0.995
        )


def test_a_nearly_full_gpu_encodes_in_smaller_batches(encoder):
    tiles = np.random.default_rng(0).integers(0, 256, (128, 224, 224, 3), dtype=np.uint8)
    expected, tight = encoder(tiles), encoders.resnet50()
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 150e6) / total)
    try:
        found = tight(tiles)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert tight.encode.size < len(tiles)
    assert torch.cosine_similarity(torch.tensor(found), torch.tensor(expected)).min() > 0.999
