"""An open slide with a known resolution, read as RGB on white."""

import math
from contextlib import ExitStack
from itertools import pairwise, product
from pathlib import Path
from typing import Self

import numpy as np
import openslide
from PIL import Image, JpegImagePlugin, PngImagePlugin

from flowsurv.errors import FlowSurvError, Option
from flowsurv.slides.archives import unpack
from flowsurv.slides.damage import UNREADABLE
from flowsurv.slides.sources import entry_file
from flowsurv.slides.tiff import TiffSlide, check_flat_size, is_plain_pyramid

STATED_MPP = (0.1, 2.5)
"""A file's own resolution is believed only in this range; outside it, it is a printer's dpi or a unit error."""
GIVEN_MPP = (0.05, 10.0)
MAX_SIDE = 1_000_000
_BLOCK = 2048
_WHOLE = 5200
"""The longest side that is read in one piece."""
_DAMAGE = (openslide.OpenSlideError, *UNREADABLE)


def check_mpp(mpp: float | None) -> None:
    if mpp is not None and not GIVEN_MPP[0] <= mpp <= GIVEN_MPP[1]:
        raise FlowSurvError(
            f"Microns per pixel must lie between {GIVEN_MPP[0]} and {GIVEN_MPP[1]:g}, not {mpp:g}.",
            option=Option("mpp"),
        )


class Slide:
    """A whole-slide image or a plain picture, as a file, a folder or a zip. Several threads may read it at once.

    Positions and sizes are level-0 pixels. `origin` is the corner of the scanned area, from which QuPath measures.
    """

    def __init__(self, path: Path, mpp: float | None = None) -> None:
        self.path = path
        check_mpp(mpp)
        self._unpacked = unpack(path)
        # After one failed read OpenSlide fails every call, so all that is needed of the file is noted here.
        try:
            with ExitStack() as on_failure:
                self._entry = entry_file(self._unpacked.path, path.name)
                self._file = _open(self._entry)
                on_failure.callback(self.close)
                self.size: tuple[int, int] = self._file.dimensions
                if max(self.size) > MAX_SIDE:
                    raise FlowSurvError(f"{path.name} is over {MAX_SIDE:,} px wide or high. Export a part of it.")
                self._scales, stated = self._file.level_downsamples, self._file.properties
                x, y = (int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
                self.origin = x, y
                own = float(stated.get(openslide.PROPERTY_NAME_MPP_X, 0))
                self.file_mpp = own if 0 < own < math.inf else None
                self.mpp = mpp or self._believed_mpp()
                on_failure.pop_all()
        except _DAMAGE as error:
            raise self._unreadable(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def read(self, x: int, y: int, size: tuple[int, int], out: tuple[int, int]) -> Image.Image:
        """The rectangle at (x, y) resampled to `out` pixels, from the coarsest level that is fine enough."""
        level, scale = self._level(size[0] / out[0])
        if max(size) / scale > _WHOLE:
            return self._mosaic(x, y, size, out)
        return self._piece(x, y, size, out, level, scale)

    def overview(self, downsample: float) -> Image.Image:
        """The whole slide, `downsample` times smaller."""
        width, height = (math.ceil(side / downsample) for side in self.size)
        return self._mosaic(0, 0, (width * downsample, height * downsample), (width, height))

    def _mosaic(self, x: int, y: int, size: tuple[float, float], out: tuple[int, int]) -> Image.Image:
        """Read in blocks, so that memory follows the output."""
        across, down = size[0] / out[0], size[1] / out[1]
        level, scale = self._level(across)
        step = max(1, int(_BLOCK * scale / max(across, down)))
        canvas = Image.new("RGB", out)
        for (top, bottom), (left, right) in product(*(pairwise([*range(0, end, step), end]) for end in out[::-1])):
            block = right - left, bottom - top
            extent = round(block[0] * across), round(block[1] * down)
            piece = self._piece(x + round(left * across), y + round(top * down), extent, block, level, scale)
            canvas.paste(piece, (left, top))
        return canvas

    def _piece(
        self, x: int, y: int, size: tuple[int, int], out: tuple[int, int], level: int, scale: float
    ) -> Image.Image:
        where = (x, y), level, (max(1, round(size[0] / scale)), max(1, round(size[1] / scale)))
        try:
            try:
                region = self._file.read_region(*where)
            except openslide.OpenSlideError:
                # The fault may be that of another read, elsewhere in the slide. A fresh handle tells which.
                fresh = _open(self._entry)
                region, self._file = fresh.read_region(*where), fresh
        except _DAMAGE as error:
            raise self._unreadable(error) from error
        image = Image.new("RGB", region.size, "white")
        image.paste(region, mask=region)
        return image.resize(out, Image.Resampling.BILINEAR, reducing_gap=2)

    def _level(self, downsample: float) -> tuple[int, float]:
        # Scanners store factors such as 4.0003, which must still serve a request for 4.
        level = max(0, int(np.searchsorted(self._scales, downsample * 1.02, "right")) - 1)
        return level, self._scales[level]

    def _believed_mpp(self) -> float:
        if self.file_mpp and STATED_MPP[0] <= self.file_mpp <= STATED_MPP[1]:
            return self.file_mpp
        claim = f"states an implausible {self.file_mpp:.3g} µm/px" if self.file_mpp else "does not state its resolution"
        raise FlowSurvError(
            f"{self.path.name} {claim}, so its microns per pixel are needed: about 0.25 at 40×, 0.5 at 20×.",
            kind="unknown-resolution",
            option=Option("mpp"),
            remedy="Give them with {option}.",
        )

    def _unreadable(self, error: Exception) -> FlowSurvError:
        _, unsupported, what = str(error).partition("Unsupported ")
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror.lower()
        elif unsupported and not isinstance(error, openslide.OpenSlideUnsupportedFormatError):
            cause = f"OpenSlide does not support its {what}"
        else:
            cause = "it is another kind of file, damaged or incomplete"
        return FlowSurvError(
            f"{self.path.name} cannot be read as a slide: {cause}. Copy it again, or export it as SVS or OME-TIFF.",
            kind="damaged-slide",
        )


def _open(path: Path) -> openslide.AbstractSlide | TiffSlide:
    if path.suffix.lower() == ".mrxs" and not (path.with_suffix("") / "Slidedat.ini").exists():
        raise FlowSurvError(
            f"{path.name} is only the index of an MRXS slide: its pixels are in a folder named {path.stem}. "
            "Put that folder beside it, or give both in one zip."
        )
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor and (vendor != "generic-tiff" or is_plain_pyramid(path)):
        opened = openslide.OpenSlide(path)
        for level in range(opened.level_count):  # OpenSlide ends the process if it cannot allocate a tile.
            sides = (opened.properties.get(f"openslide.level[{level}].tile-{side}", 0) for side in ("width", "height"))
            check_flat_size(path.name, *map(int, sides))
        return opened
    # Pillow's own readers, not Image.open, whose size guard would speak before the limit here.
    readers = {".png": PngImagePlugin.PngImageFile, ".jpg": JpegImagePlugin.JpegImageFile}
    if reader := readers.get(path.suffix.lower().replace(".jpeg", ".jpg")):
        with reader(path) as image:
            check_flat_size(path.name, *image.size)
            return openslide.ImageSlide(image.convert("RGBA"))
    return TiffSlide(path)
