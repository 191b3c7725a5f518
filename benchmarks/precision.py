"""What the fast paths change: bfloat16 encoders against float32, and the estimate for large bags against every tile."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

import flowsurv
from benchmarks.inputs import write_hipt
from flowsurv.cohorts.public.simulate import simulate_patient
from flowsurv.identifiers import barcode
from flowsurv.model.batches import Inputs, Summarised
from flowsurv.model.layout import Layout
from flowsurv.prediction.case import Case, clinical_values
from flowsurv.prediction.slide_input import SlideInput
from flowsurv.slides.bags import Bag
from flowsurv.slides.encoders import load as encoders
from flowsurv.slides.encoders import weights
from flowsurv.slides.recipe import DEFAULT_RECIPE
from flowsurv.slides.stain import normalise
from flowsurv.slides.tile_files import read_tile
from flowsurv.slides.tiles import open_tiles

TILES_VARIABLE = "COLORECTAL_TILES"


def as_case(features: np.ndarray) -> Case:
    return Case("case", SlideInput([Bag(features, DEFAULT_RECIPE)], [], []))


def as_inputs(case: Case, layout: Layout) -> Inputs:
    """A case with a slide, as training and scoring take it."""
    assert case.slide is not None
    genes = torch.tensor(case.genes.values) if case.genes else torch.full([len(layout.genes)], torch.nan)
    return Inputs([torch.from_dlpack(case.slide.features)], genes[None], clinical_values([case], layout))


def percentile_from_every_tile(model: flowsurv.Model, case: Case) -> float:
    """As held-out patients are scored."""
    inputs, found = as_inputs(case, model.card.layout), []
    for fold in model.checkpoint.folds.values():
        risk = fold.risk(Summarised(fold, inputs).encode(fold), "slide").mean(0)
        found.append(float(fold.readout.percentile(risk, "slide")))
    return float(np.mean(found))


def changes(model: flowsurv.Model, fast: Sequence[np.ndarray], exact: Sequence[np.ndarray]) -> tuple[float, float]:
    """The lowest cosine of any tile, and the largest change in any patient's percentile."""
    cosine = torch.cosine_similarity(torch.tensor(np.concatenate(fast)), torch.tensor(np.concatenate(exact))).min()
    first, second = ([p.percentile for p in model.predict([*map(as_case, bags)])] for bags in (fast, exact))
    return float(cosine), float(np.abs(np.subtract(first, second)).max())


def colorectal_patients(folder: Path, every: int = 1) -> list[np.ndarray]:
    patients = defaultdict(list)
    for path in sorted(folder.iterdir()):
        patients[barcode(path.name)].append(path)
    chosen = list(patients.values())[::every]
    return [np.stack([normalise(np.asarray(read_tile(path))) for path in paths]) for paths in chosen]


def _simulated_patients(folder: Path) -> Iterator[np.ndarray]:
    for number in range(20):
        simulate_patient(2, number).write_slide(folder / "slide.tiff")
        with open_tiles(folder / "slide.tiff", DEFAULT_RECIPE) as tiles:
            yield np.stack([normalise(np.asarray(tiles.read(row, 224))) for row in range(len(tiles.ids))])


def against_float32(folder: Path) -> None:
    print("\n| Fast path | Tested on | Lowest cosine | Largest change in percentile |\n|---|---|---|---|")
    groups = {"simulated": list(_simulated_patients(folder))}
    if tiles := os.environ.get(TILES_VARIABLE):
        groups["tcga-coadread"] = colorectal_patients(Path(tiles))
    pair = encoders.resnet50(), encoders.resnet50(torch.float32)
    for name, patients in groups.items():
        model, (fast, exact) = flowsurv.load(name), ([encoder(tiles) for tiles in patients] for encoder in pair)
        cosine, moved = changes(model, fast, exact)
        words = f"`{name}`: {len(patients)} patients, {sum(map(len, patients)):,} tiles"
        print(f"| `resnet50` in bfloat16 | {words} | {cosine:.5f} | {moved:.2f} |", flush=True)
        cases = list(map(as_case, _enlarged(exact)))
        gaps = [abs(model.predict([case])[0].percentile - percentile_from_every_tile(model, case)) for case in cases]
        print(f"| The estimate for large bags | `{name}`: {len(cases)} bags of 15,000 tiles | | {max(gaps):.2f} |")

    write_hipt(folder)
    files = [folder / file.name for file in weights.HIPT_FILES]
    patches = np.pad(np.concatenate([*groups.values()][-1])[:768], ((0, 0), (0, 32), (0, 32), (0, 0)), "symmetric")
    regions = patches.reshape(-1, 16, 16, 256, 256, 3).swapaxes(2, 3).reshape(-1, 4096, 4096, 3)
    fast, exact = ([encoders.hipt(files[0], files[1], dtype=dtype)(regions)] for dtype in (None, torch.float32))
    cosine, _ = changes(flowsurv.load("tcga-luad"), fast, exact)
    print(f"| `hipt` in bfloat16 | {len(regions)} regions, with stand-in weights | {cosine:.5f} | |")


def _enlarged(bags: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Bags of 15,000 tiles, drawn with noise from those of one patient, or of up to twenty."""
    rng, sd = np.random.default_rng(0), np.concatenate(bags).std(0)
    for patients in range(1, 21):
        own = np.concatenate([bags[row] for row in rng.choice(len(bags), patients)])
        yield own[rng.integers(len(own), size=15_000)] + 0.3 * sd * rng.standard_normal((15_000, len(sd)), np.float32)
