"""Clinical tables, as one row a patient with follow-up in months."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from flowsurv.cohorts.clinical_table import ClinicalTable
from flowsurv.cohorts.columns import MONTHS, endpoint_in, time_unit_in
from flowsurv.cohorts.covariate_columns import covariate_keys, find_covariates, read_words
from flowsurv.cohorts.covariates import Covariates
from flowsurv.cohorts.endpoints import ENDPOINTS, Endpoint, endpoint_named
from flowsurv.cohorts.outcome_columns import OutcomeColumns
from flowsurv.cohorts.outcomes import Outcomes
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.tables import Source, from_text, numbers
from flowsurv.genes.gene_files import list_files
from flowsurv.genes.hgnc import human_genes
from flowsurv.genes.profiles import some
from flowsurv.identifiers import Roster, as_names

Sources: TypeAlias = Source | Iterable[Source]
_NONE = Covariates([])
_LISTED = 40


class Patients(NamedTuple):
    rows: pd.DataFrame
    """By id, sorted: `time`, a boolean `event`, the covariates' columns, and any `fold` and `type`."""
    notes: list[Note]
    endpoint: Endpoint
    covariates: Covariates
    roster: Roster
    headers: list[str]
    """Of the columns that were read, or that hold another outcome."""


def as_list(sources: Sources) -> list[Source]:
    """Each table that is given, and each in the folders that are given."""
    if isinstance(sources, Mapping | pd.Series):
        raise FlowSurvError("Give a clinical table as a file, or as a DataFrame with one row a patient.")
    given = [sources] if isinstance(sources, str | Path | pd.DataFrame) else sources
    return [table for one in given for table in ([one] if isinstance(one, pd.DataFrame) else list_files(one))]


def covariate_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Those of `Patients.rows` that hold covariates."""
    return rows.drop(columns=["time", "event", "fold", "type"], errors="ignore")


def unit_named(time_unit: str | None) -> str | None:
    """The standard spelling of a user's unit of time."""
    if time_unit and not time_unit_in(time_unit):
        text = f"The time unit '{time_unit}' is not known. The units are {', '.join(MONTHS)}."
        raise FlowSurvError(text, option=Option("time_unit"), remedy="Give one of them with {option}.")
    return time_unit_in(time_unit or "")


def read_patients(
    sources: Sources,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    *,
    endpoint: str | None = None,
    covariates: Sequence[str] = (),
    outcomes: bool = True,
) -> Patients:
    """`columns` names the column for a role, and `covariates` the columns to read beside age, sex, stage and grade."""
    covariates = as_names(covariates)
    table = ClinicalTable(as_list(sources), columns, covariate_keys(covariates))
    found = OutcomeColumns(table)
    chosen = found.endpoint(endpoint_named(endpoint) if endpoint else None)
    return patients_in(found, chosen if outcomes else None, covariates, time_unit=unit_named(time_unit))


def patients_in(
    found: OutcomeColumns,
    endpoint: Endpoint | None,
    asked: Sequence[str] = (),
    known: Covariates = _NONE,
    *,
    time_unit: str | None = None,
    remembered_unit: str | None = None,
    usual_unit: str | None = None,
) -> Patients:
    """With no `endpoint`, no outcome is read. `known` are the covariates of a model that is to score the patients.

    `time_unit` must agree with the header. The other units serve a header that gives none: see `Outcomes.months`.
    """
    table, notes = found.table, list[Note]()
    read = [f"Patient ids were read from {table.spelled(table.id_keys)}"]
    rows, used = pd.DataFrame(index=table.ids), [*table.id_keys, *table.roles["fold"], *table.roles["type"]]
    if endpoint:
        outcomes = _outcomes(found, endpoint)
        rows["event"], event_keys = outcomes.events()
        time, time_keys, unit = outcomes.months(rows["event"], time_unit or remembered_unit, usual_unit)
        if endpoint.name == "pfs" and outcomes.roles["death"] and not unit:
            died, death_keys = _died_without_progression(found, outcomes, rows["event"])
            time = outcomes.months(rows["event"].mask(died, 0), time_unit or remembered_unit, usual_unit)[0]
            rows["event"], event_keys = rows["event"].mask(died, 1), [*event_keys, *death_keys]
        if time_unit and unit and time_unit not in (unit, *map(time_unit_in, time_keys)):
            text = f"The header {table.spelled(time_keys[:1])} is not in {time_unit}."
            raise FlowSurvError(text, option=Option("time_unit"), remedy="Leave out {option}.")
        rows.insert(0, "time", time)
        rows = _with_outcome(rows, table.spelled(time_keys), notes)
        follow_up = f"{table.spelled(time_keys[:1])}, in {unit}" if unit else table.spelled(time_keys)
        read += [f"follow-up from {follow_up}", f"and {endpoint.events} from {table.spelled(event_keys)}"]
        used += [*time_keys, *event_keys, *outcomes.roles["start"]]
    if table.roles["fold"]:
        rows["fold"] = _folds(table, rows.index)

    columns = find_covariates(table, asked, known, notes)
    words = read_words(table, columns, notes).loc[rows.index]
    for one in known:
        if one.name in words:
            unseen = words[one.name].dropna().loc[lambda values, one=one: ~values.map(one.knows).astype(bool)]
            if len(unseen):
                text = f"No training patient had the {one.name} {some(sorted(set(unseen)))}, so it counts as unknown"
                notes.append(Note("unseen-level", f"{text} for {some(list(unseen.index))}."))
                words.loc[unseen.index, one.name] = None
    rows = pd.concat(
        [rows, *(one.encode_all(words[one.name]) for one, _ in columns), _types(table, rows.index)], axis=1
    )

    used += [key for _, keys in columns for key in keys]
    notes.append(Note("columns-read", f"{', '.join(read)}.", Severity.INFO))
    notes += _unused(table, used, Option("covariates"))
    if endpoint and (others := [name for name in found.offered() if name != endpoint.name]):
        text, remedy = f"Other endpoints in the table: {', '.join(others)}.", "To use one, name it with {option}."
        notes.append(Note("other-endpoints", text, Severity.INFO, Option("endpoint"), remedy))
    headers = [header for key, header in table.headers.items() if key in used or table.is_outcome(key)]
    schema, roster = Covariates([one for one, _ in columns]), Roster(rows.index, table.ids)
    return Patients(rows, [*table.notes, *notes], endpoint or ENDPOINTS["os"], schema, roster, headers)


def read_covariates(
    sources: Sources, covariates: Covariates, columns: Mapping[str, str] | None = None
) -> tuple[pd.DataFrame, list[Note]]:
    """A model's covariates, and `type`, by patient, from tables that need hold no outcome.

    The values are words that `Covariates.encode` reads, and NaN where they are unknown.
    """
    table, notes = ClinicalTable(as_list(sources), columns, covariate_keys((), covariates)), list[Note]()
    found = [(one, keys) for one, keys in find_covariates(table, (), covariates, notes) if one.name in covariates.names]
    words = read_words(table, found, notes)
    notes.append(Note("columns-read", f"Patient ids were read from {table.spelled(table.id_keys)}.", Severity.INFO))
    notes += _unused(table, [*table.id_keys, *table.roles["type"], *(key for _, keys in found for key in keys)])
    return words.assign(**_types(table, table.ids)), [*table.notes, *notes]


def _unused(table: ClinicalTable, used: list[str], option: Option | None = None) -> list[Note]:
    """The columns that could have been covariates. With `option`, the user can still make them so."""
    headers = [header for key, header in table.headers.items() if key and key not in used and not table.is_outcome(key)]
    if len(headers) > _LISTED:  # The table may hold the genes as well.
        headers = [header for header in headers if not human_genes().find(header)]
    text = f"These columns were not used: {some(headers, _LISTED)}."
    remedy = "To add a covariate, name it with {option}." if option else ""
    return [Note("columns-unused", text, Severity.INFO, option, remedy)] if headers else []


def _outcomes(found: OutcomeColumns, endpoint: Endpoint) -> Outcomes:
    roles = found.roles(endpoint)
    if not any(keys for role, keys in roles.items() if role != "start") and (others := found.offered()):
        raise FlowSurvError(
            f"{found.table.source} has no columns for {endpoint.curve.lower()}. "
            f"Its endpoints are: {', '.join(others)}.",
            kind="which-endpoint",
            option=Option("endpoint"),
            remedy="Choose one with {option}.",
        )
    return Outcomes(found.table, roles, endpoint)


def _died_without_progression(
    found: OutcomeColumns, outcomes: Outcomes, flagged: pd.Series
) -> tuple[pd.Series, list[str]]:
    """A date of progression says nothing of deaths, which also end progression-free survival. Other columns tell."""
    deaths = Outcomes(found.table, found.of_deaths(outcomes.roles), ENDPOINTS["os"])
    died, keys = deaths.dated(), deaths.roles["death"]
    if deaths.roles["event"] or deaths.roles["censored"]:
        status, keys = deaths.events()
        died |= status == 1
    # A 1 under "Progression" is a progression whose date is missing. Under "PFS event", it may be the death.
    counts_deaths = any(endpoint_in(key) == "pfs" for key in outcomes.roles["event"] + outcomes.roles["censored"])
    return died & ~outcomes.dated() & (flagged.eq(0) | counts_deaths), keys


def _with_outcome(rows: pd.DataFrame, time_header: str, notes: list[Note]) -> pd.DataFrame:
    time, censored = rows["time"], rows["event"] == 0
    if censored.sum() > 2 and time[censored].isna().all():
        raise FlowSurvError(
            f"{time_header} is empty for every censored patient, so only those with an event would be left.",
            option=Option("columns", "time"),
            remedy="Name a column that has everyone's follow-up with {option}.",
        )
    causes = [rows["event"].isna(), time.isna(), time < 0]
    reasons = pd.Series(np.select(causes, ["no outcome", "no follow-up time", "a negative time"], ""), rows.index)
    for reason, ids in rows.groupby(reasons).groups.items():
        notes += [left_out(list(ids), str(reason))] if reason else []
    return rows[reasons == ""].astype({"event": bool})


def left_out(ids: list[str], reason: str) -> Note:
    """One note for all the patients who are left out for one reason."""
    who = f"{ids[0]} is" if len(ids) == 1 else f"{len(ids):,} patients are"
    return Note(f"left-out: {reason}", f"{who} left out: {reason}{f' ({some(ids, 10)})' * (len(ids) > 1)}.")


def _folds(table: ClinicalTable, ids: pd.Index) -> pd.Series:
    folds = table.per_patient(numbers(table.rows[table.roles["fold"]], table.source).iloc[:, 0], "the fold")[ids]
    if (wrong := folds % 1 != 0).any():
        raise FlowSurvError(
            f"In {table.source}, patient {wrong.idxmax()} has no whole-numbered fold. "
            "Give every patient one, or remove the column."
        )
    return folds.astype(int)


def _types(table: ClinicalTable, ids: pd.Index) -> pd.DataFrame:
    """The column `type`, or no column."""
    cells = table.rows[table.roles["type"][:1]].map(from_text, na_action="ignore")
    return (
        cells.set_axis(["type"][: cells.shape[1]], axis=1)
        .groupby(level=0)
        .first()
        .reindex(ids)
        .dropna(axis=1, how="all")
    )
