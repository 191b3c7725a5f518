"""`flowsurv predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flowsurv.cli.console import as_flag, progress_bars
from flowsurv.cli.options import AsJson, CheckpointName, CopyNumber, Encoder, Genes, Mutations, Reference, RnaUnit
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import check_free


def predict(
    checkpoint: CheckpointName,
    slide: Annotated[
        list[Path] | None, typer.Option(help="A slide, a folder of tiles or a bag. Repeat for more of one patient.")
    ] = None,
    genes: Genes = None,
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
        bool, typer.Option("--other-cancer", help="Score a TCGA patient of another cancer than the model's.")
    ] = False,
    json: AsJson = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the results to this new folder.")] = None,
) -> None:
    """Predict survival from a slide, genes, covariates or any mix of them."""
    if out:
        check_free(out)
    values = _covariates({"age": age, "sex": sex, "stage": stage, "grade": grade}, covariate or [])
    from flowsurv.api import load
    from flowsurv.cli.predict_text import in_full
    from flowsurv.reporting.exports import as_json

    model = load(checkpoint)
    options: dict[str, Any] = {"mutations": mutations, "copy_number": copy_number, "reference": reference}
    options |= {"unit": unit, "cancer_type": cancer_type, "encoder": encoder, "other_cancer": other_cancer}
    with progress_bars() as progress:
        options |= {"case_id": case, "mpp": mpp, "region": region, "region_classes": region_class or ()}
        cases = model.read(slide, genes, values, same_patient=same_patient, progress=progress, **options)
    predictions = model.predict(cases)
    if out:
        model.write(out, predictions, cases[0], as_flag)
    print(as_json(predictions, as_flag) if json else in_full(model.card, predictions))


def _covariates(usual: dict[str, str | None], others: list[str]) -> dict[str, str]:
    values = {name: value for name, value in usual.items() if value}
    for name, equals, value in (text.partition("=") for text in others):
        if not equals:
            raise FlowSurvError(f"--covariate needs NAME=VALUE, such as age=61, not '{name}'.")
        if values.setdefault(name.strip().casefold(), value) != value:
            raise FlowSurvError(f"The covariate {name} is given twice. Give one value.")
    return values
