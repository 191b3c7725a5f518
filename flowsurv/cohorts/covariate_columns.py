"""The covariates in a clinical table: what kind each column is, and each patient's value in words."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from flowsurv.cohorts.clinical import LEVELS, is_unknown
from flowsurv.cohorts.clinical_table import ClinicalTable
from flowsurv.cohorts.columns import column_key
from flowsurv.cohorts.covariates import Covariate, Covariates, as_number, level_key
from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.files.tables import from_text, numbers
from flowsurv.genes.profiles import some

MAX_LEVELS = 20
AS_CATEGORY = ":category"
"""After a header, this makes a category of a column of numeric codes."""

_FEW_NUMBERS = 5
# The columns of a table of results, beside which a covariate's column will stand.
_TAKEN = ("case_id", "time", "event", "fold", "type", "inputs", "observed", "risk", "percentile", "group", "median")
_OPTION = Option("covariates")
_LATER = re.compile(r"recur|relaps|progress|new_tumou?r|tumou?r_status|death|outcome|response|follow_?up")


def covariate_keys(asked: Iterable[str], known: Iterable[Covariate] = ()) -> list[str]:
    """The keys of the columns that may hold these covariates."""
    names = [name for one in known if one.name not in LEVELS for name in (one.name, one.label)]
    return list(dict.fromkeys(column_key(name.removesuffix(AS_CATEGORY)) for name in [*asked, *names]))


def infer_covariate(header: str, cells: pd.Series) -> Covariate:
    """Numbers with more than two values make a number. Anything else is a category."""
    label = from_text(header.removesuffix(AS_CATEGORY))
    name = column_key(label)
    written = [from_text(str(cell).strip()) for cell in cells.dropna().unique()]
    levels = {level_key(text): text for text in reversed(written) if not is_unknown(text)}
    count = sum(as_number(text) is not None for text in levels.values())
    is_number = count > 2 and (count == len(levels) or count > max(_FEW_NUMBERS, len(levels) / 2))
    if is_number and not header.endswith(AS_CATEGORY):
        is_taken = name in (*_TAKEN, *LEVELS) or name.startswith("survival_")
        return Covariate(name=f"covariate_{name}" if is_taken else name, label=label, kind="number")
    # These words mean "not known" elsewhere, but here no treatment, and a negative test.
    levels |= {level_key(text): text for text in written if text.lower() == "none" or (text == "-" and "+" in written)}
    if len(levels) > MAX_LEVELS:
        raise FlowSurvError(
            f"The covariate {label} has {len(levels)} different values, past the limit of {MAX_LEVELS} for a category.",
            option=_OPTION,
            remedy="Merge its rare values, or leave it out of {option}.",
        )
    name = f"covariate_{name}" if name in LEVELS else name
    return Covariate(name=name, label=label, kind="category", levels=sorted(levels.values(), key=str.casefold))


def find_covariates(
    table: ClinicalTable, asked: Sequence[str], known: Covariates, notes: list[Note]
) -> list[tuple[Covariate, list[str]]]:
    """Each covariate with the keys of its columns: the built-in ones, a model's `known` ones, and those asked for."""
    built_in = {name: table.roles[name] for name in LEVELS if table.roles[name]}
    further = []
    for one in known:
        if one.name not in LEVELS:
            keys = [key for key in covariate_keys((), [one]) if key in table.headers]
            further += [(one, keys[:1]) for keys in [table.chosen.get(one.name, keys)] if keys]
    for header in asked:
        if (key := covariate_keys([header])[0]) not in table.headers:
            raise FlowSurvError(
                f"{table.source} has no column '{header}' to use as a covariate. "
                f"It has {some(list(filter(None, table.headers.values())), 12)}.",
                option=_OPTION,
                remedy="Correct {option}.",
            )
        if table.is_outcome(key) or key in table.id_keys:
            text = (
                f"{table.headers[key]} is an outcome or an id, so it cannot be a covariate: it would give the answer."
            )
            raise FlowSurvError(text, option=_OPTION, remedy="Leave it out of {option}.")
        if _LATER.search(key):
            text = f"If {table.headers[key]} became known only after the start of follow-up, it gives the answer away"
            notes.append(Note("covariate-after-start", f"{text}, and the model will look better than it is."))
        if not any(keys[0] == key for keys in [*built_in.values(), *(keys for _, keys in further)]):
            spelled = table.headers[key] + AS_CATEGORY * header.endswith(AS_CATEGORY)
            further.append((infer_covariate(spelled, table.text[key]), [key]))
    found = [(Covariate.built_in(name), keys) for name, keys in built_in.items()] + further
    for one in known:
        if not any(one.name == other.name for other, _ in found):
            text = f"{table.source} has no column for {one.name}, which the model takes. It counts as unknown."
            notes.append(
                Note("no-covariate", text, option=Option("columns", one.name), remedy="Name one with {option}.")
            )
    return found


def read_words(table: ClinicalTable, found: Iterable[tuple[Covariate, list[str]]], notes: list[Note]) -> pd.DataFrame:
    """A column for each covariate, by patient. Where a covariate has several columns, the first that knows counts."""
    columns = {
        one.name: pd.concat([_words(table, one, key, notes) for key in keys]).groupby(level=0).first()
        for one, keys in found
    }
    return pd.DataFrame(columns, index=table.ids, dtype=object)


def _words(table: ClinicalTable, one: Covariate, key: str, notes: list[Note]) -> pd.Series:
    """A few values that are not understood, or that differ between a patient's rows, become unknown."""
    header, cells = table.headers[key], _as_usual(table, one, key)
    understood = {text: one.understood(text) for text in cells.unique()}
    strange = cells[cells.isin([text for text, value in understood.items() if value is None])]
    if len(strange) > len(cells) / 2:
        raise FlowSurvError(
            f"In {table.source}, {header} is not understood as the {one.name}: patient {strange.index[0]} has "
            f"'{strange.iloc[0]}'. It needs {one.expected}.",
            kind="which-column",
            option=Option("columns", one.name),
            remedy="To do without it, give none for {option}.",
        )
    if len(strange):
        values, who = some([f"'{text}'" for text in strange.unique()]), some(list(strange.index.unique()), 3)
        text = f"In {header}, what is not understood counts as unknown: {values}, for {who}."
        notes.append(Note(f"not-understood-{one.name}", text))
    written = {text: one.written(value) for text, value in understood.items() if value is not None and pd.notna(value)}
    repeats = cells.map(written).astype(object).groupby(level=0)
    if (differs := repeats.nunique() > 1).any():
        text = f"The {header} differs between the rows of {some(list(differs.index[differs]))}, and counts as unknown."
        notes.append(Note(f"rows-differ-{one.name}", text))
    return repeats.first()[~differs].dropna()


def _as_usual(table: ClinicalTable, one: Covariate, key: str) -> pd.Series:
    """The known cells, with the codings that only a whole column or its header reveals undone."""
    cells = (table.text if one.kind == "category" else table.rows)[key].dropna().map(from_text).astype(object)
    if one.name == "sex" and key == "is_female":
        return cells.str.lower().replace({r"^(1(\.0)?|true)$": "female", r"^(0(\.0)?|false)$": "male"}, regex=True)
    if one.name == "age" and cells.str.fullmatch(r"\d{4,5}(\.0)?").mean() > 0.5:  # GDC's age_at_diagnosis is in days.
        return cells.map(lambda cell: f"{days / 365.25:.2f}" if (days := as_number(cell)) else cell)
    if one.kind == "number":  # This refuses a comma that could mark decimals or thousands.
        numbers(cells[cells.map(as_number).notna()].to_frame(table.headers[key]), table.source)
    return cells
