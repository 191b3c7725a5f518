"""The parts of an `.h5` bag, each read with the checks that a file from anywhere needs."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from flowsurv.errors import FlowSurvError
from flowsurv.files.size_limits import check_expansion
from flowsurv.slides.bag_text import own_dataset, read_text_parts
from flowsurv.slides.geometry import Geometry
from flowsurv.slides.pickles import MAX_BYTES

FORMAT_VERSION = 1
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class BagFile:
    """An open file. Its text is in `attributes`, by node, and in `names`. No other text may be read from it."""

    file: h5py.File
    attributes: dict[str, dict[str, Any]]
    names: list[str]

    def array(self, name: str) -> h5py.Dataset:
        if (data := own_dataset(self.file, name)).dtype.kind not in "fiub":
            raise TypeError("not an array of numbers")
        values = max(data.size, math.prod(data.chunks or ()))  # A chunk is unpacked whole, and may exceed its array.
        check_expansion(Path(self.file.filename), values * max(4, data.dtype.itemsize), MAX_BYTES)
        return data

    def checksum(self, features: np.ndarray | h5py.Dataset) -> int:
        """Of the features, the positions and the tiles' names. HDF5's own would need chunks, which are slow to fill."""
        total = 0
        for start in range(0, len(features), _ROWS_AT_ONCE):
            total = zlib.crc32(features[start : start + _ROWS_AT_ONCE].data, total)
        if "coords" in self.file:
            total = zlib.crc32(self.array("coords")[()].data, total)
        return zlib.crc32("".join(self.names).encode(), total)

    def verify(self, features: np.ndarray | h5py.Dataset) -> None:
        if (stated := self.attributes["/"].get("flowsurv_crc32")) is not None and stated != self.checksum(features):
            raise FlowSurvError(
                f"{Path(self.file.filename).name} is damaged: it fails its checksum. Remove it, and encode its slide "
                "again. If you changed it on purpose, delete its attribute flowsurv_crc32.",
                kind="damaged-bag",
            )


@contextmanager
def open_h5(path: Path) -> Iterator[BagFile]:
    attributes, names = read_text_parts(path)
    if (version := attributes["/"].get("flowsurv_format", 1)) > FORMAT_VERSION:
        raise FlowSurvError(
            f"{path.name} has bag format {version}; this release reads up to {FORMAT_VERSION}. Upgrade FlowSurv."
        )
    with h5py.File(path, "r") as file:
        yield BagFile(file, attributes, names)


def as_attributes(tiles: Geometry) -> dict[str, object]:
    """The attributes of `coords`, under TRIDENT's names where it has them."""
    width, height = tiles.slide_size or (None, None)
    place = {"patch_size_level0": None if tiles.side_is_guessed else tiles.side, "origin": tiles.origin}
    sizes = {"mpp": tiles.mpp, "file_mpp": tiles.file_mpp, "level0_width": width, "level0_height": height}
    return {name: value for name, value in (*place.items(), *sizes.items()) if value is not None}


def as_geometry(coords: np.ndarray, place: dict[str, Any]) -> Geometry:
    """From `coords` and its attributes."""
    side, coords = place.get("patch_size_level0"), np.rint(coords).astype(np.int64)
    if side is None and {"patch_size", "downsample"} <= place.keys():
        side = place["patch_size"] * place["downsample"][0]  # CLAM.
    return replace(
        Geometry(coords, round(side)) if side and side >= 1 else Geometry.of_grid(coords),
        mpp=float(place["mpp"]) if "mpp" in place else None,
        file_mpp=float(place["file_mpp"]) if "file_mpp" in place else None,
        slide_size=(int(place["level0_width"]), int(place["level0_height"])) if "level0_width" in place else None,
        origin=(int(place["origin"][0]), int(place["origin"][1])) if "origin" in place else None,
    )
