"""A region of interest from GeoJSON, as QuPath exports it: polygons in level-0 pixels."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from flowsurv.errors import FlowSurvError
from flowsurv.tables import read_text


def region_mask(path: Path, shape: tuple[int, ...], downsample: float) -> np.ndarray:
    """The union of the file's polygons, without their holes, on a [rows, columns] grid."""
    mask = np.zeros(shape, dtype=bool)
    try:
        polygons = list(_polygons(json.loads(read_text(path))))
        for rings in polygons:
            layer = Image.new("1", (shape[1], shape[0]))
            for index, ring in enumerate(rings):
                points = [(point[0] / downsample - 0.5, point[1] / downsample - 0.5) for point in ring]
                ImageDraw.Draw(layer).polygon(points, fill=int(index == 0))
            mask |= np.asarray(layer)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise FlowSurvError(f"{path.name} is not valid GeoJSON. Export the annotation from QuPath again.") from error
    if not polygons:
        raise FlowSurvError(f"{path.name} holds no polygon. Draw an area, not a point or a line.")
    return mask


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
