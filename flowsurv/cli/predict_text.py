"""What `flowsurv predict` prints."""

from flowsurv.checkpoint.card import Card
from flowsurv.cli.console import as_flag
from flowsurv.errors import Severity, as_lines
from flowsurv.prediction.results import Prediction, Predictions


def in_full(card: Card, predictions: Predictions) -> str:
    """A paragraph a patient. What speaks against relying on a result comes before its figures."""
    lines = []
    for p in predictions:
        years = ", ".join(f"{year} y {value:.0%}" for year in (1, 3, 5) if (value := p.at(12 * year)) is not None)
        median = f"not reached by {p.times[-1]:.0f}" if p.median is None else f"{p.median:.0f}"
        grave = [note for note in p.notes if note.severity == Severity.UNRELIABLE]
        lines += [
            f"{p.case_id}, from {p.inputs}" + (f" ({p.recovered} recovered)" if p.recovered else ""),
            *(f"  Warning: {line}" for line in as_lines(grave, as_flag)),
            f"  Risk {p.risk:+.3f}, percentile {p.percentile:.0f} of the training cohort: "
            f"{(p.group or 'no risk group').lower()}",
            f"  Survival: {years or 'follow-up is under a year'}; median {median} months",
            *_gene_lines(p, by_group=len(predictions) == 1),
            *(f"  Note: {line}" for line in as_lines(p.notes[len(grave) :], as_flag)),
        ]
    return "\n".join([*lines, *_accuracy(card, predictions)])


def _accuracy(card: Card, predictions: Predictions) -> list[str]:
    scores = (
        f"{card.cohort.title}: held-out C-index from {inputs} {card.c_index_text(inputs)}."
        for inputs in dict.fromkeys(p.inputs for p in predictions)
    )
    return [*scores, card.intended_use]


def _gene_lines(p: Prediction, by_group: bool) -> list[str]:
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
