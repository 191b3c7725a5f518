"""A slide's region: the outlines in an uploaded file, together with those that were drawn in the viewer."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flowsurv.dashboard.open_case import OpenCase
from flowsurv.errors import FlowSurvError
from flowsurv.slides.region import Region, read_region

Ring = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Outlines:
    """Positions are measured from the corner of the scanned area, as in QuPath."""

    file: Path | None = None
    classes: tuple[str, ...] = ()
    drawn: tuple[Ring, ...] = ()

    @classmethod
    def of(cls, case: OpenCase, slide: int) -> "Outlines":
        slot = f"region{slide}"
        classes, drawn = (tuple(case.choices.get(f"{slot}.{name}", ())) for name in ("classes", "drawn"))
        return cls(next(iter(case.files(slot)), None), classes, drawn)

    def region(self) -> Region | None:
        drawn = [[np.array(ring, float)] for ring in self.drawn]
        if self.file is None:
            return Region("the drawn region", drawn) if drawn else None
        given = read_region(self.file, self.classes)
        name = f"{given.name} with the drawn outlines" if drawn else given.name
        return replace(given, name=name, polygons=[*given.polygons, *drawn])

    def rings(self, origin: tuple[int, int]) -> list[Any]:
        """In the viewer's pixels. A file that is not a region has none, and reading the slide with it says why."""
        with suppress(FlowSurvError):
            if region := self.region():
                return [(ring + origin).tolist() for rings in (*region.polygons, *region.cut_out) for ring in rings]
        return []


def add_outline(case: OpenCase, slide: int, origin: tuple[int, int], ring: list[list[int]]) -> None:
    """`ring` is in the viewer's pixels. An empty one clears the slide's region."""
    if not ring:
        case.empty(f"region{slide}")
        return
    closed = tuple((x - origin[0], y - origin[1]) for x, y in [*ring, ring[0]])
    case.choices[f"region{slide}.drawn"] = (*Outlines.of(case, slide).drawn, closed)


def as_geojson(region: Region) -> str:
    """For QuPath, and for reading again as the same region."""
    geometries, classes = region.to_dict(), {"outline": "Tumor", "cut_out": "Ignore*"}
    features = [
        {"type": "Feature", "geometry": geometries[part], "properties": {"classification": {"name": name}}}
        for part, name in classes.items()
        if geometries[part]["coordinates"]
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})
