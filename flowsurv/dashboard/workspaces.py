"""Every browser's workspace, within the server's limits on users and on memory."""

import gc
import shutil
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakSet

from flowsurv.dashboard.workspace import Workspace, uploads_folder
from flowsurv.errors import FlowSurvError

if TYPE_CHECKING:
    from flowsurv.slides.bags import Bag

IDLE_SECONDS = 2 * 3600
AWAY_SECONDS = 10 * 60
"""A browser that has been quiet for this long gives way when the server is full."""
MAX_WORKSPACES = 100
MAX_HELD_BYTES = 8_000_000_000
_OPEN_SLIDE_BYTES = 100_000_000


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
                empty = [o for o, w in self._all.items() if w.is_empty]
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
        cases = [workspace.case for workspace in list(self._all.values())]
        of_cases = sum(len(case.slides) * _OPEN_SLIDE_BYTES + case.features.nbytes for case in cases)
        return of_cases + sum(bag.features.nbytes for bag in self._bags)

    def hold(self, bags: list["Bag"]) -> None:
        with self._lock:
            self._bags.update(bags)

    def make_room(self) -> None:
        """Call before reading a slide. Those of browsers that are away leave memory first."""
        with self._lock:
            if self._held_bytes() >= MAX_HELD_BYTES:
                gc.collect()
            away = [w.case for w in self._away().values() if w.case.reading or w.case.slides]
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
