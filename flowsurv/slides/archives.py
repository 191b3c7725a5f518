"""Zip archives of one slide, unpacked into a temporary folder for as long as they are in use."""

import shutil
import tempfile
import threading
import zipfile
import zlib
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import writing
from flowsurv.files.scratch import Scratch
from flowsurv.files.size_limits import check_zip

MAX_BYTES = 50 * 10**9
_lock = threading.Lock()


class Unpacked:
    """`path` holds the content of a file, folder or zip. A zip's folder is removed when this object is dropped."""

    def __init__(self, path: Path, scratch: Scratch | None = None) -> None:
        self.path, self._scratch = path, scratch


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def unpack(path: Path) -> Unpacked:
    """The two latest archives stay unpacked, since a slide is opened again for each picture of it."""
    if not is_zip(path):
        return Unpacked(path)
    status = path.stat()
    with _lock:
        return _extract(path.resolve(), status.st_size, status.st_mtime_ns)


def forget_unpacked() -> None:
    """Let go of the archives that were kept for reuse."""
    _extract.cache_clear()


@lru_cache(maxsize=2)
def _extract(path: Path, size: int, modified: int) -> Unpacked:
    temporary = Path(tempfile.gettempdir())
    try:
        with writing(temporary), zipfile.ZipFile(path) as archive, ExitStack() as on_failure:
            _check(path, archive, shutil.disk_usage(temporary).free)
            folder = on_failure.enter_context(scratch := Scratch())
            archive.extractall(folder, [name for name in archive.namelist() if not name.startswith("__MACOSX/")])
            on_failure.pop_all()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError) as error:
        raise FlowSurvError(
            f"{path.name} cannot be unpacked: it is damaged, cut off or encrypted. Copy it again, or unpack it."
        ) from error
    unpacked = Unpacked(folder, scratch)
    while len(entries := list(unpacked.path.glob("[!.]*"))) == 1 and entries[0].is_dir():
        unpacked.path = entries[0]
    return unpacked


def _check(path: Path, archive: zipfile.ZipFile, free: int) -> None:
    name, total = path.name, check_zip(path, archive, MAX_BYTES)
    if total > free:
        raise FlowSurvError(
            f"{name} needs {total // 10**6 + 1:,} MB in {tempfile.gettempdir()}, which has {free // 10**6:,} MB free. "
            "Point TMPDIR at a larger disk."
        )
    for entry in archive.infolist():
        place = PureWindowsPath(entry.filename)  # Takes both kinds of slash, and drive letters.
        if place.anchor or ".." in place.parts:
            raise FlowSurvError(f"{name} has an entry that points outside its own folder. Zip the slide again.")
