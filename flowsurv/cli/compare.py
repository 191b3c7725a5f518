"""`flowsurv compare`."""

from pathlib import Path
from typing import Annotated

import typer

from flowsurv.cli.console import note, progress_bars
from flowsurv.cli.options import CohortFolder, Encoder, Seed


def compare(
    cohort: CohortFolder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the tables go. Give it again to resume.")],
    seed: Seed = 0,
    encoder: Encoder = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="EXPERIMENT", help="baselines, fills, hospitals, ablations or missing. Repeat for more."),
    ] = None,
    peers: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Other models' held-out risks to pair with.")
    ] = None,
) -> None:
    """Run baselines, ablations and missing rates on a cohort's folds, with paired intervals."""
    from flowsurv.comparison import run

    with progress_bars() as progress:
        tables = run.compare(
            cohort, out, seed=seed, encoder=encoder, only=only, peers=peers, progress=progress, note=note
        )
    shown = tables.scores.drop(columns=["patients", "lower", "upper"])
    print(shown.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    print(f"Differences are FlowSurv minus the method, on the same patients. The tables are in {out}.")
