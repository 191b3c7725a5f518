"""How much half precision changes the encoders' features, and the predictions that are made from them."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

import flowsurv
from benchmarks.inputs import VIT, write_hipt
from flowsurv.cohorts.public.simulate import simulate_patient
from flowsurv.identifiers import barcode
from flowsurv.prediction.case import Case
from flowsurv.prediction.slide_input import SlideInput
from flowsurv.runtime.device import encoder_device, fast_dtype
from flowsurv.slides.bags import Bag
from flowsurv.slides.encoders import load as encoders
from flowsurv.slides.encoders import weights
from flowsurv.slides.encoders.hipt import GRID, PATCH, load_hipt
from flowsurv.slides.recipe import DEFAULT_RECIPE
from flowsurv.slides.stain import normalise
from flowsurv.slides.tile_files import read_tile
from flowsurv.slides.tiles import open_tiles

TILES_VARIABLE = "COLORECTAL_TILES"


def as_case(features: np.ndarray) -> Case:
    return Case("case", SlideInput([Bag(features, DEFAULT_RECIPE)], [], []))


def lowest_cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(torch.cosine_similarity(torch.tensor(first), torch.tensor(second), dim=-1).min())


def changes(model: flowsurv.Model, fast: Sequence[np.ndarray], exact: Sequence[np.ndarray]) -> tuple[float, float]:
    """The lowest cosine of any tile, and the largest change in any patient's percentile."""
    first, second = ([p.percentile for p in model.predict([*map(as_case, bags)])] for bags in (fast, exact))
    return lowest_cosine(np.concatenate(fast), np.concatenate(exact)), float(np.abs(np.subtract(first, second)).max())


def colorectal_patients(folder: Path, every: int = 1) -> list[np.ndarray]:
    patients = defaultdict(list)
    for path in sorted(folder.iterdir()):
        patients[barcode(path.name)].append(path)
    chosen = list(patients.values())[::every]
    return [np.stack([normalise(np.asarray(read_tile(path))) for path in paths]) for paths in chosen]


def _simulated_patients(folder: Path, count: int) -> Iterator[np.ndarray]:
    for number in range(count):
        simulate_patient(2, number).write_slide(folder / "slide.tiff")
        with open_tiles(folder / "slide.tiff", DEFAULT_RECIPE) as tiles:
            yield np.stack([normalise(np.asarray(tiles.read(row, 224))) for row in range(len(tiles.ids))])


def against_float32(folder: Path, small: bool) -> None:
    """On Kather's colorectal tiles if their folder is named, and otherwise on simulated slides."""
    print("| Encoder | Tested on | Lowest cosine | Largest change in percentile |\n|---|---|---|---|")
    formats = fast_dtype(encoder_device()), torch.float32
    if named := os.environ.get(TILES_VARIABLE):
        name, patients = "tcga-coadread", colorectal_patients(Path(named), 50 if small else 1)
    else:
        name, patients = "simulated", list(_simulated_patients(folder, 2 if small else 20))
    half, exact = ([*map(encoders.resnet50(dtype), patients)] for dtype in formats)
    cosine, moved = changes(flowsurv.load(name), half, exact)
    tiles = np.concatenate(patients)
    print(f"| `resnet50` | `{name}`: {len(patients)} patients, {len(tiles):,} tiles | {cosine:.5f} | {moved:.2f} |")

    side = 10 if small else GRID
    tiles = tiles[np.linspace(0, len(tiles) - 1, side * side).astype(int)]
    cosine = lowest_cosine(*(encoders.pretrained(VIT, dtype)(tiles) for dtype in formats))
    print(f"| `{VIT}` | {len(tiles)} of those tiles | {cosine:.5f} | |")

    write_hipt(folder)
    first, second = (folder / file.name for file in weights.HIPT_FILES)
    patches = np.pad(tiles, ((0, 0), (0, 32), (0, 32), (0, 0)), "symmetric")
    region = patches.reshape(side, side, PATCH, PATCH, 3).swapaxes(1, 2).reshape(1, side * PATCH, side * PATCH, 3)
    grids = (load_hipt(first, second, encoder_device(), dtype).grids(region) for dtype in formats)
    print(f"| `hipt`, first stage, with stand-in weights | The same | {lowest_cosine(*grids):.5f} | |")
