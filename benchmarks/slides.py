"""The figures in docs/slides.md.

    python benchmarks/slides.py memory                     peak memory of `flowsurv embed` on a gigapixel slide
    python benchmarks/slides.py streaming PATIENTS N       peak memory of `flowsurv train` on bags of N tiles
    python benchmarks/slides.py unfamiliar TILES COHORTS   how often slides are flagged, rightly and wrongly

TILES is the folder of colorectal tiles; COHORTS holds the folders that `flowsurv data get` makes.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import typer
from PIL import Image

from benchmarks.inputs import write_hipt, write_slide
from flowsurv.checkpoint import Checkpoint, load_checkpoint, shipped_names
from flowsurv.errors import FlowSurvError
from flowsurv.identifiers import barcode
from flowsurv.intake.slides import read_slides
from flowsurv.slides import weights
from flowsurv.slides.bags import Bag, write_bag
from flowsurv.slides.recipe import DEFAULT_RECIPE
from flowsurv.slides.stain import HAEMATOXYLIN_EOSIN

cli = typer.Typer(add_completion=False)


def watch(settings: dict[str, str], *arguments: object) -> tuple[str, int, float]:
    """A command's first line of output, its most resident bytes (sampled every 10 ms) and its CPU seconds."""
    line, peak, seconds = [sys.executable, "-m", "flowsurv", *map(str, arguments)], 0, 0.0
    with psutil.Popen(line, env=os.environ | settings, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak, seconds = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.01)
        return process.stdout.readline().strip(), peak, seconds


@cli.command()
def memory() -> None:
    cases = [
        ((10_000, 8_000), (1, 1), []),
        ((100_000, 80_000), (7, 7), []),
        ((100_000, 80_000), (1, 1), ["--mpp", "0.5"]),
        ((100_000, 80_000), (3, 1), ["--encoder", "hipt"]),
    ]
    for size, blocks, options in cases:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_slide(folder / "slide.tiff", size, blocks)
            if "hipt" in options:
                write_hipt(folder)
            settings = {"FLOWSURV_CACHE": name, weights.SOURCE_VARIABLE: name, weights.UNCHECKED_VARIABLE: "1"}
            result, peak, seconds = watch(settings, "embed", folder / "slide.tiff", "--out", name, *options)
            gigabytes = (folder / "slide.tiff").stat().st_size / 1e9
            print(f"{size} px, {gigabytes:.2f} GB {options}: {result}; {peak / 1e9:.2f} GB, {seconds:.0f} CPU s")


@cli.command()
def streaming(patients: int, tiles: int) -> None:
    """The features are simulated noise, and every patient's file is a link to the same bag."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder, ids = Path(name), [f"P{number}" for number in range(patients)]
        write_bag(Bag(rng.standard_normal((tiles, 1024), np.float32), DEFAULT_RECIPE), folder / "bag.h5")
        (folder / "bags").mkdir()
        for case_id in ids:
            (folder / "bags" / f"{case_id}.h5").hardlink_to(folder / "bag.h5")
        outcomes = {"case_id": ids, "time": rng.exponential(30, patients), "event": rng.integers(0, 2, patients)}
        pd.DataFrame(outcomes).to_csv(folder / "patients.csv", index=False)
        result, peak, seconds = watch({}, "train", folder, "--out", folder / "model")
        print(f"{patients * tiles * 4096 / 1e9:.1f} GB of bags: {result} {peak / 1e9:.2f} GB, {seconds:.0f} CPU s")


def restain(target: list[list[float]]) -> Callable[[Image.Image], Image.Image]:
    """Give haematoxylin and eosin other colours, as optical densities."""

    def change(image: Image.Image) -> Image.Image:
        amounts = -np.log((np.asarray(image) + 1.0) / 241) @ np.linalg.pinv(HAEMATOXYLIN_EOSIN)
        return Image.fromarray((240 * np.exp(-amounts @ target)).clip(0, 255).astype(np.uint8))

    return change


def reduced(image: Image.Image, factor: int) -> Image.Image:
    """Smaller, and mirrored to fill its former size."""
    gap = 0, image.width - image.width // factor
    return Image.fromarray(np.pad(np.asarray(image.reduce(factor)), (gap, gap, (0, 0)), "symmetric"))


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "unchanged": lambda image: image,
    "2× too close": lambda image: image.resize((224, 224), box=(56, 56, 168, 168)),
    "4× too close": lambda image: image.resize((224, 224), box=(84, 84, 140, 140)),
    "2× too far": lambda image: reduced(image, 2),
    "4× too far": lambda image: reduced(image, 4),
    "haematoxylin and DAB": restain([[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]]),
    "trichrome": restain([[0.2, 0.85, 0.55], [0.8, 0.55, 0.2]]),
    "haematoxylin alone": restain([[0.65, 0.70, 0.29], [0, 0, 0]]),
}


def caught(model: Checkpoint, paths: list[Path]) -> bool:
    try:
        return bool(read_slides(model, paths).unfamiliar)
    except FlowSurvError as error:
        if "does not look like H&E" not in str(error):
            raise
        return True


@cli.command()
def unfamiliar(tiles: Path, cohorts: Path, patients: int = 20) -> None:
    models = {name: load_checkpoint(name) for name in shipped_names()}
    bags: dict[str, dict[str | None, list[Path]]] = {name: defaultdict(list) for name in models}
    for name, model in models.items():
        for path in sorted((cohorts / name / "bags").iterdir()):
            bags[name][model.roster.find(path.stem)].append(path)
        bags[name].pop(None, None)
    for name, model in models.items():
        own = [caught(model, paths) for paths in bags[name].values()]
        others = [
            caught(model, paths)
            for other in models
            if other != name and models[other].card.recipe == model.card.recipe
            for paths in list(bags[other].values())[::8]
        ]
        print(f"{name}: {np.mean(own):.1%} of {len(own)} held out; {np.mean(others):.0%} of {len(others)} others")

    known = list(bags["tcga-coadread"])
    for label, change in CHANGES.items():
        flags = []
        for patient in known[:: len(known) // patients][:patients]:
            with tempfile.TemporaryDirectory() as folder:
                for tile in tiles.iterdir():
                    if barcode(tile.name) == patient:
                        change(Image.open(tile)).save(Path(folder) / f"{tile.stem}.png")
                flags.append(caught(models["tcga-coadread"], [Path(folder)]))
        print(f"tcga-coadread, {label}: {sum(flags)} of {len(flags)}")


if __name__ == "__main__":
    cli()
