"""`flowsurv evaluate`."""

from json import dumps
from typing import TYPE_CHECKING

from flowsurv.cli.console import note
from flowsurv.cli.options import AsJson, CheckpointName, CohortFolder, Encoder, Reference

if TYPE_CHECKING:
    from flowsurv.metrics.summary import Measures


def evaluate(
    checkpoint: CheckpointName,
    cohort: CohortFolder,
    encoder: Encoder = None,
    reference: Reference = None,
    json: AsJson = False,
) -> None:
    """Score a model on a cohort: discrimination, calibration and the separation of risk groups."""
    from flowsurv import evaluate as evaluation

    result = evaluation.evaluate(checkpoint, cohort, encoder, reference)
    if json:
        headline = {name: m.c_index.value if m.c_index else None for name, m in result.measures.items()}
        details = {name: m.model_dump(mode="json") for name, m in result.measures.items()}
        print(dumps({"c_index": headline, "measures": details, "warnings": result.notes}))
        return
    for line in result.notes:
        note(line)
    print("\n\n".join(_report(name, measures) for name, measures in result.measures.items()))


def _report(inputs: str, m: "Measures") -> str:
    values = {
        "Harrell's C": m.c_index,
        **{f"  within {kind}": value for kind, value in m.c_index_by_type.items()},
        f"Uno's C to {m.brier_months:g} months": m.uno_c,
        **{f"AUC at {month} months": value for month, value in m.auc.items()},
        f"Brier score to {m.brier_months:g} months": m.brier,
        "  minus Kaplan-Meier's": m.brier_minus_kaplan_meier,
        "Calibration slope": m.calibration_slope,
        "Hazard ratio, high to low": m.hazard_ratio,
        "Log-rank p": m.log_rank_p,
    }
    lines = [f"{inputs}: {m.patients} patients, {m.deaths} deaths"]
    for label, value in values.items():
        lines.append(f"  {label:<28}{f'{value:.3g}' if isinstance(value, float) else value or 'not estimable'}")
    return "\n".join(lines)
