"""A finer map from `hipt`: its second stage is slid over the patch features that the regions already have.

Each region is divided into cells, and a cell gets the features of a region-sized window that is centred on it.
"""

from itertools import product

import numpy as np

from flowsurv.runtime.progress import Progress
from flowsurv.slides.cache import TileCache
from flowsurv.slides.encoders.hipt import GRID, WIDTH, Hipt
from flowsurv.slides.tiles import corner_of
from flowsurv.slides.tissue import stained_pixels

CELLS = 4
"""Along each side of a region. A region of 2,048 µm has cells of 512 µm."""
_STEP = GRID // CELLS
_FIRST = GRID - (GRID - _STEP) // 2
"""Where the first cell's window starts, in patches from the corner of the region's eight neighbours."""
_AROUND = [*product((-1, 0, 1), repeat=2)]
_MIN_TISSUE = 0.05
_SAMPLES = 32
"""Pixels along a cell's side from which its share of tissue is judged."""


def with_tissue(codes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The encoder's codes for these uint8 regions, each followed by the share of tissue in its cells."""
    step = regions.shape[1] // (CELLS * _SAMPLES)
    stained = np.stack([stained_pixels(region[::step, ::step]) for region in regions])
    shares = stained.reshape(-1, CELLS, _SAMPLES, CELLS, _SAMPLES).mean((2, 4), np.float32)
    return np.hstack([codes, shares.reshape(len(codes), -1)])


def slide_windows(
    network: Hipt, codes: dict[int, np.ndarray], ids: np.ndarray, side: int, cache: TileCache, progress: Progress
) -> np.ndarray:
    """The windows [regions, rows, columns, features] of the regions with these `ids`. Cells of glass hold zeros.

    `codes` are those of all the slide's regions that were encoded. What a window shows beyond them counts as white.
    """

    def place(tile: int) -> tuple[int, int]:
        x, y = corner_of(tile)
        return round(y / side), round(x / side)

    by_place = {place(tile): row for tile, row in codes.items()}
    known = {key: row for keys, rows in cache.stored() for key, row in zip(keys.tolist(), rows, strict=True)}
    windows: list[np.ndarray] = []
    try:
        for tile in ids.tolist():
            row, column = place(tile)
            around = [by_place.get((row + down, column + across)) for down, across in _AROUND]
            # A region's windows change when another of its neighbours is encoded.
            key = tile << len(around) | sum(1 << bit for bit, one in enumerate(around) if one is not None)
            if key not in known:
                progress("Refining the map", len(windows), len(ids))
                known[key] = _windows(network, around, codes[tile][-CELLS * CELLS :].reshape(CELLS, CELLS))
                cache.add(np.array([key]), known[key][None])
            windows.append(known[key])
    finally:
        cache.save()
    progress("Refining the map", len(ids), len(ids))
    return np.stack(windows)


def _windows(network: Hipt, around: list[np.ndarray | None], tissue: np.ndarray) -> np.ndarray:
    patches = np.tile(network.white, (3, GRID, 3, GRID, 1))
    for (down, across), codes in zip(_AROUND, around, strict=True):
        if codes is not None:
            patches[down + 1, :, across + 1] = codes[WIDTH : -CELLS * CELLS].reshape(GRID, GRID, -1)
    patches = patches.reshape(3 * GRID, 3 * GRID, -1)
    windows, drawn = np.zeros((CELLS, CELLS, WIDTH), np.float32), tissue >= min(_MIN_TISSUE, tissue.max())
    starts = _FIRST + _STEP * np.argwhere(drawn)
    windows[drawn] = network.pool(np.stack([patches[y : y + GRID, x : x + GRID] for y, x in starts]))
    return windows
