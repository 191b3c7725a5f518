"""`flowsurv train`."""

from typing import Annotated

import typer

from flowsurv.cli.console import as_flag, note, progress_bars
from flowsurv.cli.options import (
    CohortFolder,
    Columns,
    CovariateColumns,
    Encoder,
    Endpoint,
    NewModel,
    Overwrite,
    RnaUnit,
    Scheduler,
    Seed,
    TimeUnit,
    Workers,
)


def train(
    cohort: CohortFolder,
    out: NewModel,
    seed: Seed = 0,
    encoder: Encoder = None,
    column: Columns = None,
    time_unit: TimeUnit = None,
    unit: RnaUnit = None,
    endpoint: Endpoint = None,
    covariate: CovariateColumns = None,
    parent: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Start from this model: a name or a folder.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="'paper' trains the paper's model as it is written.")
    ] = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train one model a fold, and score each on the patients that it never saw."""
    from flowsurv.cohorts.columns import parse_roles
    from flowsurv.training import train as training

    with progress_bars() as progress:
        card = training.train(
            cohort,
            out,
            seed=seed,
            encoder=encoder,
            columns=parse_roles(column or []),
            time_unit=time_unit,
            unit=unit,
            endpoint=endpoint,
            covariates=covariate,
            parent=parent,
            preset=preset,
            overwrite=overwrite,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            note=note,
            wording=as_flag,
        )
    print(f"Held-out C-index{' on simulated data' if card.cohort.simulated else ''}, mean over folds (95% interval):")
    for inputs, score in card.scores.items():
        print(f"  {inputs:<22}{score.patients:>5} patients  {card.c_index_text(inputs)}")
    print(f"The model is in {out}.")
