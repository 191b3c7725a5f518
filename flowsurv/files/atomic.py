"""Outputs are built under a hidden name and renamed into place, so a partial one is never taken for whole."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from flowsurv.errors import FlowSurvError
from flowsurv.files.scratch import PREFIX, Scratch
from flowsurv.runtime.paths import CLUTTER

_NO_ROOM = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "your disk quota is used up",
    errno.EFBIG: "a file would be larger than the system allows",
}


class NoRoomError(FlowSurvError):
    """Nothing more can be written there."""


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Turn a full disk into a refusal."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        shown = str(folder).partition(os.sep + PREFIX)[0]
        raise NoRoomError(f"Cannot write in {shown}: {_NO_ROOM[error.errno]}. Make room, and try again.") from error


def _label(target: Path) -> str:
    return hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]


def remove_leftovers(target: Path) -> None:
    """Remove what writers of `target` on any machine left when they were killed. Call it once the target is whole."""
    for folder in target.parent.glob(f"{PREFIX}{_label(target)}-*"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    with writing(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
        with Scratch(target.parent, _label(target), private=False) as folder:
            yield folder


def _flush(path: Path) -> None:
    """Or a power cut could leave the new name on an empty file."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def new_file(target: Path, name: str | None = None) -> Iterator[Path]:
    """Yield a path to write, named `name` or like the target; it becomes `target` if the block succeeds."""
    with _staging(target) as staging:
        partial = staging / (name or target.name)
        yield partial
        _flush(partial)
        partial.replace(target)


def _entries(folder: Path) -> list[str]:
    """Without unfinished work, and what Finder, Explorer or a new disk leave in a folder that its user calls empty."""
    names = (entry.name for entry in folder.iterdir())
    return [name for name in names if name not in (*CLUTTER, "lost+found") and not name.startswith(PREFIX)]


def check_free(target: Path, replaceable: Collection[str] = ()) -> None:
    """Refuse a target that holds anything but the entries that the caller may replace."""
    if target.exists() and (not target.is_dir() or set(_entries(target)) - set(replaceable)):
        raise FlowSurvError(f"{target} exists and holds other files. Choose a new or empty folder.", kind="not-empty")


@contextmanager
def new_folder(target: Path, replaceable: Collection[str] = (), last: str = "") -> Iterator[Path]:
    """Yield an empty folder to fill. If the block succeeds, `target` then holds its entries.

    An empty folder that exists is kept and filled, and so is one that cannot be renamed. The entry `last`, by which
    readers know such a folder, arrives last. If something else has taken the target by then, both results are kept.
    """
    check_free(target, replaceable)
    target, token = target.resolve(), secrets.token_hex(3)
    is_kept = target.exists() and (not _entries(target) or os.path.ismount(target) or Path.cwd().is_relative_to(target))
    home = target if is_kept else target.parent
    # In plain sight, as a kill in the middle of the exchange leaves the old entries under this name.
    old, spare = (home / f"{target.name}-{word}-{token}" for word in ("old", "new"))
    with _staging(home / target.name) as staging:
        (new := staging / "new").mkdir()
        yield new
        for path in filter(Path.is_file, new.rglob("*")):
            _flush(path)
        try:
            if is_kept:
                _fill(target, new, old, replaceable, last)
            else:
                _exchange(target, new, old, replaceable)
        except (FlowSurvError, OSError) as error:
            new.rename(spare)
            raise FlowSurvError(f"{target} is in use or was filled meanwhile, so the result is in {spare}.") from error
        if old.exists():
            old.rename(staging / "old")


def _exchange(target: Path, new: Path, old: Path, replaceable: Collection[str]) -> None:
    try:
        with suppress(FileNotFoundError):
            check_free(target, replaceable)
            for name in CLUTTER:
                (target / name).unlink(missing_ok=True)
            target.rename(old) if replaceable else target.rmdir()
        new.rename(target)  # Like rmdir, this fails on a folder that another run has just filled.
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def _fill(target: Path, new: Path, old: Path, replaceable: Collection[str], last: str) -> None:
    """The lock keeps two runs from mixing their entries. It may go once the folder is no longer empty."""
    lock = target / f"{PREFIX}lock"
    try:
        with FileLock(lock):
            check_free(target, replaceable)
            for name in _entries(target):
                old.mkdir(exist_ok=True)
                (target / name).rename(old / name)
            for name in sorted(_entries(new), key=last.__eq__):
                (new / name).rename(target / name)
    finally:
        with suppress(OSError):
            lock.unlink()
