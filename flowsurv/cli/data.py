"""`flowsurv data`."""

from pathlib import Path
from typing import Annotated

import typer

from flowsurv.cli.console import as_flag, note, progress_bars
from flowsurv.cli.options import (
    Columns,
    CopyNumber,
    CovariateColumns,
    Encoder,
    Endpoint,
    Genes,
    Mutations,
    RnaUnit,
    TimeUnit,
)
from flowsurv.errors import as_lines

commands = typer.Typer(help="Build cohort folders.", no_args_is_help=True)


@commands.command()
def get(
    name: Annotated[str, typer.Argument(help="The name of a shipped model, such as tcga-luad or simulated.")],
    out: Annotated[Path, typer.Option(metavar="COHORT", help="The folder to make.")],
    endpoint: Endpoint = None,
    bags: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your own slide features, in place of the published ones.")
    ] = None,
    encoder: Encoder = None,
    tiles: Annotated[Path | None, typer.Option(metavar="DIR", help="For tcga-coadread: Kather's tiles.")] = None,
    references: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Tables of raw RNA, such as luad_tpm.csv.gz, for placing one sample."),
    ] = None,
    medians: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Each gene's median in each cancer, for placing one sample.")
    ] = None,
    patients: Annotated[int, typer.Option(min=1, max=10_000, help="For simulated: how many.")] = 300,
    seed: Annotated[int, typer.Option(min=0, help="For simulated: another seed gives other patients.")] = 0,
) -> None:
    """Build a cohort from public files, or simulate one."""
    from flowsurv.cohorts.public.build import get_cohort

    with progress_bars() as progress:
        description = get_cohort(
            name,
            out,
            endpoint=endpoint,
            bags=bags,
            encoder=encoder,
            tiles=tiles,
            references=references,
            medians=medians,
            patients=patients,
            seed=seed,
            progress=progress,
        )
    for line in [*description.notes, f"Terms: {description.terms}"]:
        note(line)
    print(f"{description.title} is in {out.resolve()}.")


@commands.command()
def make(
    clinical: Annotated[list[Path], typer.Option(metavar="FILE", help="A table with outcomes. Repeat for more.")],
    out: Annotated[Path, typer.Option(metavar="COHORT", help="The folder to make.")],
    genes: Genes = None,
    mutations: Mutations = None,
    copy_number: CopyNumber = None,
    sample_sheet: Annotated[Path | None, typer.Option(metavar="FILE", help="GDC's sheet of files and samples.")] = None,
    gene_sets: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Gene groups: a GMT file or a table of signatures. Learned if left out."),
    ] = None,
    bags: Annotated[Path | None, typer.Option(metavar="DIR", help="Slide features, named after patients.")] = None,
    encoder: Encoder = None,
    column: Columns = None,
    time_unit: TimeUnit = None,
    unit: RnaUnit = None,
    endpoint: Endpoint = None,
    covariate: CovariateColumns = None,
    splits: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Published folds: splits_0.csv and so on, as MCAT's are.")
    ] = None,
) -> None:
    """Build a cohort from your own clinical table, gene files and bags."""
    from flowsurv.cohorts.columns import parse_roles
    from flowsurv.cohorts.make import make_cohort

    with progress_bars() as progress:
        cohort = make_cohort(
            clinical,
            out,
            genes=genes,
            mutations=mutations,
            copy_number=copy_number,
            sample_sheet=sample_sheet,
            gene_sets=gene_sets,
            bags=bags,
            encoder=encoder,
            columns=parse_roles(column or []),
            time_unit=time_unit,
            unit=unit,
            endpoint=endpoint,
            covariates=covariate or (),
            splits=splits,
            progress=progress,
        )
    for line in [*as_lines(cohort.notes, as_flag), cohort.summary()]:
        note(line)
    print(f"The cohort is in {out.resolve()}.")
