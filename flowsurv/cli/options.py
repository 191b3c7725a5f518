"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

CheckpointName = Annotated[str, typer.Argument(metavar="CHECKPOINT", help="A shipped model's name, or a folder.")]
CohortFolder = Annotated[
    Path, typer.Argument(metavar="COHORT", help="A folder with patients.csv, genes.csv and bags/.")
]
Encoder = Annotated[str | None, typer.Option(metavar="NAME", help="What made the bags, if they do not say.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
