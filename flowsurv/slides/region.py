"""A region of interest from GeoJSON, as QuPath exports it: polygons in level-0 pixels."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from flowsurv.errors import FlowSurvError
from flowsurv.files.text_files import read_text

MAX_TEXT = 50_000_000
MAX_POLYGONS = 10_000
_MAX_RASTER = 4000


def tiles_inside(path: Path, coords: np.ndarray, side: int, origin: tuple[int, int], name: str) -> np.ndarray:
    """Which tiles of the slide `name` lie at least half inside the region, whose (0, 0) is the slide's `origin`."""
    corner = coords.min(0)
    extent = coords.max(0) + side - corner
    downsample = max(side / 16, extent.max() / _MAX_RASTER)
    shape = tuple(int(length / downsample) + 1 for length in extent[::-1])
    mask = region_mask(path, shape, downsample, tuple(corner - origin))
    steps = (np.arange(8) + 0.5) * side / 8
    x, y = (((coords[:, axis, None] - corner[axis] + steps) / downsample).astype(int) for axis in (0, 1))
    inside = mask[y[:, :, None], x[:, None, :]].mean((1, 2)) >= 0.5
    if not inside.any():
        raise FlowSurvError(
            f"The region in {path.name} covers no tissue tile of {name}. "
            f"It must be drawn on this slide, in full-resolution pixels, and be at least {side} px across."
        )
    return inside


def region_mask(path: Path, shape: tuple[int, ...], downsample: float, corner: tuple[int, ...] = (0, 0)) -> np.ndarray:
    """The union of the file's polygons, without their holes, on a [rows, columns] grid that starts at `corner`."""
    mask = np.zeros(shape, dtype=bool)
    for rings in read_polygons(path):
        rings = [(ring - corner) / downsample - 0.5 for ring in rings]
        left, top = start = np.maximum(rings[0].min(0), 0).astype(int)
        right, bottom = np.maximum(rings[0].max(0) + 2, 0).astype(int)
        if (window := mask[top:bottom, left:right]).size:
            layer = Image.new("1", (window.shape[1], window.shape[0]))
            for index, ring in enumerate(rings):
                ImageDraw.Draw(layer).polygon((ring - start).ravel().tolist(), fill=int(index == 0))
            window |= np.asarray(layer)
    return mask


def read_polygons(path: Path) -> list[list[np.ndarray]]:
    """Each polygon as its outline and then its holes: [points, 2], measured from the slide's `origin`."""
    try:
        found = list(filter(None, _polygons(json.loads(read_text(path, MAX_TEXT)))))
        if len(found) > MAX_POLYGONS:
            raise FlowSurvError(
                f"{path.name} is past the limit of {MAX_POLYGONS:,} polygons. Export the annotations without the cells."
            )
        polygons = [[np.array(ring, dtype=float)[:, [0, 1]] for ring in rings] for rings in found]
        if not all(len(ring) > 2 and (np.abs(ring) < 1e8).all() for rings in polygons for ring in rings):
            raise ValueError("an outline encloses nothing, or lies on no slide")
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise FlowSurvError(f"{path.name} is not valid GeoJSON. Export the annotation from QuPath again.") from error
    if not polygons:
        raise FlowSurvError(f"{path.name} holds no polygon. Draw an area, not a point or a line.")
    return polygons


def _polygons(node: Any) -> Iterator[list[Any]]:
    if isinstance(node, list):
        for child in node:
            yield from _polygons(child)
    elif node["type"] == "Polygon":
        yield node["coordinates"]
    elif node["type"] == "MultiPolygon":
        yield from node["coordinates"]
    else:
        yield from _polygons(node.get("features") or node.get("geometries") or node.get("geometry") or [])
