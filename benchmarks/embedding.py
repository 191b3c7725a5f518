"""From a slide to a bag, beside the field's usual loop. Each is timed once, with an empty cache."""

import os
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np

import flowsurv
from benchmarks.inputs import BLOCK, write_hipt, write_slide
from benchmarks.peers import usual_loop
from benchmarks.timing import HEADER, now, once, report, run, words
from flowsurv.runtime.device import FLOAT32_VARIABLE
from flowsurv.slides.bags import write_bag
from flowsurv.slides.encoders.hipt import GRID, REGION, WIDTH
from flowsurv.slides.encoders.load import load_encoder
from flowsurv.slides.encoders.presets import recipe_for
from flowsurv.slides.geometry import Geometry

PEERS = Path(__file__).parent / "peers"
LAZYSLIDE_VARIABLE = "LAZYSLIDE_PYTHON"
VIT = "facebook/dinov2-small"
_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
_FLOAT32 = {FLOAT32_VARIABLE: "1"}
_AS_A_PRESET = ["--tile-um", 128, "--stain", "none"]


def _slide(folder: Path, blocks: tuple[int, int]) -> Path:
    return write_slide(folder / "slide.tiff", (BLOCK * (blocks[0] + 1), BLOCK * (blocks[1] + 1)), blocks)


class Race:
    """Whole commands on one slide, which FlowSurv encodes first. The others get its tiles' positions."""

    def __init__(self, folder: Path, encoder: str, blocks: tuple[int, int], settings: Mapping[str, str]) -> None:
        self.folder, self.encoder, self.settings = Path(tempfile.mkdtemp(dir=folder)), encoder, settings
        self.slide = _slide(self.folder, blocks)

    def ours(self, **settings: str) -> float:
        out = Path(tempfile.mkdtemp(dir=self.folder))
        line = [sys.executable, "-m", "flowsurv", "embed", self.slide, "--encoder", self.encoder, "--out", out]
        tiling = _AS_A_PRESET if self.encoder == VIT else []
        taken = once(lambda: run(*line, *tiling, settings={"FLOWSURV_CACHE": str(out), **self.settings, **settings}))
        self.bag = out / "slide.h5"
        with h5py.File(self.bag) as file:
            self.shape = file["features"].shape
        return taken

    def against_the_usual_loop(self) -> tuple[str, float]:
        """Print two rows. Return the name of the work, and FlowSurv's time."""
        ours, usual = self.ours(), self.usual()
        work = f"`flowsurv embed` with `{self.encoder}`, {self.shape[0]:,} tiles"
        report(work, ours, "The usual loop", usual)
        report(f"{work}, in float32", self.ours(**_FLOAT32), "The usual loop", usual)
        return work, ours

    def usual(self) -> float:
        return self._peer([sys.executable, PEERS / "usual_loop.py", self.encoder])

    def lazyslide(self, *options: str) -> float:
        return self._peer([os.environ[LAZYSLIDE_VARIABLE], PEERS / "lazy_slide.py"], *options)

    def _peer(self, start: list[object], *options: str) -> float:
        out = self.folder / "peer.h5"
        taken = once(lambda: run(*start, self.slide, self.bag, out, *options, settings=self.settings))
        with h5py.File(out) as file:
            assert file["features"].shape == self.shape, "the baseline did other work"
        return taken


def resnet50(folder: Path, small: bool) -> None:
    """A biopsy, and a resection of ten times its area."""
    print(HEADER)
    load_encoder("resnet50")  # The download is not timed, nor is compiling bytecode.
    warm = Race(folder, "resnet50", (1, 1), {})
    warm.ours(), warm.usual(), os.environ.get(LAZYSLIDE_VARIABLE) and warm.lazyslide()
    biopsy, resection = (1, 1) if small else (5, 1), (10, 5)
    for blocks in [biopsy] if small else [biopsy, resection]:
        race = Race(folder, "resnet50", blocks, {})
        work, ours = race.against_the_usual_loop()
        if os.environ.get(LAZYSLIDE_VARIABLE):
            report(work, ours, "LazySlide", race.lazyslide())
            report(work, ours, "LazySlide with bfloat16 turned on", race.lazyslide("amp"))
        else:
            print(f"| {work} | | LazySlide: not run, as {LAZYSLIDE_VARIABLE} is not set | | |")
    race = Race(folder, "resnet50", biopsy, _AVX2)
    ours = race.ours(**_FLOAT32)
    report(f"The same with {race.shape[0]} tiles, both held to AVX2", ours, "The usual loop", race.usual())


def hipt(folder: Path, small: bool) -> None:
    print(HEADER)
    Race(folder, "hipt", (1, 1) if small else (3, 2), write_hipt(folder)).against_the_usual_loop()


def vit(folder: Path, small: bool) -> None:
    print(HEADER)
    load_encoder(VIT)
    Race(folder, VIT, (1, 1) if small else (3, 2), {}).against_the_usual_loop()


def once_loaded(folder: Path, small: bool) -> None:
    """Without imports and loading, which count for little on a slide of a usual size."""
    print(HEADER)
    slide, bag = _slide(folder, (1, 1) if small else (2, 2)), folder / "bag.h5"
    with patch.dict(os.environ, write_hipt(folder) | {"FLOWSURV_CACHE_GB": "0"}):
        for recipe in (recipe_for(VIT, 128, "none"), recipe_for("hipt")):
            times, name = {}, recipe.encoder
            for form, settings in {", in float32": _FLOAT32, "": {}}.items():
                with patch.dict(os.environ, settings):
                    load_encoder(name)
                    start = now()
                    made = flowsurv.embed(slide, recipe)
                    times[form] = now() - start
            write_bag(made, bag)
            usual = once(partial(usual_loop.encode, name, usual_loop.load(name), str(slide), str(bag)))
            for form, taken in reversed(times.items()):
                report(f"`{name}`, {len(made.features):,} tiles{form}", taken, "The usual loop", usual)
        codes = np.zeros((len(made.features), WIDTH + GRID * GRID * 384), np.float32)
        regions = Geometry(REGION * np.arange(len(codes)).repeat(2).reshape(-1, 2), REGION)
        finer = once(partial(load_encoder("hipt").windows, codes, regions))
    print(f"\nThe finer map of `hipt` takes {words(finer)}, or {finer / times['']:.1%} of the encoding.")
