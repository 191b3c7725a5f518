"""How far a colour shift moves `tcga-coadread`'s risk.

python -m benchmarks.colour TILES

Each patient's 16 tiles are laid out as a slide, as they are and under each shift. Saved without loss, that tests colour
alone. Saved as JPEG, the shifted copy also gets other compression artefacts.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import flowsurv
from flowsurv.api import Model
from flowsurv.cohorts.public.histology import write_pyramid
from flowsurv.identifiers import barcode

_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
SHIFTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Haematoxylin −15%, eosin +20%": lambda rgb: (
        256 * np.exp(np.log((rgb + 1) / 256) @ np.linalg.inv(_STAINS) * [0.85, 1.2, 1] @ _STAINS) - 1
    ),
    "White balance: green −10%, blue −5%": lambda rgb: rgb * [1, 0.9, 0.95],
    "Gamma: red 0.9, blue 1.1": lambda rgb: 255 * (rgb / 255) ** [0.9, 1, 1.1],
}


def moves(model: Model, tiles: Sequence[Path], jpeg: bool = False) -> list[float]:
    """For each shift, the change in the slide's percentile.

    Every copy bears the patient's barcode, so that all go through the one fold's model that never saw them.
    """
    grid = np.array([np.asarray(Image.open(tile), float) for tile in tiles]).reshape(4, 4, 224, 224, 3)
    mosaic = grid.swapaxes(1, 2).reshape(896, 896, 3)
    percentiles = []
    with tempfile.TemporaryDirectory() as folder:
        for number, pixels in enumerate([mosaic, *(shift(mosaic) for shift in SHIFTS.values())]):
            path = Path(folder) / f"{barcode(tiles[0].name)}-01Z-{number}.tiff"
            image = Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))
            (write_pyramid if jpeg else Image.Image.save)(image, path)
            percentiles.append(model.predict(model.read(path, mpp=256 / 224))[0].percentile)
    return [abs(percentile - percentiles[0]) for percentile in percentiles[1:]]


if __name__ == "__main__":
    by_patient = defaultdict(list)
    for tile in sorted(Path(sys.argv[1]).iterdir()):
        by_patient[barcode(tile.name)].append(tile)
    colorectal = flowsurv.load("tcga-coadread")
    patients = [tiles for tiles in by_patient.values() if len(tiles) == 16][:20]
    for jpeg in (False, True):
        table = np.array([moves(colorectal, tiles, jpeg) for tiles in patients])
        for name, column in zip(SHIFTS, table.T, strict=True):
            print(f"| {name} | {'JPEG' if jpeg else 'Lossless'} | {np.median(column):.1f} | {column.max():.1f} |")
