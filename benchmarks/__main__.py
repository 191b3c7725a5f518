"""Every figure in docs/performance.md, each beside its baseline: `python -m benchmarks [PART]...`."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import commands, dashboard, embedding, memory, networks, precision, scale
from benchmarks.timing import HEADER

RACES = {
    "resnet50": embedding.resnet50,
    "hipt": embedding.hipt,
    "step": networks.training_step,
    "predict": networks.prediction,
    "start": commands.start_up,
}
PARTS = RACES | {
    "epoch": networks.epoch,
    "precision": precision.against_float32,
    "studies": scale.studies,
    "cases": scale.cases,
    "dashboard": dashboard.pages,
    "memory": memory.peaks,
}


def main(parts: Annotated[list[str] | None, typer.Argument(help=f"{', '.join(PARTS)}. Default: all.")] = None) -> None:
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"There is no part '{unknown.pop()}'.")
    chosen = [name for name in PARTS if not parts or name in parts]
    if chosen[0] in RACES:
        print(HEADER)
    for name in chosen:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["FLOWSURV_DATA"] = folder
            PARTS[name](Path(folder))


typer.run(main)
