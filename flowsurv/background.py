"""Train a model or build a cohort in a process of its own, which a cancel ends at once."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from flowsurv.atomic import new_folder
from flowsurv.errors import FlowSurvError
from flowsurv.jobs import CancelledError, Job

_MARK = "flowsurv:"


def start(task: str, function: str, source: str | Path, out: Path, **options: Any) -> Job[Path]:
    """Run `flowsurv.<function>(source, out, **options)`. A run that is cancelled or fails leaves nothing behind."""

    def work(job: Job[Path]) -> Path:
        with new_folder(out) as partial:
            call = json.dumps([function, str(source), str(partial), options])
            line = [sys.executable, "-P", "-m", __name__, call]
            with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, encoding="utf-8") as process:
                job.on_cancel = process.kill
                try:
                    _follow(process, job)
                except BaseException:
                    process.kill()
                    raise
            if job.cancelled:
                raise CancelledError
            if process.returncode:
                raise FlowSurvError("The work stopped early. Check free memory and disk space, and start it again.")
        return out

    return Job(task, work)


def _follow(process: subprocess.Popen[str], job: Job[Path]) -> None:
    for line in process.stdout or ():
        if line.startswith(_MARK):
            message = json.loads(line.removeprefix(_MARK))
            if isinstance(message, str):
                raise FlowSurvError(message)
            job.report(*message)


def _tell(message: object) -> None:
    """Once the dashboard is gone this fails, which ends the process."""
    print(_MARK + json.dumps(message), flush=True)


if __name__ == "__main__":
    import flowsurv

    name, *arguments, given = json.loads(sys.argv[1])
    try:
        getattr(flowsurv, name)(*arguments, **given, progress=lambda *step: _tell(step))
    except FlowSurvError as error:
        _tell(str(error))
        sys.exit(1)
