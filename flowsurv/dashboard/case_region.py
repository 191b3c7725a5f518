"""A region drawn in the viewer is kept as GeoJSON, so that it and an uploaded one are the same thing."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from flowsurv.dashboard.deepzoom import DeepZoom
from flowsurv.dashboard.session import workspace
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import writing
from flowsurv.slides.region import read_polygons


def outlines(region: Path | None, zoom: DeepZoom) -> list[Any]:
    """The region's rings, in the viewer's pixels."""
    return [(np.array(ring) + zoom.origin).tolist() for rings in _read(region) for ring in rings]


def add_outline(region: Path | None, zoom: DeepZoom, ring: list[list[int]]) -> None:
    """An empty ring clears the region."""
    space = workspace()
    if not ring:
        space.empty("region")
        return
    closed = (np.array([*ring, ring[0]]) - zoom.origin).tolist()  # QuPath measures from the scanned area's corner.
    geometry = {"type": "MultiPolygon", "coordinates": [*_read(region), [closed]]}
    folder = space.batch_folder("region", time.time_ns())
    feature = {"type": "Feature", "geometry": geometry, "properties": {"name": "Tumour region"}}
    with writing(space.folder):
        space.make_folder(folder)
        (folder / "drawn.geojson").write_text(json.dumps(feature), encoding="utf-8")
    space.accept("region", folder)


def _read(region: Path | None) -> list[Any]:
    """Nothing for a file that is not a region: reading the slide with it says why."""
    with suppress(FlowSurvError):
        if region:
            return [[ring.tolist() for ring in rings] for rings in read_polygons(region)]
    return []
