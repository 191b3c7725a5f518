"""`flowsurv data`."""

from pathlib import Path
from typing import Annotated

import typer

from flowsurv.cli.console import note, progress_bars

commands = typer.Typer(help="Build cohort folders.", no_args_is_help=True)


@commands.command()
def get(
    name: Annotated[str, typer.Argument(help="tcga-blca, -brca, -gbmlgg, -luad, -ucec, -coadread, or simulated.")],
    out: Annotated[Path, typer.Option(metavar="COHORT", help="The folder to make.")],
    tiles: Annotated[Path | None, typer.Option(metavar="DIR", help="For tcga-coadread: Kather's tiles.")] = None,
    patients: Annotated[int, typer.Option(min=1, max=10_000, help="For simulated: how many.")] = 300,
    seed: Annotated[int, typer.Option(min=0, help="For simulated: another seed gives other patients.")] = 0,
) -> None:
    """Build a cohort from public files, or simulate one."""
    from flowsurv.cohorts.build import get_cohort

    with progress_bars() as progress:
        facts = get_cohort(name, out, tiles=tiles, patients=patients, seed=seed, progress=progress)
    for line in [*facts.notes, f"Terms: {facts.terms}"]:
        note(line)
    print(f"{facts.title} is in {out}.")
