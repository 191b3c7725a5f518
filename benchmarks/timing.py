"""Clocks, and the table that the comparisons print."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import psutil
import torch

HEADER = "| Work | FlowSurv | Baseline | Its time | Speed-up |\n|---|---|---|---|---|"
MEMORY_HEADER = "| Work | Time | Peak memory |\n|---|---|---|"
CPU_TIME_VARIABLE = "BENCHMARK_CPU_TIME"


def now() -> float:
    """The wall clock, once any GPU has caught up. On a busy machine, the CPU time of this process and its children."""
    if os.environ.get(CPU_TIME_VARIABLE):
        return time.process_time() + os.times().children_user + os.times().children_system
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def once(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def run(*line: object, settings: Mapping[str, str] | None = None) -> str:
    """A whole command's output. Python may keep its bytecode, as it does in an installed package."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | dict(settings or {})
    done = subprocess.run(list(map(str, line)), env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def command(*arguments: object, settings: Mapping[str, str] | None = None) -> tuple[float, float]:
    """The seconds that `flowsurv` takes, and the most gigabytes that it holds, sampled every 10 ms."""
    line, peak, start = [sys.executable, "-m", "flowsurv", *map(str, arguments)], 0, now()
    with tempfile.TemporaryFile() as log:
        with psutil.Popen(
            line, env=os.environ | dict(settings or {}), stdout=subprocess.DEVNULL, stderr=log
        ) as process:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(0.01)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(log.read().decode())
    return now() - start, peak / 1e9


def words(time: float) -> str:
    return f"{time:.3g} s" if time >= 0.9995 else f"{1000 * time:.3g} ms"


def report(work: str, ours: float, baseline: str, theirs: float) -> None:
    print(f"| {work} | {words(ours)} | {baseline} | {words(theirs)} | {theirs / ours:.2f}× |", flush=True)


def report_memory(work: str, taken: float, gigabytes: float) -> None:
    print(f"| {work} | {words(taken)} | {gigabytes:.2f} GB |", flush=True)
