"""Outputs are built under a hidden name and renamed into place, so a partial one is never taken for whole."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from flowsurv.errors import FlowSurvError


def _prefix(target: Path) -> str:
    return f".partial-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"


def remove_leftovers(target: Path) -> None:
    """Remove what writers of `target` left behind when they were killed. Call it once the target is whole."""
    for folder in target.parent.glob(f"{_prefix(target)}*"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_prefix(target), dir=target.parent) as folder:
        yield Path(folder)


@contextmanager
def new_file(target: Path, name: str | None = None) -> Iterator[Path]:
    """Yield a path to write, named `name` or like the target; it becomes `target` if the block succeeds."""
    with _staging(target) as staging:
        partial = staging / (name or target.name)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
        partial.replace(target)


def check_free(target: Path, replaceable: Collection[str] = ()) -> None:
    """Refuse a target that holds anything but the entries that the caller may replace."""
    if target.exists() and (not target.is_dir() or any(entry.name not in replaceable for entry in target.iterdir())):
        raise FlowSurvError(f"{target} exists and holds other files. Choose a new or empty folder.")


@contextmanager
def new_folder(target: Path, replaceable: Collection[str] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill; it becomes `target` if the block succeeds."""
    check_free(target, replaceable)
    target = target.resolve()
    with _staging(target) as staging:
        new, old = staging / "new", staging / "old"
        new.mkdir()
        yield new
        check_free(target, replaceable)
        try:
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
