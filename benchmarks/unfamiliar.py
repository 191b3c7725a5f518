"""How often slides are flagged as unlike the training slides, rightly and wrongly.

    python -m benchmarks.unfamiliar TILES COHORTS

TILES is the folder of colorectal tiles; COHORTS holds the folders that `flowsurv data get` makes.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from flowsurv.checkpoint.catalogue import shipped_names
from flowsurv.checkpoint.store import Checkpoint, load_checkpoint
from flowsurv.errors import FlowSurvError
from flowsurv.identifiers import barcode
from flowsurv.prediction.slide_input import read_slides
from flowsurv.slides.stain import HAEMATOXYLIN_EOSIN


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
    typer.run(unfamiliar)
