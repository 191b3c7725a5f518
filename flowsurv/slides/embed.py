"""Encode a slide or a folder of tiles into a bag, reading ahead of the encoder."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from flowsurv.errors import FlowSurvError
from flowsurv.identifiers import barcode
from flowsurv.progress import Progress, silent
from flowsurv.slides.bags import Bag
from flowsurv.slides.encoders import load_encoder
from flowsurv.slides.recipe import DEFAULT_RECIPE, Recipe
from flowsurv.slides.slide import Slide
from flowsurv.slides.stain import normalise
from flowsurv.slides.tile_files import list_tiles, read_tile
from flowsurv.slides.tissue import find_tiles, no_tissue, tissue_mask

_MIN_TISSUE_IN_FILE = 0.1


def embed(
    path: str | Path,
    recipe: Recipe = DEFAULT_RECIPE,
    mpp: float | None = None,
    region: Path | None = None,
    progress: Progress = silent,
) -> Bag:
    """The bag of a slide's tissue, or of the tiles in a folder. `mpp` overrides the slide's own resolution."""
    path = Path(path)
    if not path.exists():
        raise FlowSurvError(f"There is no slide or folder {path}.")
    if path.is_dir():
        return embed_tile_files(list_tiles(path), recipe, mpp, progress)
    with Slide(path, mpp) as slide:
        tiling = find_tiles(slide, _tile_um(recipe), region)

        def read(index: int, pixels: int) -> Image.Image:
            x, y = tiling.coords[index].tolist()
            return slide.read(x, y, (tiling.side, tiling.side), (pixels, pixels))

        features = _encode(read, len(tiling.coords), recipe, progress)
    return Bag(features, recipe, tiling.coords, tiling.side, slide.mpp, source=path)


def embed_tile_files(
    files: Sequence[Path], recipe: Recipe = DEFAULT_RECIPE, mpp: float | None = None, progress: Progress = silent
) -> Bag:
    """The bag of one patient's tile files, blank ones left out. Each must show one tile of the recipe's width."""
    folder, tile_um = files[0].parent, _tile_um(recipe)
    patients = sorted({code for file in files if (code := barcode(file.name))})
    if len(patients) > 1:
        raise FlowSurvError(
            f"The tiles in {folder.name} belong to {len(patients)} patients ({patients[0]}, {patients[1]}, …). "
            "Give one patient's tiles."
        )
    kept = []
    for file in files:
        image = read_tile(file)
        if mpp is not None and not 0.9 <= image.width * mpp / tile_um <= 1.1:
            raise FlowSurvError(
                f"At {mpp:g} µm/px, {file.name} is {image.width * mpp:.0f} µm wide, but tiles must be {tile_um:g} µm. "
                "Give the slide itself, or tiles of that width."
            )
        if tissue_mask(np.asarray(image.resize((32, 32), Image.Resampling.BOX))).mean() >= _MIN_TISSUE_IN_FILE:
            kept.append(file)
    if not kept:
        raise no_tissue(folder.name)

    def read(index: int, pixels: int) -> Image.Image:
        return read_tile(kept[index]).resize((pixels, pixels), Image.Resampling.BILINEAR)

    return Bag(_encode(read, len(kept), recipe, progress), recipe, tile_names=[f.name for f in kept], source=folder)


def _tile_um(recipe: Recipe) -> float:
    if recipe.tile_um is None or not 16 <= recipe.tile_um <= 4096:
        raise FlowSurvError(f"Tiles must be between 16 and 4096 µm wide, not {recipe.tile_um}.")
    return recipe.tile_um


def _encode(read: Callable[[int, int], Image.Image], count: int, recipe: Recipe, progress: Progress) -> np.ndarray:
    encoder = load_encoder(recipe.encoder)

    def prepare(start: int) -> np.ndarray:
        tiles = (np.asarray(read(index, encoder.pixels)) for index in range(start, min(start + encoder.batch, count)))
        return np.stack([normalise(tile) if recipe.stain == "macenko" else tile for tile in tiles])

    readers = 8 if encoder.device.type == "cuda" else 1
    starts = deque(range(0, count, encoder.batch))
    ahead: deque[Future[np.ndarray]] = deque()
    features: list[np.ndarray] = []
    with ThreadPoolExecutor(readers) as pool:
        while starts or ahead:
            while starts and len(ahead) <= 2 * readers:
                ahead.append(pool.submit(prepare, starts.popleft()))
            features.append(encoder(ahead.popleft().result()))
            progress("Encoding tiles", min(len(features) * encoder.batch, count), count)
    return np.concatenate(features)
