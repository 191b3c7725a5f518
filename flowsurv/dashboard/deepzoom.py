"""A slide as a pyramid of small JPEGs. They come from the scan alone, so never from its label or macro image."""

import math
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from flowsurv.errors import FlowSurvError
from flowsurv.reporting.figures.layers import encoded

if TYPE_CHECKING:
    from flowsurv.slides.slide import Slide

TILE = 512
_OVERVIEW_LEVEL = 11
"""Levels up to 2,048 px are cut from one overview, as a slide may have no pyramid to serve them."""


class DeepZoom:
    """Level n is at most 2ⁿ pixels long, and the last level is the full resolution."""

    def __init__(self, path: Path, mpp: float | None) -> None:
        from flowsurv.slides.slide import Slide

        slide = Slide(path, mpp)
        self._slide: Slide | None = slide
        self._lock = threading.Lock()
        self._overview: Image.Image | None = None
        self.token = secrets.token_hex(12)
        self.path, self.size, self.mpp, self.origin = path, slide.size, slide.mpp, slide.origin
        self.last_level = math.ceil(math.log2(max(self.size)))

    def tile(self, level: int, column: int, row: int) -> bytes | None:
        """None where there is no such tile."""
        if level > self.last_level:
            return None
        scale, left, top = 2 ** (self.last_level - level), column * TILE, row * TILE
        width, height = (
            min(TILE, math.ceil(side / scale) - at) for side, at in zip(self.size, (left, top), strict=True)
        )
        if width <= 0 or height <= 0:
            return None
        if level > _OVERVIEW_LEVEL:
            image = self.read(left * scale, top * scale, (width * scale, height * scale), (width, height))
            return encoded(image, "jpeg")
        with self._reading() as slide:
            self._overview = self._overview or slide.overview(2 ** max(0, self.last_level - _OVERVIEW_LEVEL))
        whole = self._overview.reduce(2 ** (min(_OVERVIEW_LEVEL, self.last_level) - level))
        return encoded(whole.crop((left, top, left + width, top + height)), "jpeg")

    def read(self, x: int, y: int, size: tuple[int, int], out: tuple[int, int]) -> Image.Image:
        with self._reading() as slide:
            return slide.read(x, y, size, out)

    def tissue(self, tile_um: float) -> np.ndarray:
        """The mask from which tiles of this width are chosen, stretched over the whole slide."""
        from flowsurv.slides.tissue import tissue_picture

        with self._reading() as slide:
            return tissue_picture(slide, tile_um)[0]

    def close(self) -> None:
        with self._lock:
            if self._slide:
                self._slide.close()
            self._slide = self._overview = None

    @contextmanager
    def _reading(self) -> Iterator["Slide"]:
        """Closing a slide while another thread reads it would crash the server."""
        with self._lock:
            if self._slide is None:
                raise FlowSurvError("This slide was cleared. Reload the page.")
            yield self._slide
