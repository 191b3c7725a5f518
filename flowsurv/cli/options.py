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
Genes = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="A gene file, or a folder of them. Repeat for more.")
]
Mutations = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A MAF, a list of genes, or a 0/1 table.")]
CopyNumber = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Calls or numbers of copies, by gene.")]
RnaUnit = Annotated[
    str | None,
    typer.Option(metavar="U", help="If the RNA is misread: z-scores, counts, tpm, fpkm, or a log such as log2-tpm."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=NAME",
        help="The column for id, time, event, censored, start, death, last, age, sex, stage, grade, fold or type, "
        "where its name does not tell. Repeat for more.",
    ),
]
Endpoint = Annotated[
    str | None, typer.Option(metavar="E", help="os (overall survival, the default), dss, pfi, pfs or dfs.")
]
CovariateColumns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="A column to learn from beside age, sex, stage and grade. Write NAME:category for numeric codes. "
        "Repeat for more.",
    ),
]
TimeUnit = Annotated[str | None, typer.Option(metavar="U", help="days, weeks, months or years, if no header says.")]
Reference = Annotated[
    str | None,
    typer.Option(metavar="NAME|FILE", help="For raw RNA: one of the model's, batch, or a table of tumours."),
]
Peers = Annotated[Path | None, typer.Option(metavar="FILE", help="Other models' risks for these patients.")]
Workers = Annotated[int | None, typer.Option(metavar="N", min=1, help="Local processes, such as one a GPU.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]
CohortType = Annotated[
    str | None,
    typer.Option("--type", metavar="T", help="Every patient's cancer type, or mixed, if no type column gives it."),
]
NewModel = Annotated[Path, typer.Option(metavar="CHECKPOINT", help="The folder to make.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the model in that folder.")]
