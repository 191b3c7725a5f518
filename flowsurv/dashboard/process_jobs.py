"""Train, compare or build a cohort in a process of its own, which a cancel ends at once."""

import json
import os
import pkgutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_folder
from flowsurv.runtime.jobs import CancelledError, Job

TRAIN, COMPARE = "flowsurv.training.train:train", "flowsurv.comparison.run:compare"
GET = "flowsurv.cohorts.public.build:get_cohort"
_MARK = "flowsurv:"


def start(
    task: str, function: str, source: str | Path, out: Path, options: Mapping[str, object], stages: int = 0
) -> Job[Path]:
    """Run `function(source, out, **options)`. A run that is cancelled or fails leaves nothing behind.

    Given the number of its `stages`, which must be of like length, they are reported as one task.
    """

    def work(job: Job[Path]) -> Path:
        with new_folder(out) as partial:
            call = json.dumps([function, str(source), str(partial), options])
            line = [sys.executable, "-P", "-m", __name__, call]
            with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, encoding="utf-8") as process:
                job.on_cancel = process.kill
                try:
                    _follow(process, job, stages)
                except BaseException:
                    process.kill()
                    raise
            if job.cancelled:
                raise CancelledError
            if process.returncode:
                raise FlowSurvError("The work stopped early. Check free memory and disk space, and start it again.")
        return out

    return Job(task, work, "process")


def _follow(process: subprocess.Popen[str], job: Job[Path], stages: int) -> None:
    seen: dict[str, int] = {}
    for line in process.stdout or ():
        if line.startswith(_MARK):
            message = json.loads(line.removeprefix(_MARK))
            if isinstance(message, str):
                raise FlowSurvError(message)
            task, done, total = message
            before = seen.setdefault(task, len(seen)) * total
            job.report(*((job.task, before + done, stages * total) if stages else message))


def _tell(message: object) -> None:
    print(_MARK + json.dumps(message), flush=True)


def _end_with_dashboard() -> None:
    """Writing fails once the dashboard is gone, even if it was killed."""
    with suppress(OSError):
        while True:
            os.write(sys.stdout.fileno(), b"\n")
            time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_dashboard, daemon=True).start()
    name, *arguments, given = json.loads(sys.argv[1])
    try:
        pkgutil.resolve_name(name)(*arguments, **given, progress=lambda *step: _tell(step))
    except BrokenPipeError:
        os._exit(1)
    except FlowSurvError as error:
        _tell(str(error))
        sys.exit(1)
