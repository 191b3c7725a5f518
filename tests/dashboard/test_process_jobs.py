"""Work in a process of its own: its progress, its refusals, and its end."""

import os
import subprocess
import sys
import time

from flowsurv.dashboard import process_jobs
from flowsurv.errors import FlowSurvError, Option


def refuse(out, progress):
    (out / "half").touch()
    progress("Reading", 1, 2)
    raise FlowSurvError("Which unit?", kind="unit", option=Option("time_unit"))


def idle(out, progress):
    print(os.getpid(), flush=True)
    time.sleep(600)


def test_a_refusal_arrives_as_its_record_and_leaves_nothing(tmp_path):
    job = process_jobs.start("Getting", refuse, tmp_path / "cohort")
    job.wait()
    assert (job.task, job.done, job.total) == ("Reading", 1, 2)
    assert job.error.note.option == Option("time_unit") and not list(tmp_path.iterdir())


def test_a_silent_process_ends_when_its_server_is_killed(tmp_path):
    script = f"from {__name__} import *; import pathlib; process_jobs.start('', idle, pathlib.Path(sys.argv[1])).wait()"
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "model"], stdout=subprocess.PIPE) as server:
        assert int(server.stdout.readline()) != server.pid
        server.kill()
        assert server.communicate(timeout=120)[0] == b""  # The worker holds this pipe open for as long as it lives.
