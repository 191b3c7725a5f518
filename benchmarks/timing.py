"""Clocks, and the table that the comparisons print."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping

import torch

HEADER = "| Work | FlowSurv | Baseline | Its time | Speed-up |\n|---|---|---|---|---|"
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


def seconds(*works: Callable[[], object], repeats: int = 9) -> list[float]:
    """Each one's median, after a run to warm up. They take turns, so that all meet the same load."""
    rounds = [[once(work) for work in works] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def run(*line: object, settings: Mapping[str, str] | None = None) -> str:
    """A whole command's output. Python may keep its bytecode, as it does in an installed package."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | dict(settings or {})
    done = subprocess.run(list(map(str, line)), env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def words(time: float) -> str:
    return f"{time:.3g} s" if time >= 0.9995 else f"{1000 * time:.3g} ms"


def report(work: str, ours: float, baseline: str, theirs: float) -> None:
    print(f"| {work} | {words(ours)} | {baseline} | {words(theirs)} | {theirs / ours:.2f}× |", flush=True)
