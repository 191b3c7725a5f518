"""How long the command takes to start, beside the import that it cannot do without."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.timing import report, run, seconds
from flowsurv.runtime.paths import EXAMPLE


def start_up(folder: Path) -> None:
    (folder / "mutated.txt").write_text("TP53\nKRAS\nSTK11\nKEAP1\n", encoding="utf-8")
    lines: dict[str, list[object]] = {
        "`flowsurv predict` on genes": ["predict", "simulated", "--genes", EXAMPLE / "simulated.csv"],
        "The same with `tcga-luad`": ["predict", "tcga-luad", "--mutations", folder / "mutated.txt"],
        "`flowsurv --help`": ["--help"],
    }
    commands = [partial(run, sys.executable, "-m", "flowsurv", *line) for line in lines.values()]
    baseline, *times = seconds(partial(run, sys.executable, "-c", "import torch"), *commands, repeats=7)
    for work, taken in zip(lines, times, strict=True):
        report(work, taken, "`import torch`", baseline)
