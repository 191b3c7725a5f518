"""Time FlowSurv beside the usual way of doing the same work, in one run.

python benchmarks/speed.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import timm
import torch
from torchvision import transforms

import flowsurv
from flowsurv.cohorts.simulate import simulate_patient
from flowsurv.comparison.networks import CoAttention
from flowsurv.intake.case import Case
from flowsurv.intake.slides import SlideInput
from flowsurv.paths import EXAMPLE
from flowsurv.predict import Predictor
from flowsurv.slides.bags import Bag


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def report(work: str, ours: float, baseline: str, theirs: float) -> None:
    print(f"| {work} | {ours:.3g} s | {baseline} | {theirs:.3g} s | {theirs / ours:.1f}× |", flush=True)


def embedding(folder: Path) -> None:
    slide = folder / "slide.tiff"
    simulate_patient(3, 0).write_slide(slide, (6144, 5120))

    def ours() -> Bag:
        with tempfile.TemporaryDirectory() as empty:
            os.environ["FLOWSURV_CACHE"] = empty
            return flowsurv.embed(slide)

    bag = ours()
    network = timm.create_model("resnet50.tv_in1k", pretrained=True, features_only=True, out_indices=[3]).eval()
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = transforms.Compose([transforms.Resize(224), transforms.ToTensor(), normalise])

    @torch.no_grad()
    def usual() -> None:
        assert bag.coords is not None
        with openslide.OpenSlide(slide) as file:
            for corners in np.split(bag.coords, range(64, len(bag.coords), 64)):
                tiles = [file.read_region(corner, 0, (256, 256)).convert("RGB") for corner in corners.tolist()]
                network(torch.stack([prepare(tile) for tile in tiles]))[0].mean((2, 3))

    report(f"Slide to bag, {len(bag.features)} tiles", seconds(ours, 3), "The usual loop", seconds(usual, 1))


def prediction(tiles: int) -> None:
    model = flowsurv.load("simulated")
    (example,) = model.read(EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv")
    assert example.slide is not None
    own = example.slide.bags[0]
    bag = Bag(own.features[np.arange(tiles) % len(own.features)], own.recipe)
    case = Case("timed", SlideInput([bag], [], []), example.genes)
    first = seconds(lambda: model.predict([case]), 3)
    network = CoAttention(model.card.layout).eval().requires_grad_(False)
    arguments = torch.from_numpy(bag.features)[None], torch.ones(1, tiles, dtype=torch.bool), torch.zeros(1, 240)
    report(f"25 networks on {tiles:,} tiles", first, "One MCAT-style network", seconds(partial(network, *arguments), 3))
    switch = partial(Predictor(model.checkpoint, [case]).predict, "slide")
    report(f"Switching the genes off, {tiles:,} tiles", seconds(switch), "The first prediction", first)


def commands() -> None:
    def run(*arguments: str) -> float:
        return seconds(partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True), 3)

    baseline = run("-c", "import torch")
    genes = str(EXAMPLE / "simulated.csv")
    report(
        "`flowsurv predict` on genes",
        run("-m", "flowsurv", "predict", "simulated", "--genes", genes),
        "`import torch`",
        baseline,
    )
    report("`flowsurv --help`", run("-m", "flowsurv", "--help"), "`import torch`", baseline)


if __name__ == "__main__":
    print("| Work | FlowSurv | Baseline | Its time | Speed-up |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        embedding(Path(scratch))
    for count in (2_000, 15_000, 100_000, 200_000):
        prediction(count)
    commands()
