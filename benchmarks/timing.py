"""Clocks, and the table that the comparisons print."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping

import torch

HEADER = "| Work | FlowSurv | Baseline | Its time | Speed-up |\n|---|---|---|---|---|"


def now() -> float:
    """Once the GPU, if there is one, has caught up."""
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
