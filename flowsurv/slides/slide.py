"""An open slide with a known resolution, read as RGB on white."""

import math
from pathlib import Path
from typing import Self

import openslide
from PIL import Image

from flowsurv.errors import FlowSurvError

STATED_MPP = (0.1, 2.5)
"""A file's own resolution is believed only in this range; outside it, it is a printer's dpi or a unit error."""
GIVEN_MPP = (0.05, 10.0)
_BLOCK = 2048


class UnknownResolutionError(FlowSurvError):
    """The slide does not say how large its pixels are."""


class Slide:
    """A whole-slide image or a plain picture. Positions and sizes are level-0 pixels."""

    def __init__(self, path: Path, mpp: float | None = None) -> None:
        self.path = path
        if mpp is not None and not GIVEN_MPP[0] <= mpp <= GIVEN_MPP[1]:
            raise FlowSurvError(f"Microns per pixel must lie between {GIVEN_MPP[0]} and {GIVEN_MPP[1]:g}, not {mpp:g}.")
        try:
            self._file = _open(path)
        except (openslide.OpenSlideError, OSError, ValueError, Image.DecompressionBombError) as error:
            raise self._unreadable() from error
        self.size: tuple[int, int] = self._file.dimensions
        self.mpp = mpp or self._stated_mpp()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read(self, x: int, y: int, size: tuple[int, int], out: tuple[int, int]) -> Image.Image:
        """The rectangle at (x, y) resampled to `out` pixels, from the coarsest level that is fine enough."""
        level = self._level(size[0] / out[0])
        scale = self._file.level_downsamples[level]
        try:
            region = self._file.read_region(
                (x, y), level, (max(1, round(size[0] / scale)), max(1, round(size[1] / scale)))
            )
        except (openslide.OpenSlideError, OSError) as error:
            raise self._unreadable() from error
        image = Image.new("RGB", region.size, "white")
        image.paste(region, mask=region)
        return image.resize(out, Image.Resampling.BILINEAR, reducing_gap=2)

    def overview(self, downsample: float) -> Image.Image:
        """The whole slide, `downsample` times smaller, read in blocks so that memory follows the output."""
        width, height = (math.ceil(side / downsample) for side in self.size)
        step = max(1, int(_BLOCK * self._file.level_downsamples[self._level(downsample)] / downsample))
        canvas = Image.new("RGB", (width, height))
        for top in range(0, height, step):
            for left in range(0, width, step):
                out = min(step, width - left), min(step, height - top)
                size = round(out[0] * downsample), round(out[1] * downsample)
                canvas.paste(self.read(round(left * downsample), round(top * downsample), size, out), (left, top))
        return canvas

    def _level(self, downsample: float) -> int:
        # Scanners store factors such as 4.0003, which must still serve a request for 4.
        return self._file.get_best_level_for_downsample(downsample * 1.02)

    def _stated_mpp(self) -> float:
        stated = self._file.properties.get(openslide.PROPERTY_NAME_MPP_X)
        if stated is not None and STATED_MPP[0] <= float(stated) <= STATED_MPP[1]:
            return float(stated)
        self._file.close()
        claim = (
            "does not state its resolution" if stated is None else f"states an implausible {float(stated):.3g} µm/px"
        )
        raise UnknownResolutionError(
            f"{self.path.name} {claim}. Give its microns per pixel (--mpp): about 0.25 at 40×, 0.5 at 20×."
        )

    def _unreadable(self) -> FlowSurvError:
        return FlowSurvError(
            f"{self.path.name} cannot be read as a slide: it is damaged, incomplete or in a format that OpenSlide "
            "does not know. Copy it again, or export it as SVS or tiled TIFF."
        )


def _open(path: Path) -> openslide.AbstractSlide:
    if openslide.OpenSlide.detect_format(path):
        return openslide.OpenSlide(path)
    with Image.open(path, formats=["PNG", "JPEG", "TIFF"]) as image:
        return openslide.ImageSlide(image.convert("RGBA"))
