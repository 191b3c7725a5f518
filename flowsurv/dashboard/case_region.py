"""A region drawn in the viewer is kept as GeoJSON, so that it and an uploaded one are the same thing."""

import json
import time
from pathlib import Path
from typing import Any

from flowsurv.dashboard.deepzoom import DeepZoom
from flowsurv.dashboard.session import workspace
from flowsurv.slides.region import _polygons
from flowsurv.tables import read_text


def outlines(region: Path | None, zoom: DeepZoom) -> list[Any]:
    """The region's rings, in the viewer's pixels."""
    return [ring for rings in _read(region) for ring in rings]


def add_outline(region: Path | None, zoom: DeepZoom, ring: list[list[int]]) -> None:
    """An empty ring clears the region."""
    space = workspace()
    if not ring:
        space.empty("region")
        return
    geometry = {"type": "MultiPolygon", "coordinates": [*_read(region), [[*ring, ring[0]]]]}
    folder = space.batch_folder("region", time.time_ns())
    folder.mkdir(parents=True)
    feature = {"type": "Feature", "geometry": geometry, "properties": {"name": "Tumour region"}}
    (folder / "drawn.geojson").write_text(json.dumps(feature), encoding="utf-8")
    space.accept("region", folder)


def _read(region: Path | None) -> list[Any]:
    return list(_polygons(json.loads(read_text(region)))) if region else []
