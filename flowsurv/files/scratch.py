"""Working folders that go when their work ends, or, if it was killed, when the next one is made beside them."""

import fnmatch
import hashlib
import os
import platform
import secrets
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

PREFIX = ".partial-"
_HOST = hashlib.sha256(platform.node().encode()).hexdigest()[:8]
_MINUTE, _WEEK = 60, 7 * 24 * 3600
_CROWDED = 500
_next_look: dict[Path, float] = {}


class Scratch:
    """`path` is an empty folder in `parent`, by default the temporary folder. It lasts until closed or dropped.

    On Windows, whatever is made in a `private` folder stays its owner's alone, even after it is moved out.
    """

    def __init__(self, parent: Path | None = None, label: str = "flowsurv", private: bool = True) -> None:
        parent = parent or Path(tempfile.gettempdir())
        remove_abandoned(parent)
        folder = parent.absolute() / f"{PREFIX}{label}-{_HOST}-{secrets.token_hex(4)}"
        folder.mkdir(0o700 if private else 0o777)
        self.path, lock = folder / "work", FileLock(folder / "lock", thread_local=False)
        self.close = weakref.finalize(self, _remove, self.path, lock)
        lock.acquire()
        self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def remove_abandoned(parent: Path) -> None:
    """A folder is abandoned if nobody holds its lock, which its owner takes before making `work`.

    Some shared file systems keep each machine's locks to itself, so another machine's folder is given a week.
    """
    if time.monotonic() < _next_look.get(parent, 0):
        return
    names = []
    with suppress(OSError):
        names = os.listdir(parent)  # noqa: PTH208 - paths take ten times as long to make
    if len(names) > _CROWDED:  # Or filling a folder would take time as the square of its files.
        _next_look[parent] = time.monotonic() + _MINUTE
    for folder in map(parent.joinpath, fnmatch.filter(names, f"{PREFIX}*-{'[0-9a-f]' * 8}-*")):
        with suppress(OSError):  # Such as the Timeout of a lock that is held.
            here, age = f"-{_HOST}-" in folder.name, time.time() - folder.stat().st_mtime
            unused = age > _WEEK or (here and (age > _MINUTE or (folder / "work").exists()))
            if unused and not folder.is_symlink():
                lock = FileLock(folder / "lock")
                lock.acquire(blocking=False)
                _remove(folder / "work", lock)


def _remove(work: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(work, ignore_errors=True)
    lock.release()
    shutil.rmtree(work.parent, ignore_errors=True)
