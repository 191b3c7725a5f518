"""Tile features that were computed before, by slide content and recipe, in a folder of limited size.

An entry is a set of small `.npz` files, each with some tiles' ids and features. Any of them may be lost or damaged:
those tiles are then encoded again.
"""

import hashlib
import math
import os
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import NoRoomError, new_file
from flowsurv.runtime.paths import cache_folder
from flowsurv.slides.damage import UNREADABLE
from flowsurv.slides.sources import content_hash, file_state

LIMIT_VARIABLE = "FLOWSURV_CACHE_GB"
DEFAULT_GB = 5.0
_VERSION = 3
"""Raise it whenever the same tile and recipe would give other features."""
_SAVE_SECONDS = 10
_SAVE_TILES = 2048


class TileMemory(dict[object, dict[int, np.ndarray]]):
    """Encoded tiles, kept for as long as their holder keeps this object, whatever the cache on disk does."""

    @property
    def nbytes(self) -> int:
        return sum(row.nbytes for rows in [*self.values()] for row in [*rows.values()])


class TileCache:
    """The entry for these files' content and `how` they are encoded. A cache that cannot be written is passed over."""

    def __init__(self, files: Sequence[Path], *how: object, memory: TileMemory | None = None) -> None:
        self._folder, self._limit = cache_folder() / "tiles", _limit()
        content = content_hash(files) if self._limit else ""  # It takes a second for two gigabytes.
        self._key = hashlib.sha256(repr((_VERSION, content, *how)).encode()).hexdigest()[:32]
        self._unsaved: list[tuple[np.ndarray, np.ndarray]] = []
        self._saved_at = time.monotonic()
        self._held = None if memory is None else memory.setdefault((*map(file_state, files), *how), {})

    def stored(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(ids, features), a part at a time."""
        if held := self.held():
            yield np.array([*held]), np.stack([*held.values()])
        for path in sorted(self._folder.glob(f"{self._key}-*.npz")) if self._limit else ():
            try:
                with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                    # NumPy misses the checksum if a damaged header makes it stop early.
                    if not arrays.zip or arrays.zip.testzip():
                        raise ValueError("a checksum differs")
                    ids, features = arrays["ids"], arrays["features"]
            except (*UNREADABLE, zlib.error):
                with suppress(OSError):
                    path.unlink()
                continue
            with suppress(OSError):
                os.utime(path)
            yield ids, features

    def held(self) -> dict[int, np.ndarray]:
        """What the memory has, by id."""
        return dict(self._held or {})

    def hold(self, ids: np.ndarray, features: np.ndarray) -> None:
        if self._held is not None:
            self._held.update((tile, row) for tile, row in zip(ids.tolist(), features, strict=True))

    def add(self, ids: np.ndarray, features: np.ndarray) -> None:
        self.hold(ids, features)
        self._unsaved.append((ids, features))
        if time.monotonic() - self._saved_at > _SAVE_SECONDS or len(self._unsaved) * len(ids) >= _SAVE_TILES:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved, self._saved_at = self._unsaved, [], time.monotonic()
        if unsaved and self._limit:
            ids, features = (np.concatenate(parts) for parts in zip(*unsaved, strict=True))
            with suppress(OSError, NoRoomError):
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with new_file(self._folder / f"{self._key}-{uuid.uuid4().hex}.npz") as partial:
                    np.savez(partial, ids=ids, features=features)
                _prune(self._folder, self._limit)


def _limit() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_GB
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise FlowSurvError(f"{LIMIT_VARIABLE} must be a number of gigabytes, or 0 for no cache, not '{text}'.")


def _prune(folder: Path, limit: float) -> None:
    """Remove the files that were used longest ago until the rest fit. Other processes may be doing the same."""
    files = []
    for path in folder.rglob("*.npz"):
        with suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > limit:
            path.unlink(missing_ok=True)
