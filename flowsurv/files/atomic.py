"""Outputs are built under a hidden name and renamed into place, so a partial one is never taken for whole."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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
        with Scratch(target.parent, _label(target)) as folder:
            yield folder


def _flush(path: Path) -> None:
    """Or a power cut could leave the new name on an empty file."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def new_file(target: Path, name: str | None = None) -> Iterator[Path]:
    """Yield a path to write, named `name` or like the target; it becomes `target` if the block succeeds."""
    if any(part.startswith(PREFIX) for part in target.parts):  # Its whole folder is renamed into place, or dropped.
        with writing(target.parent):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield target
        return
    with _staging(target) as staging:
        partial = staging / (name or target.name)
        yield partial
        _flush(partial)
        partial.replace(target)


def _entries(folder: Path) -> list[str]:
    """Without those that Finder and Explorer leave in any folder that they have shown."""
    return [entry.name for entry in folder.iterdir() if entry.name not in CLUTTER]


def check_free(target: Path, replaceable: Collection[str] = ()) -> None:
    """Refuse a target that holds anything but the entries that the caller may replace."""
    if target.exists() and (not target.is_dir() or set(_entries(target)) - set(replaceable)):
        raise FlowSurvError(f"{target} exists and holds other files. Choose a new or empty folder.")


@contextmanager
def new_folder(target: Path, replaceable: Collection[str] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill; it becomes `target` if the block succeeds.

    If something else has taken the target by then, both are kept.
    """
    check_free(target, replaceable)
    target, token = target.resolve(), secrets.token_hex(3)
    # In plain sight, as a kill between the two renames leaves the old folder under this name.
    old, spare = (target.with_name(f"{target.name}-{word}-{token}") for word in ("old", "new"))
    with _staging(target) as staging:
        (new := staging / "new").mkdir()
        yield new
        for path in filter(Path.is_file, new.rglob("*")):
            _flush(path)
        try:
            with suppress(FileNotFoundError):
                check_free(target, replaceable)
                for name in CLUTTER:
                    (target / name).unlink(missing_ok=True)
                target.rename(old) if replaceable else target.rmdir()
            new.rename(target)  # Like rmdir, this fails on a folder that another run has just filled.
        except (FlowSurvError, OSError) as error:
            new.rename(spare)
            raise FlowSurvError(f"{target} is in use or was filled meanwhile, so the result is in {spare}.") from error
        finally:
            if old.exists() and not spare.exists():
                old.rename(staging / "old" if target.exists() else target)
