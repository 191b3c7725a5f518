"""What belongs to one browser: its uploads, choices, results and jobs. It outlives a reload, and it expires."""

import gc
import hashlib
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet, WeakValueDictionary

from flowsurv.dashboard.deepzoom import DeepZoom
from flowsurv.dashboard.resources import Make, Resource
from flowsurv.errors import FlowSurvError
from flowsurv.runtime.jobs import Job, turn
from flowsurv.runtime.paths import cache_folder
from flowsurv.slides.archives import forget_unpacked

if TYPE_CHECKING:
    from flowsurv.slides.bags import Bag

Value = TypeVar("Value")

IDLE_SECONDS = 2 * 3600
AWAY_SECONDS = 10 * 60
"""A browser that has been quiet for this long gives way when the server is full."""
MAX_WORKSPACES = 100
MAX_OPEN_SLIDES = 4
MAX_HELD_BYTES = 8_000_000_000
_OPEN_SLIDE_BYTES = 100_000_000
CASE_SLOTS = ("slide", "region", "genes", "mutations", "copies", "reference")
SLOTS = (*CASE_SLOTS, "cohort", "model")
UPLOADED = "Uploaded cohort"
"""The name of its folder, which is a cohort's title."""


class Workspace:
    def __init__(self, owner: str) -> None:
        self.name = hashlib.sha256(owner.encode()).hexdigest()[:20]
        """Stands for the owner on disk, without giving away their cookie."""
        self.folder = uploads_folder() / secrets.token_hex(12)
        self.used = time.time()
        self.uploads: dict[str, Path] = {}
        """The folder of each slot's files."""
        self.sizes: dict[Path, int] = {}
        """The bytes in each batch's folder, finished or not."""
        self.choices: dict[str, Any] = {}
        """Widget values. One named `slot.name` lasts as long as that slot's files."""
        self.readings: dict[tuple, Job] = {}
        self.jobs: dict[str, Job] = {}
        self.slides: dict[str, DeepZoom] = {}
        self.resources: WeakValueDictionary[str, Resource] = WeakValueDictionary()
        self.model: str | None = None
        self._case_memory: dict[str, tuple[Hashable, Any]] = {}
        self._cohort_memory: dict[str, tuple[Hashable, Any]] = {}

    @property
    def busy(self) -> bool:
        return any(job.running for job in [*self.jobs.values(), *self.readings.values()])

    def files(self, slot: str) -> list[Path]:
        folder = self.uploads.get(slot)
        return sorted(path for path in folder.rglob("*") if path.is_file()) if folder else []

    def batch_folder(self, slot: str, batch: int) -> Path:
        """Where files that were chosen together arrive."""
        return self.folder / f"{slot}-{batch}" / (UPLOADED if slot == "cohort" else slot)

    def make_folder(self, folder: Path) -> None:
        """Inside this workspace's own, which the machine's other users cannot read."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)

    def discard(self, batch: Path) -> None:
        shutil.rmtree(batch.parent, ignore_errors=True)
        self.sizes.pop(batch, None)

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
            jobs = list(self.readings.values())
            self.forget_slides()
            for job in jobs:  # Windows cannot delete a slide that is still open.
                job.wait(5)
        (self._cohort_memory if slot == "cohort" else self._case_memory).clear()
        if slot != "cohort":
            self.resources.clear()
        if folder := self.uploads.pop(slot, None):
            self.discard(folder)

    def forget_slides(self) -> None:
        """Free their memory. The files stay, and are read again if the page is opened."""
        held = bool(self.readings or self.slides)
        while self.readings:
            self.readings.popitem()[1].cancel()
        while self.slides:
            self.slides.popitem()[1].close()
        self._case_memory.clear()
        # An unpacked zip is deleted when nothing refers to it, and a refusal's traceback may.
        forget_unpacked()
        if held:
            gc.collect()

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

    def remembered(self, name: str, key: Hashable, compute: Callable[[], Value], of_cohort: bool = False) -> Value:
        """The last result under this name, for as long as the key and the case's files, or the cohort's, stay."""
        memory = self._cohort_memory if of_cohort else self._case_memory
        kept = memory.get(name)
        if kept is None or kept[0] != key:
            with turn(name):
                kept = memory[name] = (key, compute())
        return kept[1]

    def publish(self, make: Make, media_type: str, name: str | None = None) -> Resource:
        resource = Resource(make, media_type, name)
        self.resources[resource.token] = resource
        return resource

    def deep_zoom(self, path: Path, mpp: float | None) -> DeepZoom:
        same = (s for s in list(self.slides.values()) if s.path == path and mpp in (None, s.mpp))
        slide = next(same, None) or DeepZoom(path, mpp)
        self.slides.pop(slide.token, None)
        self.slides[slide.token] = slide
        for token in list(self.slides)[:-MAX_OPEN_SLIDES]:
            self.slides.pop(token).close()
        return slide


def uploads_folder() -> Path:
    """Not the temporary folder, which many systems keep in memory."""
    return cache_folder() / "uploads"


class Workspaces:
    """All of them, by their owners' cookies."""

    def __init__(self) -> None:
        self._all: dict[str, Workspace] = {}
        self._lock = threading.Lock()
        self._bags: WeakSet[Bag] = WeakSet()
        """Those that are still in memory, whether a workspace holds them or an open tab."""

    def of(self, owner: str) -> Workspace:
        """On a full server, a new browser takes the place of one that is away, or has given nothing."""
        leaving = None
        with self._lock:
            if owner not in self._all and len(self._all) >= MAX_WORKSPACES:
                empty = [o for o, w in self._all.items() if not (w.uploads or w.sizes or w.choices or w.busy)]
                if not (spare := sorted(empty, key=lambda o: self._all[o].used) or list(self._away())):
                    raise FlowSurvError(f"This server has its limit of {MAX_WORKSPACES} users. Try again later.")
                leaving = self._all.pop(spare[0])
            workspace = self._all[owner] = self._all.get(owner) or Workspace(owner)
            workspace.used = time.time()
        if leaving:
            leaving.close()
        return workspace

    def _away(self) -> dict[str, Workspace]:
        """Longest first."""
        spaces = sorted(self._all.items(), key=lambda pair: pair[1].used)
        return {owner: w for owner, w in spaces if time.time() - w.used > AWAY_SECONDS and not w.busy}

    def uploaded_bytes(self) -> int:
        return sum(sum(list(workspace.sizes.values())) for workspace in list(self._all.values()))

    def _held_bytes(self) -> int:
        slides = sum(len(workspace.slides) for workspace in list(self._all.values()))
        return slides * _OPEN_SLIDE_BYTES + sum(bag.features.nbytes for bag in self._bags)

    def hold(self, bags: list["Bag"]) -> None:
        with self._lock:
            self._bags.update(bags)

    def make_room(self) -> None:
        """Call before reading a slide. Those of browsers that are away leave memory first."""
        with self._lock:
            if self._held_bytes() >= MAX_HELD_BYTES:
                gc.collect()
            away = [workspace for workspace in self._away().values() if workspace.readings or workspace.slides]
            while self._held_bytes() >= MAX_HELD_BYTES:
                if not away:
                    raise FlowSurvError(
                        f"The cases that are open on this server fill its limit of {MAX_HELD_BYTES / 1e9:g} GB. "
                        "Try again when one has been cleared."
                    )
                away.pop(0).forget_slides()

    def expire(self, idle_seconds: float = IDLE_SECONDS) -> None:
        """Close idle workspaces, and delete what a server that was killed left behind."""
        now = time.time()
        with self._lock:
            for workspace in self._all.values():
                if workspace.busy:
                    workspace.used = now
            idle = [self._all.pop(owner) for owner, w in list(self._all.items()) if now - w.used > idle_seconds]
            live = [workspace.folder for workspace in self._all.values()]
        for workspace in idle:
            workspace.close()
        for folder in uploads_folder().glob("*"):
            with suppress(OSError):
                if folder in live:
                    (folder / "in-use").touch()  # Tells other servers that share the cache to leave it.
                elif now - max(path.stat().st_mtime for path in [folder, *folder.iterdir()]) > idle_seconds:
                    shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        while self._all:
            self._all.popitem()[1].close()


WORKSPACES = Workspaces()
