"""Which pixels are H&E-stained tissue, and which grid squares hold enough of it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from flowsurv.errors import FlowSurvError
from flowsurv.slides.region import region_mask
from flowsurv.slides.slide import Slide
from flowsurv.slides.stain import colour_planes, optical_density

MIN_TISSUE = 0.4
MAX_GRID = 1_000_000
_OPAQUE = 1.2
_CELL = 16
"""Mask pixels along a tile's side."""


@dataclass(frozen=True)
class Tiling:
    """Top-left corners [tiles, 2] as (x, y), and the side of a tile, in level-0 pixels."""

    coords: np.ndarray
    side: int


def tissue_mask(rgb: np.ndarray) -> np.ndarray:
    """Both stains absorb green most; glass and black, green and blue ink do not."""
    planes = colour_planes(rgb)
    white = np.maximum(np.percentile(planes[:, ::3], 99, axis=1), 215)
    red, green, blue = optical_density(planes, white)
    tint = green - (red + blue) / 2
    stained = (tint > 0.03) & (tint > 0.14 * green) & (green > 1.1 * blue) & (green > 0.9 * red)
    return (stained & (blue < _OPAQUE)).reshape(rgb.shape[:2])


def find_tiles(slide: Slide, tile_um: float, region: Path | None = None) -> Tiling:
    """The squares of a `tile_um` grid that are mostly tissue and, given a region, mostly inside it."""
    pitch = tile_um / slide.mpp
    columns, rows = (int(side / pitch + 0.01) for side in slide.size)
    if not 0 < columns * rows <= MAX_GRID:
        width, height = (side * slide.mpp / 1000 for side in slide.size)
        raise FlowSurvError(
            f"At {slide.mpp:g} µm/px, {slide.path.name} measures {width:.2f} × {height:.2f} mm: it must hold between 1 "
            f"and {MAX_GRID:,} tiles of {tile_um:g} µm. Check the resolution."
        )

    def share(mask: np.ndarray) -> np.ndarray:
        padded = np.pad(mask, (0, _CELL))[: rows * _CELL, : columns * _CELL]
        return padded.reshape(rows, _CELL, columns, _CELL).mean((1, 3))

    mask = ndimage.median_filter(tissue_mask(np.asarray(slide.overview(pitch / _CELL))), 3)
    keep = share(mask) >= MIN_TISSUE
    if not keep.any():
        raise no_tissue(slide.path.name)
    if region is not None:
        keep &= share(region_mask(region, mask.shape, pitch / _CELL)) >= 0.5
        if not keep.any():
            raise FlowSurvError(
                f"The region in {region.name} covers no tissue tile of {slide.path.name}. "
                f"It must be drawn on this slide, in full-resolution pixels, and be at least {tile_um:g} µm across."
            )
    return Tiling(np.rint(np.argwhere(keep)[:, ::-1] * pitch).astype(np.int64), round(pitch))


def no_tissue(name: str) -> FlowSurvError:
    return FlowSurvError(f"No stained tissue was found in {name}: it is empty, or it does not look like H&E.")
