"""The part of a slide to use, from GeoJSON as QuPath exports it: polygons in full-resolution pixels."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.text_files import read_text
from flowsurv.identifiers import as_names
from flowsurv.slides.geometry import Geometry

MAX_TEXT = 50_000_000
MAX_POLYGONS = 10_000
UNCLASSIFIED = "unclassified"
_MAX_RASTER = 4000
_TUMOUR = re.compile(r"tumou?r|carcinoma|cancer|malignan|neoplas|invasive|melanoma|glioma|blastoma|sarcoma", re.I)
_BESIDE_TUMOUR = re.compile(
    r"(?<![a-z])(no|not|non|peri|para|pre|bed|free)(?![a-z])|(non|peri|para|pre)(tum|can|mal|neo|inv)"
    r"|normal|benign|strom|adjacent|associated|margin|immune|lymphocyt",
    re.I,
)
_CUT_OUT = re.compile(r"necro|ignore|exclu|art[ei]fact", re.I)

Polygon = list[np.ndarray]
"""An outline and then its holes, each [points, 2], measured from the slide's `origin`."""


@dataclass(frozen=True, eq=False)
class Region:
    """The union of `polygons`, without that of `cut_out`. `name` is what messages call it."""

    name: str
    polygons: list[Polygon]
    cut_out: list[Polygon] = field(default_factory=list)
    classes: tuple[str, ...] = (UNCLASSIFIED,)
    """The annotation classes that `polygons` came from."""
    cut_out_classes: tuple[str, ...] = ()
    unused_classes: tuple[str, ...] = ()

    def mask(self, shape: tuple[int, ...], downsample: float, corner: tuple[int, ...] = (0, 0)) -> np.ndarray:
        """The region on a [rows, columns] grid that starts at `corner`."""
        return _union(self.polygons, shape, downsample, corner) & ~_union(self.cut_out, shape, downsample, corner)

    def covers(self, tiles: Geometry, slide: str) -> np.ndarray:
        """Which of the tiles lie at least half inside. `slide` is the name of their slide."""
        if tiles.origin is None:
            raise unplaced(slide)
        coords, side, corner = tiles.coords, tiles.side, tiles.coords.min(0)
        extent = coords.max(0) + side - corner
        downsample = max(side / 16, extent.max() / _MAX_RASTER)
        shape = tuple(int(length / downsample) + 1 for length in extent[::-1])
        mask = self.mask(shape, downsample, tuple(corner - tiles.origin))
        steps = (np.arange(8) + 0.5) * side / 8
        x, y = (((coords[:, axis, None] - corner[axis] + steps) / downsample).astype(int) for axis in (0, 1))
        inside = mask[y[:, :, None], x[:, None, :]].mean((1, 2)) >= 0.5
        if not inside.any():
            raise FlowSurvError(
                f"No tissue tile of {slide} lies in {self.name}. "
                f"A region must be drawn on this slide, in full-resolution pixels, and be at least {side} px across.",
                kind="empty-region",
            )
        return inside

    def notes(self) -> list[Note]:
        """Which classes were used, if the file has any."""
        if (*self.classes, *self.cut_out_classes, *self.unused_classes) == (UNCLASSIFIED,):
            return []
        parts = {"Used": self.classes, "Cut out": self.cut_out_classes, "Not used": self.unused_classes}
        listed = " ".join(f"{words}: {', '.join(classes)}." for words, classes in parts.items() if classes)
        return [Note("region-classes", f"The outlines in {self.name} have classes. {listed}", Severity.INFO)]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. `outline` and `cut_out` are GeoJSON geometries."""
        outline, cut_out = (
            {"type": "MultiPolygon", "coordinates": [[ring.tolist() for ring in rings] for rings in polygons]}
            for polygons in (self.polygons, self.cut_out)
        )
        classes = {name: list(getattr(self, name)) for name in ("classes", "cut_out_classes", "unused_classes")}
        return {"name": self.name, **classes, "outline": outline, "cut_out": cut_out}


RegionSource = Region | str | Path | Mapping[str, Any]
"""A region, the path of a GeoJSON file, or GeoJSON that is already parsed."""


def unplaced(slide: str) -> FlowSurvError:
    return FlowSurvError(f"A region cannot be placed on {slide} alone. Give the slide that it was made from as well.")


def read_region(source: RegionSource, classes: Sequence[str] = ()) -> Region:
    """The outlines of tumour and those without a class, or else those of `classes`.

    Necrosis, artefacts and QuPath's `Ignore*` are cut out of them, unless `classes` names them.
    """
    if isinstance(source, Region):
        return source
    name = "the region" if isinstance(source, Mapping) else Path(source).name
    found, classes = _by_class(source, name), as_names(classes)
    asked = {label.casefold() for label in classes}
    used = [label for label in found if (label.casefold() in asked if asked else _is_tumour(label))]
    if not used:
        wanted = " or ".join(classes) or "tumour"
        raise FlowSurvError(
            f"No outline in {name} has the class {wanted}. Its classes are: {', '.join(found)}.",
            kind="region-classes",
            option=Option("region_classes"),
            remedy="Say which of them to use with {option}.",
        )
    cut = [label for label in found if label not in used and _CUT_OUT.search(label)]
    polygons, cut_out = ([rings for label in labels for rings in found[label]] for labels in (used, cut))
    unused = tuple(label for label in found if label not in used + cut)
    return Region(name, polygons, cut_out, tuple(used), tuple(cut), unused)


def classes_in(path: Path) -> list[str]:
    return list(_by_class(path, path.name))


def _is_tumour(label: str) -> bool:
    """`Tumor` and `Invasive carcinoma` are; `Non-tumour`, `Tumour stroma` and `Necrotic tumour` are not."""
    return label == UNCLASSIFIED or bool(
        _TUMOUR.search(label) and not _BESIDE_TUMOUR.search(label) and not _CUT_OUT.search(label)
    )


def _union(polygons: list[Polygon], shape: tuple[int, ...], downsample: float, corner: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, dtype=bool)
    for rings in polygons:
        rings = [(ring - corner) / downsample - 0.5 for ring in rings]
        left, top = start = np.maximum(rings[0].min(0), 0).astype(int)
        right, bottom = np.maximum(rings[0].max(0) + 2, 0).astype(int)
        if (window := mask[top:bottom, left:right]).size:
            layer = Image.new("1", (window.shape[1], window.shape[0]))
            for index, ring in enumerate(rings):
                ImageDraw.Draw(layer).polygon((ring - start).ravel().tolist(), fill=int(index == 0))
            window |= np.asarray(layer)
    return mask


def _by_class(source: str | Path | Mapping[str, Any], name: str) -> dict[str, list[Polygon]]:
    found = defaultdict(list)
    try:
        parsed = source if isinstance(source, Mapping) else json.loads(read_text(Path(source), MAX_TEXT))
        outlines = [(label, rings) for label, rings in _polygons(parsed, UNCLASSIFIED) if rings]
        if len(outlines) > MAX_POLYGONS:
            raise FlowSurvError(
                f"There are more than {MAX_POLYGONS:,} polygons in {name}, which is the limit. "
                "Export the annotations without the cells."
            )
        for label, rings in outlines:
            polygon = [np.array(ring, dtype=float)[:, [0, 1]] for ring in rings]
            if not all(len(ring) > 2 and (np.abs(ring) < 1e8).all() for ring in polygon):
                raise ValueError("an outline encloses nothing, or lies on no slide")
            found[label].append(polygon)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise FlowSurvError(f"What is in {name} is not valid GeoJSON. Export the annotations again.") from error
    if not found:
        raise FlowSurvError(f"There is no polygon in {name}. Draw an area, not a point or a line.")
    return found


def _polygons(node: Any, label: str) -> Iterator[tuple[str, list[Any]]]:
    """Each polygon below a GeoJSON node, with the class of the feature that it belongs to."""
    if isinstance(node, list):
        for child in node:
            yield from _polygons(child, label)
    elif node["type"] == "Polygon":
        yield label, node["coordinates"]
    elif node["type"] == "MultiPolygon":
        yield from ((label, rings) for rings in node["coordinates"])
    else:
        given = (node.get("properties") or {}).get("classification") or label
        if isinstance(given, Mapping):  # A derived class, such as `Tumor: Positive`, is a list of names.
            given = given.get("name") or ": ".join(given.get("names", [label]))
        yield from _polygons(node.get("features") or node.get("geometries") or node.get("geometry") or [], str(given))
