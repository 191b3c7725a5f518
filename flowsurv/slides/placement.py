"""Put a bag from any program in level-0 pixels, and on its slide."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from flowsurv.errors import FlowSurvError
from flowsurv.slides.archives import unpack
from flowsurv.slides.bags import Bag
from flowsurv.slides.slide import Slide, check_mpp
from flowsurv.slides.sources import is_tile_folder


def on_slide(bag: Bag, path: Path, mpp: float | None = None) -> Bag:
    """The bag with the slide or folder of tiles that it was made from as its source."""
    assert bag.source is not None
    mismatch = FlowSurvError(f"{bag.source.name} was not made from {path.name}: its tiles lie elsewhere. Give one.")
    unpacked = unpack(path)
    if bag.tile_names or is_tile_folder(unpacked.path):
        if not bag.tile_names or not all((unpacked.path / name).is_file() for name in bag.tile_names):
            raise mismatch
        return replace(bag, source=path)
    if bag.coords is None and bag.coords_um is None:
        raise FlowSurvError(
            f"{bag.source.name} has no coordinates, so it cannot be drawn over {path.name}. "
            "Give the .h5 bag, or one of the two alone."
        )
    with Slide(path, bag.mpp or mpp) as slide:
        bag = in_pixels(bag, slide.mpp)
        assert bag.coords is not None
        if bag.slide_size not in (None, slide.size) or (bag.coords >= slide.size).any():
            raise mismatch
        return replace(bag, source=path, slide_size=slide.size, origin=slide.origin)


def in_pixels(bag: Bag, mpp: float | None) -> Bag:
    """Fill in what the slide's resolution settles: STAMP's positions in pixels, and the tile width in both units."""
    check_mpp(mpp)
    if not (mpp := bag.mpp or mpp):
        return bag
    tile_um = bag.recipe.tile_um or (round(bag.side * mpp, 1) if bag.side else None)
    return replace(
        bag,
        recipe=bag.recipe.model_copy(update={"tile_um": tile_um}),
        coords=bag.coords if bag.coords_um is None else np.rint(bag.coords_um / mpp).astype(np.int64),
        coords_um=None,
        side=bag.side or (round(tile_um / mpp) if tile_um else None),
        mpp=mpp,
    )


def grid_step(coords: np.ndarray) -> int | None:
    """The usual distance between neighbouring tiles, which is their side unless they overlap."""
    distinct = np.unique(coords, axis=0)
    if len(distinct) < 2:
        return None
    nearest = scipy.spatial.KDTree(distinct).query(distinct[:: len(distinct) // 2000 + 1], k=2, p=np.inf)[0][:, 1]
    steps, counts = np.unique(nearest, return_counts=True)
    return int(steps[counts.argmax()])
