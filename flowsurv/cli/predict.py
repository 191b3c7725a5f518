"""`flowsurv predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from flowsurv.cli.console import as_flag, note, progress_bars
from flowsurv.cli.options import (
    AsJson,
    CheckpointName,
    Columns,
    CopyNumber,
    Encoder,
    Genes,
    Mutations,
    Reference,
    RnaUnit,
)
from flowsurv.errors import FlowSurvError, Note, Option, as_lines
from flowsurv.files.atomic import check_free


def predict(
    checkpoint: CheckpointName,
    slide: Annotated[
        list[Path] | None, typer.Option(help="A slide, a folder of tiles or a bag. Repeat for more of one patient.")
    ] = None,
    genes: Genes = None,
    clinical: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="Many patients' covariates, by id. Repeat for more.")
    ] = None,
    bags: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Many patients' slide features, named after them.")
    ] = None,
    column: Columns = None,
    mutations: Mutations = None,
    copy_number: CopyNumber = None,
    reference: Reference = None,
    unit: RnaUnit = None,
    cancer_type: Annotated[
        str | None, typer.Option("--type", metavar="T", help="The cancer type of the tumours, such as GBM.")
    ] = None,
    case: Annotated[str | None, typer.Option(metavar="ID", help="The patient's id; picks their gene sample.")] = None,
    mpp: Annotated[float | None, typer.Option(help="Microns per pixel, if the slide lacks it or has it wrong.")] = None,
    region: Annotated[
        list[Path] | None, typer.Option(metavar="GEOJSON", help="Use only the tiles in this region. One a slide.")
    ] = None,
    region_class: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The region's class that marks tumour. Repeat for more.")
    ] = None,
    encoder: Encoder = None,
    age: Annotated[str | None, typer.Option(metavar="N", help="Years at diagnosis.")] = None,
    sex: Annotated[str | None, typer.Option(metavar="S", help="female or male.")] = None,
    stage: Annotated[str | None, typer.Option(metavar="S", help="I to IV.")] = None,
    grade: Annotated[str | None, typer.Option(metavar="G", help="1 to 4, low or high.")] = None,
    covariate: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Any covariate of the model. Repeat for more.")
    ] = None,
    same_patient: Annotated[
        bool, typer.Option("--same-patient", help="Join inputs that are named after different patients.")
    ] = False,
    other_cancer: Annotated[
        bool, typer.Option("--other-cancer", help="Score a patient whose barcode or RNA shows another cancer.")
    ] = False,
    json: AsJson = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the results to this new folder.")] = None,
) -> None:
    """Predict survival from a slide, genes, covariates or any mix of them, for one patient or for many."""
    if out:
        check_free(out)
    values = _covariates({"age": age, "sex": sex, "stage": stage, "grade": grade}, covariate or [])
    of_one: dict[str, Any] = {
        "slide": slide,
        "case_id": case,
        "mpp": mpp,
        "region": region,
        "region_classes": region_class,
    }
    of_one = {name: value for name, value in (of_one | {"same_patient": same_patient}).items() if value is not None}
    is_many = bool(bags or (clinical and not (slide or case)))
    if is_many and (given := [name for name, value in of_one.items() if value is not False]):
        many = "--bags is" if bags else "--clinical without --slide or --case is"
        raise FlowSurvError(
            f"{as_flag(Option(given[0]))} is for one patient, but {many} for many. "
            "Give one patient's slide or bag with --slide."
        )
    if values and (clinical or bags):
        name = next(iter(values))
        raise FlowSurvError(
            f"{as_flag(Option('clinical', name))} is one patient's. Put {name} in the --clinical table."
        )
    from flowsurv.api import load
    from flowsurv.cli import predict_text
    from flowsurv.cohorts.columns import parse_roles
    from flowsurv.reporting.exports import as_json

    model, first = load(checkpoint), None
    options: dict[str, Any] = {"mutations": mutations, "copy_number": copy_number, "reference": reference}
    options |= {"unit": unit, "cancer_type": cancer_type, "encoder": encoder, "other_cancer": other_cancer}
    with progress_bars() as progress:
        options |= {"genes": genes, "columns": parse_roles(column or []), "progress": progress, "on_notes": _print}
        if is_many:
            predictions = model.predict_many(clinical, bags=bags, **options)
        else:
            cases = model.read(clinical=clinical or values, skip_refused=True, **of_one, **options)
            predictions, first = model.predict(cases), cases[0]
    explanation = model.explain(first) if first and first.slide and model.card.shown_programmes else None
    if out:
        model.write(out, predictions, first, as_flag, explanation)
    if not predictions:
        raise FlowSurvError("No patient could be scored.")
    if json:
        print(as_json(predictions, as_flag, explanation))
    elif is_many:
        print(predict_text.in_brief(model.card, predictions, out))
    else:
        print(predict_text.in_full(model.card, predictions, explanation))
    if first and first.refused:  # The result stands, but a script must learn that it lacks an input.
        raise FlowSurvError(f"{first.refused[0].text} The result is from {first.inputs} alone.")


def _print(notes: Sequence[Note]) -> None:
    for line in as_lines(notes, as_flag):
        note(line)


def _covariates(usual: dict[str, str | None], others: list[str]) -> dict[str, str]:
    values = {name: value for name, value in usual.items() if value}
    for name, equals, value in (text.partition("=") for text in others):
        if not equals:
            raise FlowSurvError(f"--covariate needs NAME=VALUE, such as age=61, not '{name}'.")
        if values.setdefault(name.strip().casefold(), value) != value:
            raise FlowSurvError(f"The covariate {name} is given twice. Give one value.")
    return values
