"""The drop-downs that say how a cohort's files are read, filled with what was recognised."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from flowsurv.cohorts.clinical import LEVELS
from flowsurv.cohorts.clinical_table import ClinicalTable
from flowsurv.cohorts.columns import (
    DATED_EVENTS,
    MONTHS,
    NONE,
    OUTCOME_ROLES,
    column_key,
    keys_named,
    outcome_role,
    time_unit_in,
)
from flowsurv.cohorts.covariate_columns import AS_CATEGORY
from flowsurv.cohorts.endpoints import ENDPOINTS
from flowsurv.cohorts.folder import DESCRIPTION, cohort_table, description_of
from flowsurv.cohorts.outcome_columns import OutcomeColumns
from flowsurv.dashboard import library
from flowsurv.dashboard.cohort_files import is_gene
from flowsurv.dashboard.session import kept, stamp, workspace
from flowsurv.dashboard.widgets import RNA_UNITS
from flowsurv.dashboard.wording import Controls
from flowsurv.errors import FlowSurvError, Option, Wording
from flowsurv.slides.encoders.presets import PRESETS

_ROLES = {"id": "Patient id", "event": "Event", "time": "Follow-up time"}
_DATES = {"start": "Start date", "death": "Time of the event", "last": "Last contact"}
_FURTHER = {name: name.capitalize() for name in LEVELS} | {"type": "Cancer type", "fold": "Fold"}
_LABELS = _ROLES | _DATES | _FURTHER
_CODINGS = {"event": "The event happened", "censored": "Censored (no event)"}
_ONE_COLUMN, _TWO_ENDS = "One column", "Start and end"
_FIRST_ROWS, _FIRST_COLUMNS = 5, 60
_WIDTH = 170
_MANY_COLUMNS = 300
"""In a wider table, the genes are not offered in the drop-downs."""

CONTROLS = Controls(
    {f"columns.{role}": label for role, label in _LABELS.items()}
    | {"columns.censored": "Event", "endpoint": "Endpoint", "time_unit": "Time unit", "unit": "RNA unit"}
    | {"covariates": "Further covariates", "encoder": "Encoder of the bags", "mpp": "Microns per pixel"}
)


def reading_wording(folder: Path, own: Mapping[str, str]) -> Wording:
    """For a page that has its `own` controls, and leaves those for reading this cohort to the page "Your data"."""
    was_brought_in = library.is_private(folder, workspace().name)  # It then holds only the columns that were chosen.

    def wording(option: Option) -> str | None:
        if not (label := CONTROLS(option)):
            return Controls(own)(option)
        if was_brought_in and option.name in ("columns", "covariates", "endpoint"):
            return f"{label}, when you bring the files in again"
        return f"{label}, in “How it is read” on the page “Your data”"

    return wording


@dataclass
class _Recognised:
    first_rows: list[pd.DataFrame]
    headers: list[str]
    endpoint: str
    offered: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)


def _recognise(tables: Sequence[Path], columns: Mapping[str, str], endpoint: str | None) -> _Recognised:
    """As far as the tables are understood. What is wrong with them is said by the check that follows."""
    table = ClinicalTable(tables)
    first_rows = [one.head(_FIRST_ROWS).iloc[:, :_FIRST_COLUMNS] for one in table.tables]
    headers = list(table.headers.values())
    if len(headers) > _MANY_COLUMNS:
        headers = [name for name in headers if outcome_role(name) or not is_gene(name)]
    found = _Recognised(first_rows, headers, endpoint or "os")
    with suppress(FlowSurvError):
        table = ClinicalTable(tables, {role: name for role, name in columns.items() if name in (*found.headers, NONE)})
    roles = {role: keys for role, keys in table.roles.items() if role != "id"}
    with suppress(FlowSurvError):
        roles["id"] = table.id_keys
        outcomes = OutcomeColumns(table)
        found.offered, usual = outcomes.offered(), outcomes.endpoint().name
        found.endpoint = endpoint or (usual if outcomes.chosen or not found.offered else found.offered[0])
        roles |= outcomes.roles(ENDPOINTS[found.endpoint]) if found.endpoint in ENDPOINTS else {}
    found.columns = {role: table.headers[keys[0]] for role, keys in roles.items() if keys and keys[0] in table.headers}
    return found


def choose_columns(tables: Sequence[Path], prefix: str, may_lack_outcomes: bool = True) -> dict[str, Any]:
    """Returns keywords for `read_patients`. The choices are kept under names that start with `prefix`."""
    choices = workspace().choices
    for needed in (f"{prefix}.column.id", f"{prefix}.column.event"):  # Emptied, these go back to what was recognised.
        if choices.get(needed, "") is None:
            del choices[needed]
    columns, endpoint = _chosen_columns(choices, prefix), choices.get(f"{prefix}.endpoint")
    key = (stamp(*tables), repr(columns), endpoint)
    found = workspace().remembered(f"{prefix} columns", key, partial(_recognise, tables, columns, endpoint))
    for rows in found.first_rows:
        names = [f"{name}{' ' * list(rows.columns[:place]).count(name)}" for place, name in enumerate(rows.columns)]
        st.dataframe(rows.set_axis(names, axis=1), hide_index=True, row_height=26)

    def column(role: str, default: str | None = None, **options: Any) -> str | None:
        options |= {"options": found.headers, "format_func": lambda name: name or "(first column)", "width": _WIDTH}
        hint = "Choose a column" if role in _ROLES else "None"
        default = default or found.columns.get(role)
        return kept(
            st.selectbox, _LABELS[role], f"{prefix}.column.{role}", default, index=None, placeholder=hint, **options
        )

    def choose(label: str, name: str, default: str | None, labels: Mapping[str, str], **options: Any) -> Any:
        look: dict[str, Any] = {"options": list(labels), "format_func": labels.get, "width": _WIDTH}
        return kept(st.selectbox, label, f"{prefix}.{name}", default, **look | options)

    with st.container(horizontal=True):
        column("id")
        endpoints = {name: one.curve for name, one in ENDPOINTS.items()}
        endpoints |= {NONE: "No outcomes: only score them"} if may_lack_outcomes else {}
        endpoint = choose("Endpoint", "endpoint", found.endpoint, endpoints, width=250)
        if has_outcomes := endpoint != NONE:
            hint = "The column that says who had the event. If only a date of death tells, choose that."
            uncode = partial(choices.pop, f"{prefix}.coding", None)
            event = column("event", found.columns.get("censored"), on_change=uncode, help=hint)
            coding = "censored" if event and outcome_role(event) == "censored" else "event"
            pin = partial(choices.__setitem__, f"{prefix}.column.event", event)
            choose("In it, 1 or “yes” means", "coding", coding, _CODINGS, on_change=pin, width=210)
    time_unit = None
    if has_outcomes:
        with st.container(horizontal=True):
            usual = _TWO_ENDS if "last" in found.columns and "time" not in found.columns else _ONE_COLUMN
            layouts = {name: name for name in (_ONE_COLUMN, _TWO_ENDS)}
            hint = "“Start and end” takes dates, or the times until the event and until the last contact."
            layout = choose("Follow-up is given as", "layout", usual, layouts, help=hint)
            named = [column(role) or "" for role in (_DATES if layout == _TWO_ENDS else ["time"])]
            unit = next(filter(None, map(time_unit_in, named)), None)
            units = {name: name for name in MONTHS}
            choose("Time unit", "time_unit", unit, units, index=None, placeholder="Not stated", width=150)
            time_unit = choices.get(f"{prefix}.time_unit")
    with st.container(horizontal=True):
        for role in _FURTHER:
            column(role)
    taken = {*found.columns.values(), ""}
    free = [name for name in found.headers if name not in taken and not outcome_role(name)]
    hint = "Numbers or categories that are known at diagnosis, such as smoking or ER status."
    further = _several("Further covariates", f"{prefix}.covariates", free, placeholder="None", help=hint)
    columns = {role: name for role, name in columns.items() if has_outcomes or role not in OUTCOME_ROLES}
    reading = {"columns": columns, "time_unit": time_unit, "covariates": further}
    return reading | ({"endpoint": endpoint} if has_outcomes else {"outcomes": False})


def _several(label: str, name: str, offered: list[str], **options: Any) -> list[str]:
    chosen = [one for one in workspace().choices.get(name, []) if one in offered]
    workspace().choices[name] = chosen
    return kept(partial(st.multiselect, options=offered), label, name, **options)


def _chosen_columns(choices: Mapping[str, Any], prefix: str) -> dict[str, str]:
    """Only what the user changed: a role that was recognised may draw on more columns than the one that is shown."""
    chosen = {role: choices[name] for role in _LABELS if (name := f"{prefix}.column.{role}") in choices}
    columns = {role: NONE if name is None else name for role, name in chosen.items()}
    event = chosen.get("event")
    if event and (event == chosen.get("death") or any(keys_named(one, [column_key(event)]) for one in DATED_EVENTS)):
        columns |= {"death": event, "event": NONE}  # Whoever has a date there had the event.
    elif event:
        coding = choices.get(f"{prefix}.coding") or ("censored" if outcome_role(event) == "censored" else "event")
        columns[coding] = columns.pop("event")
    if layout := choices.get(f"{prefix}.layout"):
        columns |= dict.fromkeys(_DATES if layout == _ONE_COLUMN else ["time"], NONE)
    return columns


def choose_inputs(prefix: str, genes: bool, bags: bool) -> dict[str, Any]:
    """What the gene files and the bags may leave open, as keywords."""
    optional = partial(st.selectbox, index=None, placeholder="As the files say", width=_WIDTH)
    reading = {}
    if genes:
        reading["unit"] = kept(optional, "RNA unit", f"{prefix}.unit", options=RNA_UNITS)
    if bags:
        typed = partial(optional, options=["resnet50", "hipt", *PRESETS], accept_new_options=True)
        hint = "The network that turned the slides into features. Type its name if it is not listed."
        reading["encoder"] = kept(typed, "Encoder of the bags", f"{prefix}.encoder", help=hint)
    return reading


def change_reading(folder: Path, table: Path, prefix: str) -> dict[str, Any]:
    """The same drop-downs for a cohort folder, starting from how it is read now. Returns keywords for `load_cohort`."""
    description, choices = description_of(folder), workspace().choices
    before = description.reading
    start: dict[str, object] = {
        f"column.{role}": None if name == NONE else name for role, name in before.columns.items()
    }
    if "censored" in before.columns:
        start |= {"column.event": before.columns["censored"], "coding": "censored"}
    elif before.columns.get("event") == NONE:
        start["column.event"] = before.columns.get("death")
    start |= {"endpoint": description.endpoint if (folder / DESCRIPTION).exists() else None}
    start |= {"time_unit": before.time_unit, "unit": description.rna_unit, "encoder": before.encoder}
    start |= {"covariates": [name.removesuffix(AS_CATEGORY) for name in before.covariates]}
    for name, value in start.items():
        if value or name.startswith("column."):
            choices.setdefault(f"{prefix}.{name}", value)
    reading = choose_columns([table], prefix, may_lack_outcomes=False) if description.has_outcomes else {}
    if "covariates" in reading:
        as_before = {name.removesuffix(AS_CATEGORY): name for name in before.covariates}
        reading["covariates"] = [as_before.get(name, name) for name in reading["covariates"]]
    with st.container(horizontal=True):
        return reading | choose_inputs(prefix, bool(cohort_table(folder, "genes")), (folder / "bags").is_dir())
