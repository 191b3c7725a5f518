"""TIFF slides that OpenSlide does not read, or reads without their pyramid: OME-TIFF, JPEG 2000, strips."""

import logging
from contextlib import ExitStack
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import openslide
import tifffile
from PIL import Image

from flowsurv.errors import FlowSurvError

MAX_FLAT_PIXELS = 80_000_000
"""For an image that is not stored in tiles, and so is decoded whole."""
_CACHED_PIXELS = 16_000_000
_JPEG_2000 = (33003, 33004, 33005, 34712)
_MICRONS_IN = {"µm": 1.0, "um": 1.0, "micron": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICRONS_IN_TAG = {2: 25_400.0, 3: 1e4, 4: 1e3, 5: 1.0}

# tifffile logs each fault of a damaged file. With no handler, Python would print them all before the one refusal.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def check_flat_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_FLAT_PIXELS:
        raise FlowSurvError(
            f"{name} is {width:,} × {height:,} px in one piece, past the limit of {MAX_FLAT_PIXELS // 10**6} "
            "megapixels. Convert it to a tiled, pyramidal TIFF."
        )


def is_plain_pyramid(path: Path) -> bool:
    """Whether OpenSlide's generic TIFF reader sees all that the file holds."""
    with path.open("rb") as handle, tifffile.TiffFile(handle) as file:
        page = file.pages.first
        return not (file.is_ome or file.is_imagej or page.subifds or page.compression in _JPEG_2000)


class TiffSlide:
    """The largest image of a TIFF file, with the part of OpenSlide's interface that `Slide` uses."""

    def __init__(self, path: Path) -> None:
        with ExitStack() as stack:
            self._file = stack.enter_context(tifffile.TiffFile(stack.enter_context(path.open("rb"))))
            index, series = max(enumerate(self._file.series), key=lambda pair: pair[1].keyframe.size)
            self._levels = [_Level(level, path.name) for level in series.levels]
            mpp = self._mpp(index, series.keyframe)
            self.dimensions = width, height = self._levels[0].width, self._levels[0].height
            self.level_downsamples = [(width / level.width + height / level.height) / 2 for level in self._levels]
            self._opened = stack.pop_all()
        self.properties = {} if mpp is None else {openslide.PROPERTY_NAME_MPP_X: str(mpp)}

    def read_region(self, location: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        left, top = (round(value / self.level_downsamples[level]) for value in location)
        return Image.fromarray(self._levels[level].read(left, top, *size))

    def close(self) -> None:
        for level in self._levels:
            level.segment.cache_clear()
        self._opened.close()

    def _mpp(self, index: int, page: Any) -> float | None:
        if self._file.ome_metadata:
            pixels = ElementTree.fromstring(self._file.ome_metadata).findall("{*}Image/{*}Pixels")[index].attrib
            if "PhysicalSizeX" in pixels and (unit := pixels.get("PhysicalSizeXUnit", "µm")) in _MICRONS_IN:
                return float(pixels["PhysicalSizeX"]) * _MICRONS_IN[unit]
        microns = _MICRONS_IN.get((self._file.imagej_metadata or {}).get("unit", ""))
        microns = microns or _MICRONS_IN_TAG.get(page.resolutionunit)
        return microns / page.resolution[0] if microns and "XResolution" in page.tags and page.resolution[0] else None


class _Level:
    """One resolution. Its colours may be interleaved, planes of one page, or a page each."""

    def __init__(self, series: Any, name: str) -> None:
        self._pages, self._key = list(series.pages), series.keyframe
        key = self._key
        if any(page is None or page.parent is not series.parent for page in self._pages):
            raise FlowSurvError(f"{name} is incomplete, or only a part of an OME-TIFF. Export the slide as one file.")
        self.width, self.height = key.imagewidth, key.imagelength
        layout = len(self._pages), key.samplesperpixel
        if key.dtype != np.uint8 or layout not in ((1, 3), (1, 4), (3, 1)) or key.photometric not in (1, 2, 6):
            raise FlowSurvError(
                f"{name} does not look like H&E: it is not one 8-bit colour image. Export a brightfield scan as RGB."
            )
        self._planes = key.samplesperpixel if key.planarconfig == 2 else 1
        self._step = (key.tilewidth, key.tilelength) if key.is_tiled else (self.width, key.rowsperstrip)
        check_flat_size(name, *(self._step if key.is_tiled else (self.width, self.height)))
        self._grid = -(-self.width // self._step[0]), -(-self.height // self._step[1])
        self._decode = key.decode
        kept = _CACHED_PIXELS // (self._step[0] * self._step[1]) + 1
        self.segment = lru_cache(kept if key.is_tiled else None)(self._segment)
        series.parent.filehandle.set_lock(True)

    def read(self, left: int, top: int, width: int, height: int) -> np.ndarray:
        """RGBA, transparent outside the image and where the file has no tile."""
        out = np.zeros((height, width, 4), np.uint8)
        across, down = self._step
        x0, y0, x1, y1 = max(left, 0), max(top, 0), min(left + width, self.width), min(top + height, self.height)
        if x0 >= x1 or y0 >= y1:
            return out
        for row, column in product(range(y0 // down, -(-y1 // down)), range(x0 // across, -(-x1 // across))):
            if (pixels := self.segment(row * self._grid[0] + column)) is None:
                continue
            x, y = column * across, row * down
            part = pixels[max(y0 - y, 0) : y1 - y, max(x0 - x, 0) : x1 - x]
            target = out[max(y, y0) - top :, max(x, x0) - left :][: part.shape[0], : part.shape[1]]
            target[..., 3] = 255
            target[..., : part.shape[2]] = part
        return out

    def _segment(self, index: int) -> np.ndarray | None:
        planes = []
        for page, plane in product(self._pages, range(self._planes)):
            number = plane * self._grid[0] * self._grid[1] + index
            offset, count = page.dataoffsets[number], page.databytecounts[number]
            if not count:
                return None
            handle = page.parent.filehandle
            with handle.lock:
                handle.seek(offset)
                data = handle.read(count)
            if len(data) < count:
                raise EOFError("the file is cut off")
            planes.append(self._decode(data, number, jpegtables=page.jpegtables, jpegheader=self._key.jpegheader)[0][0])
        return np.concatenate(planes, axis=-1)
