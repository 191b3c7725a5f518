"""`flowsurv compare`."""

from pathlib import Path
from typing import Annotated

import typer

from flowsurv.cli.console import as_flag, note, progress_bars
from flowsurv.cli.options import (
    CohortFolder,
    Columns,
    CovariateColumns,
    Encoder,
    Endpoint,
    Peers,
    RnaUnit,
    Seed,
    TimeUnit,
)


def compare(
    cohort: CohortFolder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the tables go. Give it again to resume.")],
    seed: Seed = 0,
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, help="Train with this many seeds, and give the spread.")
    ] = 1,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="EXPERIMENT",
            help="baselines, fills, hospitals, ablations, missing or paper; or paper-ablations, which runs only when "
            "it is named. Repeat for more.",
        ),
    ] = None,
    peers: Peers = None,
    encoder: Encoder = None,
    endpoint: Endpoint = None,
    covariate: CovariateColumns = None,
    column: Columns = None,
    time_unit: TimeUnit = None,
    unit: RnaUnit = None,
) -> None:
    """Run baselines, ablations and missing rates on a cohort's folds, with paired intervals."""
    from flowsurv.cohorts.columns import parse_roles
    from flowsurv.comparison import run

    with progress_bars() as progress:
        tables = run.compare(
            cohort,
            out,
            seed=seed,
            seeds=seeds,
            encoder=encoder,
            endpoint=endpoint,
            covariates=covariate,
            columns=parse_roles(column or []),
            time_unit=time_unit,
            unit=unit,
            only=only,
            peers=peers,
            progress=progress,
            note=note,
            wording=as_flag,
        )
    shown = {"": tables.scores.drop(columns=["patients", "lower", "upper"]), f"\nOver {seeds} seeds:\n": tables.seeds}
    for title, table in shown.items():
        if len(table):
            print(title + table.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    print(f"Differences are FlowSurv minus the method, on the same patients. The tables are in {out}.")
