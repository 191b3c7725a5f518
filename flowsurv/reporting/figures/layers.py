"""Values of tiles as transparent pictures to lay over a slide."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from flowsurv.slides.colours import tint

_LONGEST = 3072
_FINEST = 16
"""Picture pixels along a tile's side."""


def encoded(image: Image.Image, kind: str) -> bytes:
    """As `jpeg` or `png`."""
    file = io.BytesIO()
    image.save(file, kind, quality=88, compress_level=1)
    return file.getvalue()


def signed_shares(values: np.ndarray) -> np.ndarray:
    """Zero at one half, and the 98th percentile of the sizes at either end."""
    return 0.5 + 0.5 * values / (np.quantile(np.abs(values), 0.98) or 1)


class TileGrid:
    """The rectangle around a bag's tiles. `box` is its left, top, width and height in level-0 pixels."""

    def __init__(self, coords: np.ndarray, side: int) -> None:
        origin = coords.min(0)
        self._cells = int(np.clip(_LONGEST * side // (np.ptp(coords, axis=0).max() + side), 1, _FINEST))
        self._corners = np.rint((coords - origin) * self._cells / side).astype(int)
        self._size = self._corners.max(0) + self._cells
        self.box = [*origin.tolist(), *(self._size * side / self._cells).tolist()]

    def paint(self, tiles: np.ndarray, shares: np.ndarray, colours: Sequence[str]) -> Image.Image:
        """These tiles in the colours of their shares, averaged where they overlap; clear elsewhere."""
        total, count = np.zeros((2, *self._size[::-1]), np.float32)
        for (x, y), share in zip(self._corners[tiles].tolist(), shares.clip(0, 1).tolist(), strict=True):
            total[y : y + self._cells, x : x + self._cells] += share
            count[y : y + self._cells, x : x + self._cells] += 1
        return _indexed(
            np.where(count > 0, 1.5 + 254 * total / count.clip(1), 0), tint(np.linspace(0, 1, 255), colours)
        )


def mask_picture(mask: np.ndarray, colour: str) -> Image.Image:
    return _indexed(mask, tint(np.zeros(1), [colour]))


def _indexed(index: np.ndarray, palette: np.ndarray) -> Image.Image:
    """Index 0 is clear, and the palette starts at 1."""
    image = Image.fromarray(index.astype(np.uint8))
    image.putpalette(bytes(3) + palette.tobytes())
    image.info["transparency"] = 0
    return image
