"""`flowsurv evaluate`."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowsurv.cli.console import as_flag, note, progress_bars
from flowsurv.cli.options import (
    AsJson,
    CheckpointName,
    CohortFolder,
    CohortType,
    Columns,
    CovariateColumns,
    Encoder,
    Endpoint,
    Peers,
    Reference,
    RnaUnit,
    TimeUnit,
)
from flowsurv.errors import as_lines, counted

if TYPE_CHECKING:
    from flowsurv.evaluate import Evaluation


def evaluate(
    checkpoint: CheckpointName,
    cohort: CohortFolder,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the rows, tables, figures and a report there.")
    ] = None,
    peers: Peers = None,
    cancer_type: CohortType = None,
    reference: Reference = None,
    encoder: Encoder = None,
    endpoint: Endpoint = None,
    covariate: CovariateColumns = None,
    column: Columns = None,
    time_unit: TimeUnit = None,
    unit: RnaUnit = None,
    json: AsJson = False,
) -> None:
    """Score a model on a cohort: predicted against observed, what it adds to stage, and how well it ranks."""
    from flowsurv import evaluate as evaluation
    from flowsurv.cohorts.columns import parse_roles
    from flowsurv.files.atomic import check_free

    if out:
        check_free(out)
    with progress_bars() as progress:
        result = evaluation.evaluate(
            checkpoint,
            cohort,
            encoder,
            reference,
            peers=peers,
            progress=progress,
            cancer_type=cancer_type,
            endpoint=endpoint,
            covariates=covariate,
            columns=parse_roles(column or []),
            time_unit=time_unit,
            unit=unit,
        )
        if out:
            from flowsurv.reporting.study_report import write_study

            write_study(result, out, as_flag, progress)
    if json:
        print(dumps(result.to_dict(as_flag), allow_nan=False))
    else:
        for line in as_lines(result.notes, as_flag):
            note(line)
        print(_summary(result))
    if out:
        note(f"The report is {out / 'report.html'}.")


def _summary(result: "Evaluation") -> str:
    from flowsurv.reporting import study_tables as words

    outcome, blocks = result.cohort.outcome, []
    for inputs, m in result.measures.items():
        rows = words.calibration_row(m)
        survival = words.survival_words(outcome, m.calibration_month)
        lines = {
            f"Predicted {survival}": rows["Predicted"],
            f"Observed {survival}": rows["Observed"],
            f"Observed/expected {outcome.events}": rows["Observed/expected"],
            "Calibration slope": rows["Slope"],
            **words.discrimination_row(m),
            **words.over_time_row(m),
        }
        width = max(map(len, lines)) + 2
        title = f"{inputs}: {counted(m.patients, 'patient')}, {outcome.count(m.deaths)}"
        blocks.append("\n".join([title, *(f"  {label:<{width}}{value}" for label, value in lines.items())]))
    tables = {
        "What the score adds to the covariates": words.added_table(result.measures),
        "Other models": words.peers_words(result.peers),
    }
    blocks += [f"{title}:\n{table.to_string(index=False)}" for title, table in tables.items() if len(table)]
    return "\n\n".join([words.study_title(result), *blocks])
