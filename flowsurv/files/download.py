"""Checked downloads, and commit-pinned files from GitHub or `FLOWSURV_MIRROR` that are kept in the cache."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_file
from flowsurv.runtime.paths import cache_folder
from flowsurv.runtime.progress import Progress

_GITHUB = "https://raw.githubusercontent.com"


class DownloadError(FlowSurvError):
    def __init__(self, text: str, remedy: str = "") -> None:
        super().__init__(text, kind="download", remedy=remedy)


class AbsentError(DownloadError):
    """The source answered that it has no such file."""


@dataclass(frozen=True)
class Pinned:
    """`path` is owner/repository/commit/file. The hash is left out only where mirrors may differ."""

    path: str
    sha256: str | None = None

    @property
    def cached(self) -> Path:
        """The folders are shortened to a hash, or a slide's file would pass Windows' 260 characters."""
        folder, _, name = self.path.rpartition("/")
        return _downloads() / hashlib.sha256(folder.encode()).hexdigest()[:12] / name


def source(usual: str) -> str:
    """The mirror, if one is set, or else the usual host."""
    return (os.environ.get("FLOWSURV_MIRROR") or usual).rstrip("/")


def is_remote(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def download(address: str, target: Path, sha256: str | None, received: Callable[[int], None] = lambda _: None) -> Path:
    """Copy a URL or a file to `target`, unless that has the hash already. Only a whole file takes that name.

    `received` hears the size of each piece that arrives.
    """
    import pooch  # It takes a tenth of a second, which a prediction from a bag need not wait for.

    bar = SimpleNamespace(update=received, reset=lambda: None, close=lambda: None)
    http = pooch.HTTPDownloader(progressbar=bar, timeout=(5, 60), chunk_size=1 << 20)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        with nullcontext(target) if target.exists() else new_file(target) as path:
            pooch.retrieve(address, sha256, path.name, path.parent, downloader=http if is_remote(address) else _copy)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == 404 or (isinstance(error, FileNotFoundError) and error.filename == address):
            raise AbsentError(f"{address} does not exist.") from error
        cause = f"HTTP {status}" if status else error.strerror or "no connection, or it was cut off"
        raise DownloadError(f"Could not download {address} ({cause}).") from error
    except ValueError as error:
        raise DownloadError(f"{address} has the wrong SHA-256, so it was discarded.") from error
    return target


def fetch(file: Pinned) -> Path:
    """The cached copy, downloaded first if it is absent or fails its hash."""
    with suppress(OSError):  # So that the folder is there for a file that is saved by hand.
        file.cached.parent.mkdir(parents=True, exist_ok=True)
    by_hand = f"save {_GITHUB}/{file.path} as {file.cached}."
    if file.sha256 and file.cached.exists():
        by_hand += " The file that is there now is damaged or another one."
    try:
        return download(f"{source(_GITHUB)}/{file.path}", file.cached, file.sha256)
    except AbsentError as error:
        raise AbsentError(error.note.text, f"Check FLOWSURV_MIRROR, or {by_hand}") from error
    except DownloadError as error:
        raise DownloadError(error.note.text, f"Try again to resume, or {by_hand} {_carry()}") from error


def fetch_if_there(file: Pinned) -> Path | None:
    try:
        return fetch(file)
    except AbsentError:
        return None
    except DownloadError as error:  # This file may be one that the source lacks, so nobody is sent to fetch it.
        raise DownloadError(error.note.text, f"Try again to resume. {_carry()}") from error


def fetch_existing(files: Sequence[Pinned], expected: int, task: str, progress: Progress) -> list[Path]:
    """Those of `files` that the source has, which must be `expected` in number. A finished set needs no network."""
    if len(at_hand := [file for file in files if file.cached.exists()]) >= expected:
        files = at_hand
    found = []
    with ThreadPoolExecutor(8) as pool:
        for done, path in enumerate(pool.map(fetch_if_there, files), start=1):
            found += [path] if path else []
            progress(task, done, len(files))
    if len(found) < expected:
        raise FlowSurvError(
            f"{task}: the source has {len(found)} of the {expected} files, which would give another cohort. "
            "Check that FLOWSURV_MIRROR is complete, and try again."
        )
    return found


def _downloads() -> Path:
    return cache_folder() / "downloads"


def _carry() -> str:
    return (
        "With no network here, do the same on a machine that has one, with FLOWSURV_CACHE naming a new "
        f"folder, and copy what is in that folder's `downloads` into {_downloads()}."
    )


def _copy(source: str, target: str, _: object) -> None:
    shutil.copyfile(source, target)
