"""What belongs to one browser: its uploads, choices, results and jobs. It outlives a reload, and it expires."""

import gc
import hashlib
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from flowsurv.dashboard.deepzoom import DeepZoom
from flowsurv.jobs import Job
from flowsurv.paths import cache_folder
from flowsurv.slides.archives import forget_unpacked

Value = TypeVar("Value")

IDLE_SECONDS = 2 * 3600
CASE_SLOTS = ("slide", "region", "genes", "mutations", "copies", "reference")
SLOTS = (*CASE_SLOTS, "cohort")
UPLOADED = "Uploaded cohort"
"""The name of its folder, which is a cohort's title."""


class Resource:
    """A picture or a piece of JSON that is made on first request, and served for as long as someone holds this."""

    def __init__(self, make: Callable[[], str | bytes], media_type: str) -> None:
        self.token, self.make, self.media_type = secrets.token_hex(12), cache(make), media_type
        self.url = f"/api/resources/{self.token}"


class Workspace:
    def __init__(self, owner: str) -> None:
        self.name = hashlib.sha256(owner.encode()).hexdigest()[:20]
        """Stands for the owner on disk, without giving away their cookie."""
        self.folder = uploads_folder() / secrets.token_hex(12)
        self.used = time.time()
        self.uploads: dict[str, Path] = {}
        """The folder of each slot's files."""
        self.choices: dict[str, Any] = {}
        """Widget values. One named `slot.name` lasts as long as that slot's files."""
        self.readings: dict[tuple, Job] = {}
        self.jobs: dict[str, Job] = {}
        self.slides: dict[str, DeepZoom] = {}
        self.resources: WeakValueDictionary[str, Resource] = WeakValueDictionary()
        self.model: str | None = None
        self._memory: dict[str, tuple[Hashable, Any]] = {}

    def files(self, slot: str) -> list[Path]:
        folder = self.uploads.get(slot)
        return sorted(path for path in folder.rglob("*") if path.is_file()) if folder else []

    def batch_folder(self, slot: str, batch: int) -> Path:
        """Where files that were chosen together arrive."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder / f"{slot}-{batch}" / (UPLOADED if slot == "cohort" else slot)

    def accept(self, slot: str, folder: Path) -> None:
        """A complete batch takes the place of what the slot held."""
        if self.uploads.get(slot) != folder:
            if slot != "region" and (slot != "cohort" or self.choices.get("cohort") == UPLOADED):
                self.leave_patient()
            self.empty(slot)
            self.uploads[slot] = folder

    def empty(self, slot: str) -> None:
        """Delete a slot's files, with everything that was chosen for them or computed from them."""
        self.choices = {name: value for name, value in self.choices.items() if not name.startswith(f"{slot}.")}
        if slot == "slide":
            self.empty("region")
            while self.readings:
                self.readings.popitem()[1].cancel()
            while self.slides:
                self.slides.popitem()[1].close()
            # An unpacked zip is deleted when nothing refers to it, and a refusal's traceback may.
            forget_unpacked()
            gc.collect()
        self._memory = {name: kept for name, kept in self._memory.items() if ("cohort" in name) != (slot == "cohort")}
        if slot != "cohort":
            self.resources.clear()
        if folder := self.uploads.pop(slot, None):
            shutil.rmtree(folder.parent, ignore_errors=True)

    def forget_unfinished(self) -> None:
        """So that a reading that was cancelled or failed starts again."""
        self.readings = {key: job for key, job in self.readings.items() if job.running or job.result is not None}

    def leave_patient(self) -> None:
        """A cohort's patient comes whole, so none of their inputs may stay for the next case."""
        if self.choices.get("patient"):
            self.clear_case()

    def clear_case(self) -> None:
        for slot in CASE_SLOTS:
            self.empty(slot)
        self.choices = {k: v for k, v in self.choices.items() if k != "patient" and not k.startswith("fact.")}

    def close(self) -> None:
        for job in self.jobs.values():
            job.cancel()
            job.wait(5)
        self.clear_case()
        shutil.rmtree(self.folder, ignore_errors=True)

    def remembered(self, name: str, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The last result under this name, for as long as the key stays the same."""
        kept = self._memory.get(name)
        if kept is None or kept[0] != key:
            kept = self._memory[name] = (key, compute())
        return kept[1]

    def publish(self, make: Callable[[], str | bytes], media_type: str) -> Resource:
        resource = Resource(make, media_type)
        self.resources[resource.token] = resource
        return resource

    def deep_zoom(self, path: Path, mpp: float | None) -> DeepZoom:
        slide = next((s for s in self.slides.values() if s.path == path and mpp in (None, s.mpp)), None)
        if slide is None:
            slide = DeepZoom(path, mpp)
            self.slides[slide.token] = slide
        return slide


def uploads_folder() -> Path:
    """Not the temporary folder, which many systems keep in memory."""
    return cache_folder() / "uploads"


class Workspaces:
    """All of them, by their owners' cookies."""

    def __init__(self) -> None:
        self._all: dict[str, Workspace] = {}
        self._lock = threading.Lock()

    def of(self, owner: str) -> Workspace:
        with self._lock:
            workspace = self._all[owner] = self._all.get(owner) or Workspace(owner)
            workspace.used = time.time()
            return workspace

    def expire(self, idle_seconds: float = IDLE_SECONDS) -> None:
        """Close idle workspaces, and delete what a server that was killed left behind."""
        now = time.time()
        with self._lock:
            for workspace in self._all.values():
                if any(job.running for job in [*workspace.jobs.values(), *workspace.readings.values()]):
                    workspace.used = now
            idle = [self._all.pop(owner) for owner, w in list(self._all.items()) if now - w.used > idle_seconds]
            live = [workspace.folder for workspace in self._all.values()]
        for workspace in idle:
            workspace.close()
        for folder in uploads_folder().glob("*"):
            with suppress(FileNotFoundError):
                if folder in live:
                    (folder / "in-use").touch()  # Tells other servers that share the cache to leave it.
                elif now - max(path.stat().st_mtime for path in [folder, *folder.iterdir()]) > idle_seconds:
                    shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        while self._all:
            self._all.popitem()[1].close()


WORKSPACES = Workspaces()
