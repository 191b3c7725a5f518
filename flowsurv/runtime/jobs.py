"""Long work in a thread, with progress, time left and cancel."""

import logging
import threading
import time
from collections.abc import Callable
from copy import copy
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from flowsurv.errors import FlowSurvError
from flowsurv.runtime.memory import enough_memory

Result = TypeVar("Result")
UNEXPECTED = "FlowSurv failed unexpectedly. Try again; if it recurs, report it with the details on its terminal."
WAITING = "Waiting for other work on this server"
AT_ONCE = 2
_queues: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
_lock = threading.Lock()


def turn(kind: str) -> threading.Semaphore:
    """Hold this while doing work of that kind: `AT_ONCE` threads may, and the others wait."""
    with _lock:
        return _queues.setdefault(kind, threading.Semaphore(AT_ONCE))


class CancelledError(Exception):
    """Raised inside the work, from its progress report."""


class Job(Generic[Result]):
    """Starts when its `kind` has a turn. It ends with a `result`, an `error`, or neither if it was cancelled."""

    def __init__(self, task: str, work: Callable[["Job[Result]"], Result], kind: str) -> None:
        self.task, self.done, self.total = WAITING, 0, 0
        self.result: Result | None = None
        self.partial: Result | None = None
        self.error: FlowSurvError | None = None
        self.cancelled = False
        self.on_cancel: Callable[[], None] = lambda: None
        self._first = self._last = (0.0, 0)
        self._thread = threading.Thread(target=self._run, args=(task, work, kind), daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive() and not self.cancelled

    @property
    def seconds_left(self) -> float | None:
        """For the present task, at its pace since its first report. None until there is a pace."""
        (started, first), (now, done) = self._first, self._last
        return (now - started) * (self.total - done) / (done - first) if done > first else None

    def report(self, task: str, done: int, total: int) -> None:
        """The work's `Progress`."""
        if self.cancelled:
            raise CancelledError
        self._last = (time.monotonic(), done)
        if task != self.task or not self.total or done < self.done:
            self._first = self._last
        self.task, self.done, self.total = task, done, total

    def offer(self, partial: Result) -> None:
        """A provisional result."""
        self.partial = partial

    def cancel(self) -> None:
        if self.running:
            self.cancelled = True
            self.on_cancel()

    def wait(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def _run(self, task: str, work: Callable[["Job[Result]"], Result], kind: str) -> None:
        try:
            with turn(kind), enough_memory():
                self.report(task, 0, 0)
                self.result = work(self)
        except FlowSurvError as error:
            self.error = copy(error)  # Without the traceback, which holds all that the work had read.
        except Exception:
            if not self.cancelled:
                logging.getLogger(__name__).exception("%s failed", self.task)
                self.error = FlowSurvError(UNEXPECTED)
        finally:
            self.partial = None
