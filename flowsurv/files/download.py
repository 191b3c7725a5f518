"""Commit-pinned files from GitHub, or from `FLOWSURV_MIRROR`, kept in the cache."""

import hashlib
import logging
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pooch
import requests

from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_file
from flowsurv.runtime.paths import cache_folder
from flowsurv.runtime.progress import Progress

_GITHUB = "https://raw.githubusercontent.com"


class DownloadError(FlowSurvError):
    """`fault` is the first sentence of the message: what went wrong, without the remedy."""

    def __init__(self, fault: str, remedy: str = "") -> None:
        super().__init__(fault, kind="download", remedy=remedy)
        self.fault = fault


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


def fetch(file: Pinned) -> Path:
    """The cached copy, downloaded first if it is absent or fails its hash. Only whole files enter the cache."""
    source = os.environ.get("FLOWSURV_MIRROR") or _GITHUB
    address = f"{source.rstrip('/')}/{file.path}"
    remote = source.startswith(("http://", "https://"))
    downloader = pooch.HTTPDownloader(timeout=(5, 60), chunk_size=1 << 16) if remote else _copy
    pooch.get_logger().setLevel(logging.WARNING)
    file.cached.parent.mkdir(parents=True, exist_ok=True)
    by_hand = f"save {_GITHUB}/{file.path} as {file.cached}."
    if file.sha256 and file.cached.exists():
        by_hand += " The file that is there now is damaged or another one."
    remedy = f"Run the command again to resume, or {by_hand}"
    try:
        with nullcontext(file.cached) if file.cached.exists() else new_file(file.cached) as path:
            pooch.retrieve(address, file.sha256, path.name, path.parent, downloader=downloader)
        return file.cached
    except OSError as error:
        status = getattr(error.response, "status_code", None) if isinstance(error, requests.HTTPError) else None
        if isinstance(error, FileNotFoundError) or status == 404:
            raise AbsentError(f"{address} does not exist.", f"Check FLOWSURV_MIRROR, or {by_hand}") from error
        cause = f"HTTP {status}" if status else error.strerror or "no connection, or it was cut off"
        raise DownloadError(f"Could not download {address} ({cause}).", f"{remedy} {_carry()}") from error
    except ValueError as error:
        raise DownloadError(f"{address} does not have the expected SHA-256, so it was discarded.", remedy) from error


def fetch_existing(files: Sequence[Pinned], expected: int, task: str, progress: Progress) -> list[Path]:
    """Those of `files` that the source has, which must be `expected` in number. A finished set needs no network."""
    if len(at_hand := [file for file in files if file.cached.exists()]) >= expected:
        files = at_hand

    def attempt(file: Pinned) -> Pinned | None:
        try:
            fetch(file)
        except AbsentError:
            return None
        except DownloadError as error:  # This file may be one that the source lacks, so nobody is sent to fetch it.
            raise DownloadError(error.fault, f"Run the command again to resume. {_carry()}") from error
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
    return [file.cached for file in found]


def _downloads() -> Path:
    return cache_folder() / "downloads"


def _carry() -> str:
    return (
        "With no network here, run the same command on a machine that has one, with FLOWSURV_CACHE naming a new "
        f"folder, and copy what is in that folder's `downloads` into {_downloads()}."
    )


def _copy(source: str, target: str, _: object) -> None:
    shutil.copyfile(source, target)
