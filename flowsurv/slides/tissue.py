"""Which pixels are H&E-stained tissue, and which grid squares hold enough of it."""

import math

import numpy as np
import scipy

from flowsurv.errors import FlowSurvError
from flowsurv.slides.geometry import Geometry
from flowsurv.slides.region import Region
from flowsurv.slides.slide import Slide
from flowsurv.slides.stain import colour_planes, optical_density

MIN_TISSUE = 0.4
MAX_GRID = 1_000_000
LARGE_TILE_UM = 1024
"""Tiles wider than this may overhang the slide and be mostly glass, or a biopsy would have none."""
_MIN_TISSUE_IN_LARGE = 0.05
_OPAQUE = 1.2
_MIN_PINKNESS = 0.26
_MASK_UM = 16
_MAX_MASK_PIXELS = 10_000_000
_STROKE_UM = 110
"""A pen's line is wider than this; a vessel full of blood or a knot of dark nuclei seldom is."""
_FRINGE_UM = 1500
"""How far thin ink is followed from where it is unmistakable."""


def stained_pixels(rgb: np.ndarray) -> np.ndarray:
    """The pixels that have the colour of haematoxylin or eosin."""
    return _stained(*_densities(rgb))


def looks_like_he(rgb: np.ndarray) -> bool:
    """Whether a picture of tissue has the hue of H&E overall. Stain normalisation would hide that it has not."""
    return _pink_enough(*_densities(rgb))


def tissue_mask(rgb: np.ndarray, mpp: float) -> np.ndarray:
    """Stained pixels that are not under ink. Empty if the picture as a whole does not have the colours of H&E."""
    red, green, blue = _densities(rgb)
    stained = _stained(red, green, blue)
    foreign = (~stained & (np.maximum(np.maximum(red, green), blue) > 0.3) & (rgb.max(2) > 16)).mean()
    if not stained.any() or (foreign > 0.5 and foreign > 3 * stained.mean()):
        return np.zeros_like(stained)
    mask = scipy.ndimage.median_filter(stained & ~_ink(red, green, blue, stained, mpp), 3)
    return mask if _pink_enough(red[mask], green[mask], blue[mask]) else np.zeros_like(mask)


def tissue_picture(slide: Slide, tile_um: float) -> tuple[np.ndarray, float]:
    """The mask from which tiles of this width are chosen, and how many level-0 pixels each of its pixels covers."""
    columns, rows = _grid(slide, tile_um)
    cells = max(1, min(round(tile_um / _MASK_UM), math.isqrt(_MAX_MASK_PIXELS // (columns * rows))))
    downsample = tile_um / slide.mpp / cells
    return tissue_mask(np.asarray(slide.overview(downsample)), tile_um / cells), downsample


def find_tiles(slide: Slide, tile_um: float, region: Region | None = None) -> Geometry:
    """The squares of a `tile_um` grid that hold enough tissue and, given a region, lie mostly inside it."""
    pitch, (columns, rows) = tile_um / slide.mpp, _grid(slide, tile_um)
    mask, downsample = tissue_picture(slide, tile_um)
    cells = round(pitch / downsample)
    share = (
        np.pad(mask, (0, cells))[: rows * cells, : columns * cells].reshape(rows, cells, columns, cells).mean((1, 3))
    )
    enough = np.clip(share.max() / 2, _MIN_TISSUE_IN_LARGE, MIN_TISSUE) if tile_um > LARGE_TILE_UM else MIN_TISSUE
    coords, side = np.rint(np.argwhere(share >= enough)[:, ::-1] * pitch).astype(np.int64), round(pitch)
    if not len(coords):
        raise no_tissue(slide.path.name)
    tiles = Geometry(coords, side, slide.mpp, slide.size, slide.origin, slide.file_mpp)
    return tiles.take(region.covers(tiles, slide.path.name)) if region else tiles


def no_tissue(name: str) -> FlowSurvError:
    return FlowSurvError(
        f"Too little stained tissue was found in {name}: it is empty, or it does not look like H&E. "
        "Give a brightfield H&E scan in its true colours.",
        kind="no-tissue",
    )


def _grid(slide: Slide, tile_um: float) -> tuple[int, int]:
    overhang = 0.99 if tile_um > LARGE_TILE_UM else 0.05
    columns, rows = (int(side * slide.mpp / tile_um + overhang) for side in slide.size)
    if not 0 < columns * rows <= MAX_GRID:
        width, height = (side * slide.mpp / 1000 for side in slide.size)
        raise FlowSurvError(
            f"At {slide.mpp:g} µm/px, {slide.path.name} measures {width:.2f} × {height:.2f} mm: it must hold between 1 "
            f"and {MAX_GRID:,} tiles of {tile_um:g} µm. Check the resolution."
        )
    return columns, rows


def _densities(rgb: np.ndarray) -> np.ndarray:
    planes = colour_planes(rgb)
    white = np.maximum(np.percentile(planes[:, ::3], 99, axis=1), 215)
    return optical_density(planes, white).reshape(3, *rgb.shape[:2])


def _stained(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Both stains absorb green most; glass and opaque, green and blue ink do not."""
    tint = green - (red + blue) / 2
    return (tint > 0.03) & (tint > 0.14 * green) & (green > 1.1 * blue) & (green > 0.9 * red) & (blue < _OPAQUE)


def _pink_enough(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> bool:
    """Brown DAB over blue haematoxylin can pass for H&E pixel by pixel, but it is far greyer."""
    dense = green > 0.3
    return not dense.any() or bool(np.median(1 - (red + blue)[dense] / 2 / green[dense]) > _MIN_PINKNESS)


def _ink(red: np.ndarray, green: np.ndarray, blue: np.ndarray, stained: np.ndarray, mpp: float) -> np.ndarray:
    """Pen strokes. Thin ink over tissue has colours that other slides' tissue has too, so it is known by its context.

    A stroke starts from a broad patch that can only be ink. It is followed through broad patches that are darker and
    duller or redder than this slide's usual tissue, or as red as thin ink on glass.
    """
    sure = (green > 0.25) & (red < 0.12 * green) & (blue > 0.62 * green)  # Red.
    sure |= (red > 1.1) & (blue > 1.1) & (blue > 0.68 * green) & (red > 0.55 * green)  # Black.
    sure |= (red > 0.5) & (red > 1.2 * green)  # Green and blue.
    sure |= (green > 1.2) & (blue < 0.25 * green)  # Violet.
    width = round(_STROKE_UM / mpp) | 1
    seeds = scipy.ndimage.minimum_filter(sure, width)
    if not seeds.any():
        return seeds
    usual_red, usual_green, usual_blue = (np.median(colour[stained]) for colour in (red, green, blue))
    likely = (blue > 1.35 * usual_blue) & (blue > (usual_blue / usual_green + 0.015) * green)
    likely |= (blue > 1.5 * usual_blue) & (red < 0.75 * usual_red / usual_green * green)
    likely |= (green > 0.15) & (red < 0.17 * green) & (blue > 0.62 * green)
    reach = scipy.ndimage.minimum_filter(sure | likely, width)
    strokes = scipy.ndimage.binary_dilation(seeds, iterations=max(1, round(_FRINGE_UM / mpp)), mask=reach)
    return scipy.ndimage.maximum_filter(strokes, 2 * width - 1)
