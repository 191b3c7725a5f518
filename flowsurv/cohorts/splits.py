"""The folds of a published benchmark, from the split files of MCAT, SurvPath, PORPOISE and CLAM."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.patients import Patients, left_out
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.tables import Source, Table, plain_name
from flowsurv.genes.profiles import some

Splits = str | Path | Iterable[Source]
"""A folder of `splits_0.csv`, `splits_1.csv` and so on, or one table for each fold, in order."""

_FILE = re.compile(r"splits?_?(\d+)\.\w+(\.gz)?", re.IGNORECASE)
_SCORED = ("test", "val", "validation")
_OPTION = Option("splits")


def with_splits(patients: Patients, splits: Splits) -> Patients:
    """Each patient gets the fold in which the splits score them. One whom no fold scores is left out."""
    fold_of, strangers, columns = dict[str, int](), list[str](), list[str]()
    for fold, table in _tables(splits).items():
        column, scored, learned = _sides(table)
        owners = {name: patients.roster.find(name) for name in [*scored, *learned]}
        if both := {owners[name] or name for name in scored} & {owners[name] or name for name in learned}:
            raise FlowSurvError(
                f"{table.name} both learns from and scores {some(sorted(both))}. Split by patient, not by slide.",
                option=_OPTION,
            )
        for name in scored:
            if (owner := owners[name]) is None:
                strangers.append(name)
            elif fold_of.setdefault(owner, fold) != fold:
                raise FlowSurvError(
                    f"The splits score {owner} in fold {fold_of[owner]} and again in fold {fold}. "
                    "Cross-validation needs splits that score each patient once.",
                    option=_OPTION,
                )
        columns.append(column)
    if not fold_of:
        raise FlowSurvError(
            f"The splits name no patient of the clinical table (their first is {strangers[0]}).",
            kind="none-named-alike",
            option=_OPTION,
            remedy="Give this cohort's own splits with {option}.",
        )
    text = f"The {len(columns)} folds are those of the splits' column {' or '.join(dict.fromkeys(columns))}."
    notes = [Note("splits-read", text, Severity.INFO)]
    if strangers:
        text = f"The splits also score {some(strangers)}, for whom there is no outcome."
        notes.append(Note("splits-differ", f"{text} Results are not on exactly the published patients."))
    if unscored := [case_id for case_id in patients.rows.index if case_id not in fold_of]:
        notes.append(left_out(unscored, "not scored by any of the splits"))
    rows = patients.rows.drop(unscored).assign(fold=pd.Series(fold_of))
    return patients._replace(rows=rows, notes=[*patients.notes, *notes], roster=patients.roster.only(rows.index))


def _tables(splits: Splits) -> dict[int, Table]:
    if isinstance(splits, str | Path):
        files = sorted(Path(splits).glob("*"))
        tables = {int(found[1]): Table(path) for path in files if (found := _FILE.fullmatch(path.name))}
    else:
        tables = {fold: Table(source, f"split {fold}") for fold, source in enumerate(splits)}
    if len(tables) < 2:
        raise FlowSurvError(
            "Splits need one table for each fold, and at least two folds.",
            option=_OPTION,
            remedy="Give the folder that holds splits_0.csv, splits_1.csv and so on with {option}.",
        )
    return dict(sorted(tables.items()))


def _sides(table: Table) -> tuple[str, list[str], list[str]]:
    """The scored column, its names, and the names in the others. Beside `test`, `val` is part of training."""
    places = {key: place for place, key in enumerate(map(plain_name, table.header)) if key in ("train", *_SCORED)}
    cells = table.read(places.values(), places.values())
    names = {key: list(cells[place].dropna()) for key, place in places.items()}
    if (column := next((key for key in _SCORED if names.get(key)), None)) is None:
        text = f"{table.name} has no column val or test that lists the patients whom its fold scores."
        raise FlowSurvError(text, option=_OPTION)
    scored = names.pop(column)
    # Some files repeat val as test.
    return column, scored, [name for others in names.values() if others != scored for name in others]
