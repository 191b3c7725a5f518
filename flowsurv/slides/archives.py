"""Zip archives of one slide, unpacked into a temporary folder for as long as they are in use."""

import shutil
import tempfile
import threading
import weakref
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from flowsurv.errors import FlowSurvError

MAX_BYTES = 50 * 10**9
MAX_EXPANSION = 100
MAX_ENTRIES = 200_000
_ALWAYS_ALLOWED = 10**8
_lock = threading.Lock()


class Unpacked:
    """`path` holds the content of a file, folder or zip. A zip's folder is removed when this object is dropped."""

    def __init__(self, path: Path, temporary: bool = False) -> None:
        self.path = path
        if temporary:
            weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)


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
    folder = Path(tempfile.mkdtemp(prefix="flowsurv-"))
    unpacked = Unpacked(folder, temporary=True)
    try:
        with zipfile.ZipFile(path) as archive:
            _check(path.name, archive.infolist(), size, shutil.disk_usage(folder).free)
            archive.extractall(folder, [name for name in archive.namelist() if not name.startswith("__MACOSX/")])
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise FlowSurvError(
            f"{path.name} cannot be unpacked: it is damaged, cut off or encrypted. Copy it again, or unpack it."
        ) from error
    while len(entries := list(unpacked.path.glob("[!.]*"))) == 1 and entries[0].is_dir():
        unpacked.path = entries[0]
    return unpacked


def _check(name: str, entries: list[zipfile.ZipInfo], size: int, free: int) -> None:
    total = sum(entry.file_size for entry in entries)
    if total > min(MAX_BYTES, max(_ALWAYS_ALLOWED, MAX_EXPANSION * size)) or len(entries) > MAX_ENTRIES:
        raise FlowSurvError(
            f"{name} would unpack to {total / 1e9:.1f} GB in {len(entries):,} files, past the limit of "
            f"{MAX_BYTES / 1e9:g} GB, {MAX_EXPANSION} times its own size or {MAX_ENTRIES:,} files. Unpack it yourself."
        )
    if total > free:
        raise FlowSurvError(
            f"{name} needs {total / 1e9:.1f} GB in {tempfile.gettempdir()}, which has {free / 1e9:.1f} GB free. "
            "Point TMPDIR at a larger disk."
        )
    for entry in entries:
        place = PureWindowsPath(entry.filename)  # Takes both kinds of slash, and drive letters.
        if place.anchor or ".." in place.parts:
            raise FlowSurvError(f"{name} has an entry that points outside its own folder. Zip the slide again.")
