"""Where a bag's tiles lie on their slide."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

_USUAL_SIDE = 256


@dataclass(frozen=True, eq=False)
class Geometry:
    """Squares of `side` with their top-left corners at `coords` [tiles, 2], as x and y in full-resolution pixels."""

    coords: np.ndarray
    side: int
    mpp: float | None = None
    """The microns per pixel at which the tiles were cut."""
    slide_size: tuple[int, int] | None = None
    origin: tuple[int, int] | None = None
    """The corner of the slide's scanned area, from which QuPath measures."""
    file_mpp: float | None = None
    """The microns per pixel that the slide's file states, believed or not."""
    side_is_guessed: bool = False
    """The bag's file gave no side, so it was taken from the spacing of the tiles."""

    @classmethod
    def of_grid(cls, coords: np.ndarray) -> Self:
        """For tiles of unknown size. The usual distance between neighbours is their side, unless they overlap."""
        distinct = np.unique(coords, axis=0)
        if len(distinct) < 2:
            return cls(coords, _USUAL_SIDE, side_is_guessed=True)
        sample = distinct[:: len(distinct) // 2000 + 1]
        steps, counts = np.unique(scipy.spatial.KDTree(distinct).query(sample, k=[2], p=np.inf)[0], return_counts=True)
        return cls(coords, int(steps[counts.argmax()]), side_is_guessed=True)

    def cells(self, chosen: np.ndarray) -> Self:
        """Each tile divided into squares, of which those are kept that `chosen` [tiles, rows, columns] marks."""
        tile, row, column = np.nonzero(chosen)
        side = self.side / chosen.shape[1]
        steps = np.rint(np.stack([column, row], axis=1) * side).astype(np.int64)
        return replace(self, coords=self.coords[tile] + steps, side=round(side))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, coords=self.coords[rows])
