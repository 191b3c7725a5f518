"""Put a bag from any program in full-resolution pixels, and on its slide."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from flowsurv.errors import FlowSurvError
from flowsurv.slides.archives import unpack
from flowsurv.slides.bags import Bag
from flowsurv.slides.geometry import Geometry
from flowsurv.slides.slide import Slide, check_mpp
from flowsurv.slides.sources import is_tile_folder


def on_slide(bag: Bag, path: Path, mpp: float | None = None) -> Bag:
    """The bag with the slide or folder of tiles that it was made from as its source."""
    mismatch = FlowSurvError(f"{bag.file_name} was not made from {path.name}: its tiles lie elsewhere. Give one.")
    unpacked = unpack(path)
    if bag.tile_names or is_tile_folder(unpacked.path):
        if not bag.tile_names or not all((unpacked.path / name).is_file() for name in bag.tile_names):
            raise mismatch
        return replace(bag, source=path)
    with Slide(path, (bag.geometry and bag.geometry.mpp) or mpp) as slide:
        bag = in_pixels(bag, slide.mpp)
    if (tiles := bag.geometry) is None:
        raise FlowSurvError(
            f"{bag.file_name} has no coordinates, so it cannot be drawn over {path.name}. "
            "Give the .h5 bag, or one of the two alone."
        )
    if tiles.slide_size not in (None, slide.size) or (tiles.coords >= slide.size).any():
        raise mismatch
    placed = replace(tiles, slide_size=slide.size, origin=slide.origin, file_mpp=slide.file_mpp)
    return replace(bag, source=path, geometry=placed)


def in_pixels(bag: Bag, mpp: float | None) -> Bag:
    """Fill in what the slide's resolution settles: STAMP's positions in pixels, and the tile width in both units."""
    check_mpp(mpp)
    tiles, tile_um = bag.geometry, bag.recipe.tile_um
    if not (mpp := (tiles and tiles.mpp) or mpp):
        return bag
    if bag.coords_um is not None and tile_um:
        tiles = Geometry(np.rint(bag.coords_um / mpp).astype(np.int64), round(tile_um / mpp))
    if tiles is None:
        return bag
    if not tiles.side_is_guessed:
        tile_um = tile_um or round(tiles.side * mpp, 1)
    elif tile_um:
        tiles = replace(tiles, side=round(tile_um / mpp), side_is_guessed=False)
    recipe = bag.recipe.model_copy(update={"tile_um": tile_um})
    return replace(bag, recipe=recipe, geometry=replace(tiles, mpp=mpp), coords_um=None)
