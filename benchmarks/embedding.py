"""From a slide to a bag, beside the field's usual loop. Each is timed once, with an empty cache."""

import os
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from unittest.mock import patch

import h5py

import flowsurv
from benchmarks.inputs import BLOCK, VIT, write_hipt, write_slide
from benchmarks.peers import usual_loop
from benchmarks.timing import HEADER, now, once, report, run, words
from flowsurv.runtime.device import FLOAT32_VARIABLE
from flowsurv.slides.bags import Bag, write_bag
from flowsurv.slides.encoders.load import load_encoder
from flowsurv.slides.encoders.presets import recipe_for
from flowsurv.slides.recipe import Recipe

PEERS = Path(__file__).parent / "peers"
LAZYSLIDE_VARIABLE = "LAZYSLIDE_PYTHON"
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
            name = recipe.encoder
            made, ours, after_the_tiles = _embed(slide, recipe)
            with patch.dict(os.environ, _FLOAT32):
                _, exact, _ = _embed(slide, recipe)
            write_bag(made, bag)
            usual = once(partial(usual_loop.encode, name, usual_loop.load(name), str(slide), str(bag)))
            work = f"`{name}`, {len(made.features):,} × {recipe.tile_um:g} µm"
            report(work, ours, "The usual loop", usual)
            report(f"{work}, in float32", exact, "The usual loop", usual)
    print(f"\nThe finer map takes {words(after_the_tiles)}, or {after_the_tiles / ours:.1%} of the time of `hipt`.")


def _embed(slide: Path, recipe: Recipe) -> tuple[Bag, float, float]:
    """The bag, the whole time, and the part of it that came after the last tile."""
    load_encoder(recipe.encoder)
    start, ends = now(), {}
    bag = flowsurv.embed(slide, recipe, progress=lambda task, *_: ends.update({task: now()}))
    return bag, now() - start, now() - ends["Encoding tiles"]
