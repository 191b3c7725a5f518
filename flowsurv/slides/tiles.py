"""The tiles of a slide or a folder, chosen and ordered but not yet encoded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from flowsurv.errors import FlowSurvError
from flowsurv.identifiers import barcode
from flowsurv.slides.archives import unpack
from flowsurv.slides.bags import Bag
from flowsurv.slides.encoders.presets import tile_width
from flowsurv.slides.recipe import Recipe
from flowsurv.slides.region import Region
from flowsurv.slides.slide import STATED_MPP, Slide, check_mpp
from flowsurv.slides.sources import content_files, is_tile_folder
from flowsurv.slides.tile_files import list_tiles, read_tile
from flowsurv.slides.tissue import find_tiles, looks_like_he, no_tissue, stained_pixels

_MIN_TISSUE_IN_FILE = 0.1


@dataclass(frozen=True, eq=False)
class Tiles:
    bag: Bag
    """All but the features, of which it has [tiles, 0]."""
    read: Callable[[int, int], Image.Image]
    """A tile by its row, at so many pixels a side."""
    files: Sequence[Path]
    """Where the pixels come from."""
    ids: np.ndarray
    """Ascending numbers that name each tile within those files, whichever others were chosen with it."""
    order: np.ndarray
    """The rows, such that every start of the list is spread evenly."""


@contextmanager
def open_tiles(path: Path, recipe: Recipe, mpp: float | None = None, region: Region | None = None) -> Iterator[Tiles]:
    """The tissue tiles of a slide, or the tile files in a folder or zip."""
    if not path.exists():
        raise FlowSurvError(f"There is no slide or folder {path}.")
    unpacked = unpack(path)
    if is_tile_folder(unpacked.path):
        if region is not None:
            raise FlowSurvError(f"A region applies to a slide, but {path.name} holds loose tiles. Leave it out.")
        yield tiles_from_files(list_tiles(unpacked.path), recipe, mpp, path)
        return
    with Slide(path, mpp) as slide:
        geometry = find_tiles(slide, tile_width(recipe), region)
        coords, side = geometry.coords, geometry.side

        def read(row: int, pixels: int) -> Image.Image:
            x, y = coords[row].tolist()
            return slide.read(x, y, (side, side), (pixels, pixels))

        bag = Bag(np.empty((len(coords), 0), np.float32), recipe, geometry, source=path)
        yield Tiles(bag, read, content_files(path), coords[:, 1] << 32 | coords[:, 0], even_order(coords // side))


def tiles_from_files(files: Sequence[Path], recipe: Recipe, mpp: float | None, source: Path) -> Tiles:
    """One patient's tile files, blank ones left out. Each must show one tile of the recipe's width."""
    check_mpp(mpp)
    tile_um = tile_width(recipe)
    patients = sorted({code for file in files if (code := barcode(file.name))})
    if len(patients) > 1:
        raise FlowSurvError(
            f"The tiles in {source.name} belong to {len(patients)} patients ({patients[0]}, {patients[1]}, …). "
            "Give one patient's tiles."
        )
    kept, thumbnails = [], []
    for file in files:
        image = read_tile(file)
        if mpp is not None and not 0.9 <= image.width * mpp / tile_um <= 1.1:
            raise FlowSurvError(
                f"At {mpp:g} µm/px, {file.name} is {image.width * mpp:.0f} µm wide, but tiles must be {tile_um:g} µm. "
                "Give the slide itself, or tiles of that width."
            )
        if mpp is None and not STATED_MPP[0] <= tile_um / image.width <= STATED_MPP[1]:
            raise FlowSurvError(
                f"{file.name} is {image.width} px wide, which is implausible for a tile of {tile_um:g} µm. "
                "Give the slide or the picture itself, not a folder."
            )
        thumbnail = np.asarray(image.resize((32, 32), Image.Resampling.BOX))
        if stained_pixels(thumbnail).mean() >= _MIN_TISSUE_IN_FILE:
            kept.append(file)
            thumbnails.append(thumbnail)
    if not kept or not looks_like_he(np.vstack(thumbnails[:: len(kept) // 1000 + 1])):
        raise no_tissue(source.name)

    def read(row: int, pixels: int) -> Image.Image:
        return read_tile(kept[row]).resize((pixels, pixels), Image.Resampling.BILINEAR)

    bag = Bag(np.empty((len(kept), 0), np.float32), recipe, tile_names=[file.name for file in kept], source=source)
    return Tiles(bag, read, kept, np.arange(len(kept)), _halving(len(kept)))


def corner_of(tile: int) -> tuple[int, int]:
    """The x and y that make up the id of a slide's tile."""
    return tile & 0xFFFFFFFF, tile >> 32


def even_order(cells: np.ndarray) -> np.ndarray:
    """Order grid cells [tiles, 2] so that every start of the list covers the tissue evenly.

    A Z-order curve keeps neighbours together. Stops along it are taken at 0, 1/2, 1/4, 3/4, … of its length.
    """
    curve = sum((cells[:, axis] >> bit & 1) << (2 * bit + axis) for bit in range(20) for axis in (0, 1))
    return np.argsort(curve, kind="stable")[_halving(len(cells))]


def _halving(count: int) -> np.ndarray:
    """0 to `count` − 1, sorted by their bits read backwards."""
    numbers, bits = np.arange(count), count.bit_length()
    return np.argsort(sum((numbers >> bit & 1) << (bits - bit) for bit in range(bits)))
