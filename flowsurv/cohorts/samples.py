"""Join the samples in gene files to a cohort's patients."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.files.tables import plain_name
from flowsurv.genes.hgnc import human_genes, known_symbols
from flowsurv.genes.names import KIND_NAMES
from flowsurv.genes.profiles import Profiles, some
from flowsurv.identifiers import Roster, barcode, is_normal, sample_type


def owner_of(name: str, what: str, roster: Roster, notes: list[Note]) -> str | None:
    """The patient of a sample or a bag, or a note on why it is left out."""
    owner = roster.find(name)
    # What a patient's own id says, as `12N` might, marks nothing.
    if is_normal(re.sub(re.escape(owner), "0", name, flags=re.IGNORECASE) if owner and not barcode(name) else name):
        notes.append(Note("normal-tissue-left-out", f"{what} is left out: its name marks normal tissue."))
        return None
    if owner is None:
        notes.append(Note("no-such-patient", f"{what} is left out: no such patient with an outcome."))
    return owner


def genes_by_patient(
    parts: Sequence[Profiles], roster: Roster, notes: list[Note], headers: Iterable[str] = (), dtype: type = float
) -> pd.DataFrame:
    """[patients, features], both sorted. A patient who is not in a kind's files has that kind unknown.

    `headers` are those of the clinical table's own columns, which are no genes though one table holds both.
    """
    clinical, lines = set(map(plain_name, headers)), [note for part in parts for note in part.notes]
    kinds = [chosen for kind in KIND_NAMES if (chosen := [part for part in parts if part.kind == kind])]
    if not kinds:
        raise none_named_alike(None)
    genes = pd.concat((_of_one_kind(chosen, roster, lines, clinical, dtype) for chosen in kinds), axis=1)
    notes += dict.fromkeys(lines)
    if genes.empty:
        raise none_named_alike(parts[0].values.index[0] if len(parts[0].values) else None)
    return genes.reindex(index=genes.index.sort_values(), columns=genes.columns.sort_values())


def _of_one_kind(
    parts: Sequence[Profiles], roster: Roster, notes: list[Note], clinical: set[str], dtype: type
) -> pd.DataFrame:
    symbols, kind = list(dict.fromkeys(symbol for part in parts for symbol in part.values.columns)), parts[0].kind
    if not all(part.stated for part in parts):
        symbols = [symbol for symbol in symbols if plain_name(symbol) not in clinical]
    names = [name for part in parts for name in part.values.index]
    values = pd.DataFrame(np.concatenate([part.of_genes(symbols, dtype) for part in parts]), names, symbols)
    values = values.dropna(how="all")
    rows = rows_by_patient(list(values.index), KIND_NAMES[kind], roster, notes)
    values = values.iloc[list(rows.values())]
    values.index = pd.Index(list(rows))
    values = values if any(part.stated for part in parts) else _only_genes(values, notes)
    return values.add_suffix(f"_{kind}")


def none_named_alike(first: str | None) -> FlowSurvError:
    found = f" (the first is {first})" if first else ""
    return FlowSurvError(
        f"No gene sample is named after a patient with an outcome{found}. Name them alike in both.",
        kind="none-named-alike",
        option=Option("columns", "id"),
        remedy="If another column of the clinical table holds these names, name it with {option}.",
    )


def rows_by_patient(names: Sequence[str], what: str, roster: Roster, notes: list[Note]) -> dict[str, int]:
    """Which of these samples stands for each patient: of several tumours, the primary one."""
    rows = defaultdict(list)
    for row in sorted(range(len(names)), key=lambda row: (sample_type(names[row]), names[row])):
        if owner := owner_of(names[row], f"The gene sample {names[row]}", roster, notes):
            rows[owner].append(row)
    for owner, (first, *others) in rows.items():
        if others and not barcode(owner):
            raise FlowSurvError(
                f"{owner} has several samples with {what} ({names[first]}, {names[others[0]]}). Keep one."
            )
        notes += [
            Note("second-sample", f"The gene sample {names[row]} is left out: {names[first]} stands for that patient.")
            for row in others
        ]
    return {owner: same[0] for owner, same in rows.items()}


def _only_genes(values: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Among human genes, any other column may be an outcome under a name of its own."""
    known = known_symbols(values.columns)
    if not len(values.columns) / 2 < len(known) < len(values.columns):
        return values
    if others := [name for name in values.columns if name not in known and not human_genes().find(name)]:
        notes.append(Note("not-genes", f"These are left out, since HGNC knows no such gene: {some(others)}."))
    return values.drop(columns=others)
