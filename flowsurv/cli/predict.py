"""`flowsurv predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowsurv.cli.console import as_flag, progress_bars
from flowsurv.cli.options import AsJson, CheckpointName, CopyNumber, Encoder, Genes, Mutations, Reference, RnaUnit
from flowsurv.errors import as_lines
from flowsurv.files.atomic import check_free

if TYPE_CHECKING:
    from flowsurv.checkpoint.card import Card
    from flowsurv.prediction.predict import Prediction


def predict(
    checkpoint: CheckpointName,
    slide: Annotated[
        list[Path] | None, typer.Option(help="A slide, a folder of tiles or a bag. Repeat for more.")
    ] = None,
    genes: Genes = None,
    mutations: Mutations = None,
    copy_number: CopyNumber = None,
    reference: Reference = None,
    unit: RnaUnit = None,
    cancer_type: Annotated[
        str | None, typer.Option("--type", metavar="T", help="The cancer type of your own reference, such as GBM.")
    ] = None,
    case: Annotated[str | None, typer.Option(metavar="ID", help="The patient's id; picks their gene sample.")] = None,
    mpp: Annotated[float | None, typer.Option(help="Microns per pixel, if the slide lacks it or has it wrong.")] = None,
    region: Annotated[Path | None, typer.Option(metavar="GEOJSON", help="Use only the tiles in this region.")] = None,
    encoder: Encoder = None,
    age: Annotated[str | None, typer.Option(metavar="N", help="Years at diagnosis.")] = None,
    sex: Annotated[str | None, typer.Option(metavar="S", help="female or male.")] = None,
    stage: Annotated[str | None, typer.Option(metavar="S", help="I to IV.")] = None,
    grade: Annotated[str | None, typer.Option(metavar="G", help="1 to 4, low or high.")] = None,
    json: AsJson = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the results to this new folder.")] = None,
) -> None:
    """Predict survival from a slide, genes, clinical facts or any mix of them."""
    if out:
        check_free(out)
    from flowsurv.api import load
    from flowsurv.reporting.exports import as_json, write_results

    model = load(checkpoint)
    facts = {name: value for name, value in {"age": age, "sex": sex, "stage": stage, "grade": grade}.items() if value}
    with progress_bars() as progress:
        cases = model.read(
            slide or (),
            genes,
            facts,
            case_id=case,
            mutations=mutations,
            copy_number=copy_number,
            reference=reference,
            unit=unit,
            cancer_type=cancer_type,
            mpp=mpp,
            region=region,
            encoder=encoder,
            progress=progress,
        )
    predictions = model.predict(cases)
    if out:
        write_results(out, predictions, cases[0].slide, model.explain(cases[0]) if slide else None, as_flag)
    print(as_json(predictions, as_flag) if json else _report(model.card, predictions))


def _report(card: "Card", predictions: "list[Prediction]") -> str:
    lines = []
    for p in predictions:
        years = ", ".join(f"{year} y {value:.0%}" for year in (1, 3, 5) if (value := p.at(12 * year)) is not None)
        median = f"not reached by {p.times[-1]:.0f}" if p.median is None else f"{p.median:.0f}"
        lines += [
            f"{p.case_id}, from {p.inputs}" + (f" ({p.recovered} recovered)" if p.recovered else ""),
            f"  Risk {p.risk:+.3f}, percentile {p.percentile:.0f} of the training cohort",
            f"  Survival: {years or 'follow-up is under a year'}; median {median} months",
            *_gene_lines(p, by_group=len(predictions) == 1),
            *(f"  Note: {warning}" for warning in as_lines(p.notes, as_flag)),
        ]
    score = card.c_index_text(predictions[0].inputs)
    return "\n".join([*lines, f"{card.cohort.title}: held-out C-index on these inputs {score}. {card.intended_use}"])


def _gene_lines(p: "Prediction", by_group: bool) -> list[str]:
    if not (coverage := p.gene_coverage):
        return []
    kinds, groups = (
        ", ".join(f"{name} {share}" for name, share in part.items()) for part in (coverage.kinds, coverage.groups)
    )
    return [
        *([f"  RNA unit: {p.gene_unit}; reference: {p.gene_reference or 'none needed'}"] if p.gene_unit else []),
        f"  Gene features: {coverage} ({kinds})",
        *([f"  By group: {groups}"] if by_group and len(coverage.groups) > 1 else []),
    ]
