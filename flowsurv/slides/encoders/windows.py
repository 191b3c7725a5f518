"""A finer map from `hipt`: its second stage is slid over the patch features that the regions already have."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from flowsurv.slides.encoders.hipt import GRID, Hipt
from flowsurv.slides.geometry import Geometry

CELLS = 4
"""Along each side of a region. A region of 2,048 µm has cells of 512 µm."""
_STEP = GRID // CELLS
_MARGIN = (GRID - _STEP) // 2


def slide_windows(network: Hipt, grids: np.ndarray, regions: Geometry) -> tuple[np.ndarray, Geometry]:
    """Divide each region into cells, and give every cell the features of a region-sized window centred on it.

    `grids` holds the regions' patch features. Whatever a window shows outside those regions counts as white glass.
    """
    places = [(x, y) for x, y in np.rint(regions.coords / regions.side).astype(int).tolist()]
    by_place, steps = dict(zip(places, grids, strict=True)), np.array([*np.ndindex(CELLS, CELLS)])[:, ::-1]
    features, coords = [], []
    for place, corner in zip(places, regions.coords, strict=True):
        cells = corner + np.rint(steps * regions.side / CELLS).astype(np.int64)
        on_slide = (cells < (regions.slide_size or np.inf)).all(1)
        around, starts = _surroundings(by_place, place, network.white), GRID - _MARGIN + _STEP * steps[on_slide]
        features.append(network.pool(np.stack([around[y : y + GRID, x : x + GRID] for x, y in starts])))
        coords.append(cells[on_slide])
    return np.concatenate(features), replace(regions, coords=np.concatenate(coords), side=round(regions.side / CELLS))


def _surroundings(grids: Mapping[tuple[int, int], np.ndarray], place: tuple[int, int], white: np.ndarray) -> np.ndarray:
    """The patch features of a region and its eight neighbours, as one grid."""
    around = np.empty((3, GRID, 3, GRID, len(white)), np.float32)
    for down, across in product(range(3), repeat=2):
        around[down, :, across] = grids.get((place[0] + across - 1, place[1] + down - 1), white)
    return around.reshape(3 * GRID, 3 * GRID, -1)
