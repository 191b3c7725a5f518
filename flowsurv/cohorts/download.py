"""Commit-pinned files from GitHub, or from `FLOWSURV_MIRROR`, kept in the cache."""

import hashlib
import logging
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pooch
import requests

from flowsurv.atomic import new_file
from flowsurv.errors import FlowSurvError
from flowsurv.paths import cache_folder
from flowsurv.progress import Progress

_GITHUB = "https://raw.githubusercontent.com"


class AbsentError(FlowSurvError):
    """The source answered that it has no such file."""


@dataclass(frozen=True)
class Pinned:
    """`path` is owner/repository/commit/file. The hash is left out only where mirrors may differ."""

    path: str
    sha256: str | None = None

    @property
    def cached(self) -> Path:
        return cache_folder() / "downloads" / self.path


def fetch(file: Pinned) -> Path:
    """The cached copy, downloaded first if it is absent or fails its hash. Only whole files enter the cache."""
    source = os.environ.get("FLOWSURV_MIRROR") or _GITHUB
    address = f"{source.rstrip('/')}/{file.path}"
    remote = source.startswith(("http://", "https://"))
    downloader = pooch.HTTPDownloader(timeout=60, chunk_size=1 << 16) if remote else _copy
    pooch.get_logger().setLevel(logging.WARNING)
    file.cached.parent.mkdir(parents=True, exist_ok=True)
    remedy = f"Run the command again to resume, or put that file at {file.cached}."
    try:
        return Path(pooch.retrieve(address, file.sha256, file.cached.name, file.cached.parent, downloader=downloader))
    except OSError as error:
        status = getattr(error.response, "status_code", None) if isinstance(error, requests.HTTPError) else None
        if isinstance(error, FileNotFoundError) or status == 404:
            raise AbsentError(
                f"{address} does not exist. Check FLOWSURV_MIRROR, or put the file at {file.cached}."
            ) from error
        cause = f"HTTP {status}" if status else error.strerror or "no connection, or it was cut off"
        raise FlowSurvError(f"Could not download {address} ({cause}). {remedy}") from error
    except ValueError as error:
        raise FlowSurvError(f"{address} does not have the expected SHA-256, so it was discarded. {remedy}") from error


def fetch_existing(files: Sequence[Pinned], expected: int, task: str, progress: Progress) -> list[Path]:
    """Those of `files` that the source has, which must be `expected` in number. A finished set needs no network."""
    key = hashlib.sha256("\n".join(file.path for file in files).encode()).hexdigest()
    index = cache_folder() / "downloads" / f"{key}.txt"
    if index.exists():
        existing = set(index.read_text(encoding="utf-8").splitlines())
        files = [file for file in files if file.path in existing]

    def attempt(file: Pinned) -> Pinned | None:
        try:
            fetch(file)
        except AbsentError:
            return None
        return file

    found = []
    with ThreadPoolExecutor(8) as pool:
        for done, file in enumerate(pool.map(attempt, files), start=1):
            found += [file] if file else []
            progress(task, done, len(files))
    if len(found) < expected:
        raise FlowSurvError(
            f"{task}: the source has {len(found)} of the {expected} files, which would give another cohort. "
            "Check that FLOWSURV_MIRROR is complete, and run the command again."
        )
    with new_file(index) as partial:
        partial.write_text("\n".join(file.path for file in found), encoding="utf-8")
    return [file.cached for file in found]


def _copy(source: str, target: str, _: object) -> None:
    shutil.copyfile(source, target)
