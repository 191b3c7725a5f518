"""From a slide to a bag: whole commands, each timed once, with an empty cache."""

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import h5py

from benchmarks.inputs import BLOCK, write_hipt, write_slide
from benchmarks.timing import once, report, run
from flowsurv.runtime.device import FLOAT32_VARIABLE
from flowsurv.slides.encoders.load import load_encoder

PEERS = Path(__file__).parent / "peers"
LAZYSLIDE_VARIABLE = "LAZYSLIDE_PYTHON"
_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
_FLOAT32 = {FLOAT32_VARIABLE: "1"}


class Race:
    """One slide, which FlowSurv encodes first. The others get its tiles' positions."""

    def __init__(self, folder: Path, encoder: str, blocks: tuple[int, int], settings: Mapping[str, str]) -> None:
        self.folder, self.encoder, self.settings = Path(tempfile.mkdtemp(dir=folder)), encoder, settings
        self.slide = write_slide(self.folder / "slide.tiff", (BLOCK * (blocks[0] + 1), BLOCK * (blocks[1] + 1)), blocks)

    def ours(self, **settings: str) -> float:
        out = Path(tempfile.mkdtemp(dir=self.folder))
        line = [sys.executable, "-m", "flowsurv", "embed", self.slide, "--encoder", self.encoder]
        taken = once(
            lambda: run(*line, "--out", out, settings={"FLOWSURV_CACHE": str(out), **self.settings, **settings})
        )
        self.bag = out / "slide.h5"
        with h5py.File(self.bag) as file:
            self.shape = file["features"].shape
        return taken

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


def resnet50(folder: Path) -> None:
    """A biopsy, and a resection of ten times its area."""
    load_encoder("resnet50")  # The download is not timed, nor is compiling bytecode.
    warm = Race(folder, "resnet50", (1, 1), {})
    warm.ours(), warm.usual(), os.environ.get(LAZYSLIDE_VARIABLE) and warm.lazyslide()
    for blocks in ((5, 1), (10, 5)):
        race = Race(folder, "resnet50", blocks, {})
        ours, usual = race.ours(), race.usual()
        work = f"Slide to `resnet50` bag, {race.shape[0]:,} tiles"
        report(work, ours, "The usual loop", usual)
        if os.environ.get(LAZYSLIDE_VARIABLE):
            report(work, ours, "LazySlide", race.lazyslide())
            report(work, ours, "LazySlide with bfloat16 turned on", race.lazyslide("amp"))
        else:
            print(f"| {work} | | LazySlide: not run, as {LAZYSLIDE_VARIABLE} is not set | | |")
        report(f"{work}, in float32", race.ours(**_FLOAT32), "The usual loop", usual)
    race = Race(folder, "resnet50", (5, 1), _AVX2)
    ours = race.ours(**_FLOAT32)
    report(f"Slide to `resnet50` bag, {race.shape[0]} tiles, both held to AVX2", ours, "The usual loop", race.usual())


def hipt(folder: Path) -> None:
    race = Race(folder, "hipt", (3, 2), write_hipt(folder))
    ours, usual = race.ours(), race.usual()
    work = f"Slide to `hipt` bag, {race.shape[0]} regions"
    report(work, ours, "The usual loop", usual)
    report(f"{work}, in float32", race.ours(**_FLOAT32), "The usual loop", usual)
