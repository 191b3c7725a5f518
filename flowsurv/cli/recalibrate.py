"""`flowsurv recalibrate`."""

from flowsurv.cli.console import as_flag, note, progress_bars
from flowsurv.cli.options import (
    AsJson,
    CheckpointName,
    CohortFolder,
    CohortType,
    Columns,
    Encoder,
    Endpoint,
    NewModel,
    Overwrite,
    Reference,
    RnaUnit,
    Seed,
    TimeUnit,
)


def recalibrate(
    checkpoint: CheckpointName,
    cohort: CohortFolder,
    out: NewModel,
    cancer_type: CohortType = None,
    reference: Reference = None,
    encoder: Encoder = None,
    endpoint: Endpoint = None,
    column: Columns = None,
    time_unit: TimeUnit = None,
    unit: RnaUnit = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    json: AsJson = False,
) -> None:
    """Fit a model's curves and risk cut-offs to your own cohort. The order of the risks stays the same."""
    from flowsurv.cohorts.columns import parse_roles
    from flowsurv.reporting.study_tables import recalibration_table
    from flowsurv.validation import recalibrate as recalibration

    with progress_bars() as progress:
        card = recalibration.recalibrate(
            checkpoint,
            cohort,
            out,
            encoder=encoder,
            reference=reference,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
            note=note,
            wording=as_flag,
            cancer_type=cancer_type,
            endpoint=endpoint,
            columns=parse_roles(column or []),
            time_unit=time_unit,
            unit=unit,
        )
    if (record := card.recalibration) and json:
        print(record.model_dump_json(exclude={"cohort", "patient_digests"}))
    elif record:
        outcome, label = card.cohort.outcome, " on simulated data" * card.cohort.simulated
        print(f"{outcome.curve}{label}: {record.patients} patients, {outcome.count(record.deaths)}.")
        print(recalibration_table(record).to_string(index=False))
        print('"After" is cross-validated: each patient is scored by a recalibration on the other patients.')
        for inputs in (name for name in card.scores if name not in record.checks):
            print(f"Too few patients have {inputs}, so that curve {record.fallback(inputs)}.")
        print(f"The model is in {out}.")
