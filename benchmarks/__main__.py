"""The figures in docs/performance.md, each beside its baseline: `python -m benchmarks [PART]...`."""

import os
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.timing import CPU_TIME_VARIABLE

PARTS = {
    "resnet50": "embedding.resnet50",
    "hipt": "embedding.hipt",
    "vit": "embedding.vit",
    "encoding": "embedding.once_loaded",
    "precision": "precision.against_float32",
    "patients": "scale.patients",
    "gene-sets": "scale.gene_sets",
    "study": "networks.study",
    "epoch": "networks.paper_epoch",
    "predict": "commands.prediction",
    "memory": "commands.embedding",
    "dashboard": "dashboard.pages",
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"{', '.join(PARTS)}. Default: all.")] = None,
    small: Annotated[bool, typer.Option("--small", help="Use small inputs, which take seconds or minutes.")] = False,
    cpu_time: Annotated[bool, typer.Option("--cpu-time", help="Count CPU time, for a machine that is busy.")] = False,
) -> None:
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"There is no part '{unknown.pop()}'.")
    if cpu_time:
        os.environ[CPU_TIME_VARIABLE] = "1"
    for name in parts or PARTS:
        module, function = PARTS[name].split(".")
        with tempfile.TemporaryDirectory() as folder:
            os.environ["FLOWSURV_DATA"] = folder
            print(f"\n## {name}\n", flush=True)
            getattr(import_module(f"benchmarks.{module}"), function)(Path(folder), small)


typer.run(main)
