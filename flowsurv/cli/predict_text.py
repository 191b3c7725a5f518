"""What `flowsurv predict` prints."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from flowsurv.checkpoint.card import Card
from flowsurv.cli.console import aligned, as_flag
from flowsurv.errors import Note, Severity, as_lines, counted
from flowsurv.prediction.explain import Explanation
from flowsurv.prediction.results import Prediction, Predictions

_PROGRAMMES_SHOWN = 5


def in_full(card: Card, predictions: Predictions, explanation: Explanation | None = None) -> str:
    """A paragraph a patient. What speaks against relying on a result comes before its figures."""
    lines = []
    for p in predictions:
        years = ", ".join(f"{year} y {value:.0%}" for year in (1, 3, 5) if (value := p.at(12 * year)) is not None)
        median = f"not reached by {p.times[-1]:.0f}" if p.median is None else f"{p.median:.1f}"
        grave = [note for note in p.notes if note.severity == Severity.UNRELIABLE]
        lines += [
            f"{p.case_id}, from {p.inputs}" + (f" ({p.recovered} recovered)" if p.recovered else ""),
            *(f"  Warning: {line}" for line in as_lines(grave, as_flag)),
            f"  Risk {p.risk:+.3f}, percentile {p.percentile:.0f} of {p.percentile_of}: "
            f"{(p.group or 'no risk group').lower()}",
            f"  {card.cohort.outcome.curve}: {years or 'follow-up is under a year'}; median {median} months",
            *_gene_lines(p, by_group=len(predictions) == 1),
            *(_programme_lines(explanation.programmes) if explanation else []),
            *(f"  Note: {line}" for line in as_lines(p.notes[len(grave) :], as_flag)),
        ]
    return "\n".join([*lines, *_accuracy(card, predictions)])


def in_brief(card: Card, predictions: Predictions, out: Path | None) -> str:
    """For many patients: who was scored from what, and a row for each unless they were written to `out`."""
    counts = Counter(p.inputs for p in predictions)
    by_inputs = ", ".join(f"{count:,} from {inputs}" for inputs, count in counts.most_common())
    everyone = counted(len(predictions) + len(predictions.refused), "patient")
    lines = [f"Scored {len(predictions):,} of {everyone}: {by_inputs}."]
    if doubted := sum(p.group is None for p in predictions):
        lines.append(f"Warning: no risk group is given for {doubted:,} of the results, which must not be relied on.")
    if out:
        lines.append(f"Each patient's result and notes are in {out / 'scores.csv'}.")
    else:
        header = ["Patient", "Inputs", "Risk", "Percentile", "Group", "1 y", "3 y", "5 y"]
        lines += [
            aligned([header, *map(_row, predictions)]),
            f"The last three columns are {card.cohort.outcome.curve.lower()}.",
            *(f"Note: {line}" for line in as_lines(_by_patient(predictions), as_flag)),
            "Add --out DIR to write scores.csv, which has each patient's own notes.",
        ]
    simulated = ["This model was trained on simulated data."] * bool(out and card.cohort.simulated)
    return "\n".join([*lines, *simulated, *_accuracy(card, predictions)])


def _by_patient(predictions: Predictions) -> Iterator[Note]:
    """A note that does not hold for everyone says whom it is about."""
    counts = Counter(note for p in predictions for note in set(p.notes))
    for p in predictions:
        for note in p.notes:
            is_clear = counts[note] == len(predictions) or p.case_id in note.text
            yield note if is_clear else replace(note, text=f"{p.case_id}: {note.text}")


def _row(p: Prediction) -> list[str]:
    years = ("-" if (value := p.at(12 * year)) is None else f"{value:.0%}" for year in (1, 3, 5))
    return [p.case_id, p.inputs, f"{p.risk:+.3f}", f"{p.percentile:.0f}", p.group or "none", *years]


def _accuracy(card: Card, predictions: Predictions) -> list[str]:
    scores = [f"from {inputs} {card.c_index_text(inputs)}" for inputs in dict.fromkeys(p.inputs for p in predictions)]
    between = " " if len(scores) == 1 else "\n  "
    return [between.join([f"{card.cohort.title}: held-out C-index", *scores]) + ".", card.intended_use]


def _programme_lines(programmes: pd.DataFrame) -> list[str]:
    """Those that stand out most."""
    shown = programmes.loc[programmes["recovered"].abs().nlargest(_PROGRAMMES_SHOWN).index]
    rows = [
        [
            f"    {name}",
            f"{row['recovered']:+.1f} ({row['lower']:+.1f} to {row['upper']:+.1f})",
            f"held-out r {row['correlation']:.2f}",
            "" if pd.isna(row["measured"]) else f"measured {row['measured']:+.1f}",
        ]
        for name, row in shown.iterrows()
    ]
    which = f", the largest {len(shown)} of {len(programmes)}" * (len(shown) < len(programmes))
    return [f"  Gene programmes read from the slide{which}, in standard deviations (90% interval):", aligned(rows)]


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
