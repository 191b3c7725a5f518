"""What belongs to one browser: its case, uploads, choices and jobs. It outlives a reload, and it expires."""

import hashlib
import secrets
import shutil
import time
from pathlib import Path
from weakref import WeakValueDictionary

from flowsurv.dashboard.open_case import CASE_SLOTS, OpenCase
from flowsurv.dashboard.resources import Make, Resource
from flowsurv.dashboard.slots import Slots
from flowsurv.runtime.jobs import Job
from flowsurv.runtime.paths import cache_folder

SLOTS = ("cohort", "model", "weights")
"""Those that are no part of the case."""


class Workspace(Slots):
    def __init__(self, owner: str) -> None:
        super().__init__(self.discard)
        self.name = hashlib.sha256(owner.encode()).hexdigest()[:20]
        """Stands for the owner on disk, without giving away their cookie."""
        self.folder = uploads_folder() / secrets.token_hex(12)
        self.used = time.time()
        self.sizes: dict[Path, int] = {}
        """The bytes in each batch's folder, finished or not."""
        self.jobs: dict[str, Job] = {}
        self.resources: WeakValueDictionary[str, Resource] = WeakValueDictionary()
        self.model: str | None = None
        self.case = OpenCase(self.discard)

    @property
    def busy(self) -> bool:
        reading = self.case.reading
        return any(job.running for job in [*self.jobs.values(), *([reading[1]] if reading else [])])

    @property
    def is_empty(self) -> bool:
        return not (self.sizes or self.choices or self.case.has_inputs or self.busy)

    def holder(self, slot: str) -> Slots:
        """The case or this workspace, whichever the slot is part of."""
        return self.case if CASE_SLOTS.fullmatch(slot) else self

    def batch_folder(self, slot: str, batch: int) -> Path:
        """Where files that were chosen together arrive."""
        return self.folder / f"{slot}-{batch}" / slot

    def make_folder(self, folder: Path) -> None:
        """Inside this workspace's own, which the machine's other users cannot read."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)

    def discard(self, batch: Path) -> None:
        shutil.rmtree(batch.parent, ignore_errors=True)
        self.sizes.pop(batch, None)

    def publish(self, make: Make, media_type: str, name: str | None = None) -> Resource:
        resource = Resource(make, media_type, name)
        self.resources[resource.token] = resource
        return resource

    def clear_case(self) -> OpenCase:
        """Delete the case, and open an empty one."""
        old, self.case = self.case, OpenCase(self.discard)
        old.close()
        return self.case

    def close(self) -> None:
        for job in self.jobs.values():
            job.cancel()
            job.wait(5)
        self.clear_case()
        shutil.rmtree(self.folder, ignore_errors=True)


def uploads_folder() -> Path:
    """Not the temporary folder, which many systems keep in memory."""
    return cache_folder() / "uploads"
