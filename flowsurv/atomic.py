"""Outputs are built under a hidden name and renamed into place, so a partial one is never taken for whole."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from flowsurv.errors import FlowSurvError


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        yield Path(folder)


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """Yield a path to write; it becomes `target` if the block succeeds."""
    with _staging(target) as staging:
        yield staging / target.name
        (staging / target.name).replace(target)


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
