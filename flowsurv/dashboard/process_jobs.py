"""Train, compare or build a cohort in a process of its own, which a cancel ends at once."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_folder
from flowsurv.runtime.jobs import CancelledError, Job
from flowsurv.runtime.memory import enough_memory

_SPAWN = multiprocessing.get_context("spawn")  # A fork would copy the locks of the server's threads.


def start(task: str, call: Callable[..., object], out: Path, replace: bool = False) -> Job[Path]:
    """Run `call(out, progress=…)`, which must pickle. A run that is cancelled or fails changes nothing."""

    def work(job: Job[Path]) -> Path:
        receiver, sender = _SPAWN.Pipe(duplex=False)
        with new_folder(out, [path.name for path in out.glob("*") if replace]) as partial, receiver:
            process = _SPAWN.Process(target=_run, args=(call, partial, sender))
            with sender:
                process.start()
            job.on_cancel = process.kill
            try:
                with suppress(EOFError):
                    while not isinstance(message := receiver.recv(), FlowSurvError):
                        job.report(*message)
                    raise message
            except BaseException:
                process.kill()
                raise
            finally:
                process.join()
            if job.cancelled:
                raise CancelledError
            if process.exitcode:
                raise FlowSurvError("The work stopped early. Check free memory and disk space, and start it again.")
        return out

    return Job(task, work, "process")


def _run(call: Callable[..., object], out: Path, sender: Connection) -> None:
    threading.Thread(target=_end_with_dashboard, daemon=True).start()
    try:
        with enough_memory():
            call(out, progress=lambda *step: sender.send(step))
    except FlowSurvError as error:
        sender.send(error)


def _end_with_dashboard() -> None:
    """The wait ends when the dashboard does, even if it was killed."""
    if dashboard := multiprocessing.parent_process():
        dashboard.join()
        os._exit(1)
