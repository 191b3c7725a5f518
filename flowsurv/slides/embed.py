"""Encode tiles into bags: cached tiles first, then the rest in an even order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from flowsurv.errors import FlowSurvError
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.bags import Bag
from flowsurv.slides.cache import TileCache, TileMemory
from flowsurv.slides.encoders.load import Encoder, load_encoder
from flowsurv.slides.encoders.presets import recipe_for, standard_name
from flowsurv.slides.recipe import DEFAULT_RECIPE, Recipe
from flowsurv.slides.region import RegionSource, read_region
from flowsurv.slides.stain import normalise
from flowsurv.slides.tiles import Tiles, open_tiles, tiles_from_files
from flowsurv.slides.windows import slide_windows, with_tissue

PROVISIONAL_AT = (0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
"""The shares of the work at which a provisional answer is due."""
Batch = tuple[int, np.ndarray]
"""Which of several sets of tiles, and rows in it."""


def embed(
    path: str | Path,
    recipe: Recipe | str = DEFAULT_RECIPE,
    mpp: float | None = None,
    region: RegionSource | None = None,
    progress: Progress = silent,
    region_classes: Sequence[str] = (),
) -> Bag:
    """The bag of a slide's tissue, or of the tiles in a folder.

    `recipe` may be an encoder's name. `mpp` overrides the slide's own resolution.
    """
    recipe = recipe_for(recipe) if isinstance(recipe, str) else recipe
    with open_tiles(Path(path), recipe, mpp, read_region(region, region_classes) if region else None) as tiles:
        return embed_together([tiles], progress)[0]


def embed_tile_files(
    files: Sequence[Path], recipe: Recipe = DEFAULT_RECIPE, mpp: float | None = None, progress: Progress = silent
) -> Bag:
    """The bag of one patient's tile files, blank ones left out. Each must show one tile of the recipe's width."""
    return embed_together([tiles_from_files(files, recipe, mpp, files[0].parent)], progress)[0]


def embed_together(
    sets: Sequence[Tiles],
    progress: Progress = silent,
    provisional: Callable[[list[Bag]], None] | None = None,
    memory: TileMemory | None = None,
) -> list[Bag]:
    """A bag for each set of tiles. `provisional` gets an even sample of every one of them as the work goes on."""
    encoding = Encoding(sets, progress, memory)
    features: dict[int, np.ndarray] = {}
    due = list(PROVISIONAL_AT)
    with closing(encoding.run()) as parts:
        for index, rows, values in parts:
            if index not in features:
                features[index] = np.empty((len(sets[index].ids), values.shape[1]), np.float32)
            features[index][rows] = values
            if provisional is None or not due or not encoding.computing or encoding.share < due[0]:
                continue
            samples = encoding.samples()
            share = sum(map(len, samples)) / encoding.total
            if due[0] <= share < 1 and all(map(len, samples)):
                due = [later for later in due if later > share]
                provisional([replace(encoding.bags[i], features=features[i]).take(s) for i, s in enumerate(samples)])
    return [
        replace(bag, features=features[index], windows=encoding.windows(index))
        for index, bag in enumerate(encoding.bags)
    ]


class Encoding:
    """The work on several sets of tiles with one recipe, which advance at the same pace."""

    def __init__(self, sets: Sequence[Tiles], progress: Progress = silent, memory: TileMemory | None = None) -> None:
        recipe = sets[0].bag.recipe
        self._recipe = recipe.model_copy(update={"encoder": standard_name(recipe.encoder)})
        self._sets, self._progress = sets, progress
        self._encoder: Encoder = load_encoder(recipe.encoder, progress)
        # The windows are made from the patch features of every region, so those must be held until then.
        self._memory = TileMemory() if memory is None and self._encoder.stages else memory
        self._caches = [self._cache(tiles, "tiles") for tiles in sets]
        self._done = [np.zeros(len(tiles.ids), bool) for tiles in sets]
        self._count = 0
        self.total = sum(map(len, self._done))
        self.computing = False
        """Whether all that the cache holds has been handed over."""
        self.bags = [replace(tiles.bag, recipe=self._recipe, weights=self._encoder.variant) for tiles in sets]
        """Without their features."""

    @property
    def share(self) -> float:
        return self._count / self.total

    def samples(self) -> list[np.ndarray]:
        """For each set, the longest start of its even order that is finished."""
        pairs = zip(self._sets, self._done, strict=True)
        return [np.sort(tiles.order[np.logical_and.accumulate(done[tiles.order])]) for tiles, done in pairs]

    def run(self) -> Generator[tuple[int, np.ndarray, np.ndarray], None, None]:
        """Yield (set, ascending rows, their features) until every tile has come once. Close it when stopping early."""
        for index, (tiles, cache) in enumerate(zip(self._sets, self._caches, strict=True)):
            for ids, codes in cache.stored():
                _, rows, at = np.intersect1d(tiles.ids, ids, assume_unique=True, return_indices=True)
                if (new := ~self._done[index][rows]).any():
                    cache.hold(ids[at[new]], codes := codes[at[new]])
                    yield self._finish(index, rows[new], codes)
        self.computing = True
        self._progress("Encoding tiles", self._count, self.total)
        try:
            with closing(self._encoded()) as batches:
                for (index, rows), codes in batches:
                    yield self._finish(index, rows, codes)
                    self._progress("Encoding tiles", self._count, self.total)
        finally:
            for cache in self._caches:
                cache.save()

    def windows(self, index: int) -> np.ndarray | None:
        """Those of one set, once it has run. Only a slide that `hipt` encoded has them."""
        tiles, network = self._sets[index], self._encoder.stages
        if network is None or tiles.bag.side is None:
            return None
        codes, cache = self._caches[index].held(), self._cache(tiles, "windows")
        return slide_windows(network, codes, tiles.ids, tiles.bag.side, cache, self._progress)

    def _cache(self, tiles: Tiles, content: str) -> TileCache:
        how = self._recipe.encoder, self._encoder.variant, self._recipe.stain, self._encoder.dtype
        return TileCache(tiles.files, content, tiles.bag.side, *how, memory=self._memory)

    def _finish(self, index: int, rows: np.ndarray, codes: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        self._done[index][rows] = True
        self._count += len(rows)
        return index, rows, self._encoder.features(codes)

    def _batches(self) -> list[Batch]:
        timed = []
        for index, (tiles, done) in enumerate(zip(self._sets, self._done, strict=True)):
            todo = np.flatnonzero(~done[tiles.order])
            for start in range(0, len(todo), self._encoder.batch):
                rows = np.sort(tiles.order[todo[start : start + self._encoder.batch]])
                timed.append((todo[start] / len(done), (index, rows)))
        return [batch for _, batch in sorted(timed, key=lambda pair: pair[0])]

    def _encoded(self) -> Generator[tuple[Batch, np.ndarray], None, None]:
        """Several threads each read and encode a batch. What is under way at a cancel still reaches the cache."""
        caching = threading.Lock()

        def encode(index: int, rows: np.ndarray) -> np.ndarray:
            tiles = (np.asarray(self._sets[index].read(row, self._encoder.pixels)) for row in rows)
            pixels = np.stack([*map(normalise, tiles)] if self._recipe.stain == "macenko" else [*tiles])
            if not np.isfinite(codes := self._encoder.encode(pixels)).all():
                raise FlowSurvError(f"'{self._recipe.encoder}' gave features that are not finite numbers.")
            codes = with_tissue(codes, pixels) if self._encoder.stages else codes
            with caching:
                self._caches[index].add(self._sets[index].ids[rows], codes)
            return codes

        waiting = deque(self._batches())
        ahead: deque[tuple[Batch, Future[np.ndarray]]] = deque()
        pool = ThreadPoolExecutor(self._encoder.streams)
        try:
            while waiting or ahead:
                while waiting and len(ahead) <= self._encoder.streams:
                    batch = waiting.popleft()
                    ahead.append((batch, pool.submit(encode, *batch)))
                batch, codes = ahead.popleft()
                yield batch, codes.result()
        finally:
            pool.shutdown(cancel_futures=True)
