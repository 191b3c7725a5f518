"""Clinical tables, as one row a patient with follow-up in months."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.cohorts.clinical import FACTS, parse_fact
from flowsurv.cohorts.columns import MONTHS, column_key, find_roles, time_unit_in
from flowsurv.cohorts.outcomes import Outcomes
from flowsurv.errors import FlowSurvError
from flowsurv.files.tables import MISSING, Table, from_text, is_summary, numbers
from flowsurv.genes.names import stated_kind
from flowsurv.identifiers import barcode

_PRIMARY = "diagnosis_is_primary_disease"


def read_patients(
    paths: Path | Sequence[Path],
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    usual_unit: str | None = "months",
) -> tuple[pd.DataFrame, list[str]]:
    """Patients by id, sorted, with `time`, a boolean `event` and the optional columns; and a note a dropped row.

    `columns` names the column for a role. `usual_unit` is that of a column called just `time`, as in patients.csv.
    """
    stated = time_unit_in(time_unit) if time_unit else None
    if time_unit and not stated:
        raise FlowSurvError(f"The time unit '{time_unit}' is not known. Give one of: {', '.join(MONTHS)}.")
    paths = [paths] if isinstance(paths, Path) else paths
    notes: list[str] = []
    tables = [Table(path) for path in paths]
    source = " and ".join(path.name for path in paths)
    headers = {column_key(name): name for table in tables for name in table.header if not stated_kind(name)}
    roles = find_roles(list(headers), columns or {}, source)
    rows = pd.concat([_rows(table, roles, notes) for table in tables]).astype(object)
    spelling = {name.casefold(): name for name in reversed(rows.index)}
    rows.index = pd.Index([spelling[name.casefold()] for name in rows.index], name="case_id")

    outcomes = Outcomes(rows, roles, headers, source)
    event, event_keys = outcomes.events()
    time, origin = outcomes.months(event, event_keys, stated, usual_unit)
    patients = pd.DataFrame({"time": time, "event": event})
    if roles["fold"]:
        patients["fold"] = outcomes.per_patient(numbers(rows[roles["fold"]], source).iloc[:, 0], "the fold")
    for name in FACTS:
        if roles[name]:
            patients[name] = (
                pd.concat([_fact(name, key, outcomes, notes) for key in roles[name]]).groupby(level=0).first()
            )
    if roles["type"]:
        patients["type"] = rows[roles["type"][0]].groupby(level=0).first()

    reasons = np.select(
        [event.isna(), time.isna(), time < 0], ["no vital status", "no follow-up time", "a negative time"], ""
    )
    notes += [
        f"{case_id} is left out: {reason}." for case_id, reason in zip(patients.index, reasons, strict=True) if reason
    ]
    notes.append(
        f"Follow-up was read from {origin}, and deaths from {' and '.join(headers[key] for key in event_keys)}."
    )
    patients = patients[reasons == ""]
    if "fold" in patients:
        if (wrong := patients["fold"] % 1 != 0).any():
            raise FlowSurvError(
                f"In {source}, patient {wrong.idxmax()} has no whole-numbered fold. "
                "Give every patient one, or remove the column."
            )
        patients = patients.astype({"fold": int})
    return patients.astype({"event": bool}), notes


def _rows(table: Table, roles: dict[str, list[str]], notes: list[str]) -> pd.DataFrame:
    """The text of the columns that have a role, by patient id."""
    name, keys = table.path.name, [column_key(header) for header in table.header]
    ids = next((keys.index(key) for key in roles["id"] if key in keys and (key or not keys[0])), None)
    if ids is None:
        table.read([0])
        raise FlowSurvError(
            f"No column of {name} holds the patient ids (it has {', '.join(table.header[:12])}). "
            "Name it with --column id=NAME."
        )
    wanted = {_PRIMARY, *(key for role, found in roles.items() if role != "id" for key in found)}
    places = [place for place, key in enumerate(keys) if key in wanted and place != ids]
    if repeated := [table.header[place] for place in places if keys.count(keys[place]) > 1]:
        raise FlowSurvError(f"{name} has more than one '{repeated[0]}' column. Keep one.")
    rows = table.read([ids, *places], [ids, *places])
    case_ids = rows.pop(ids)
    rows = rows.mask(rows.isin(MISSING)).set_axis([keys[place] for place in places], axis=1)
    notes += [f"Data row {row + 1} of {name} is left out: no patient id." for row in rows.index[case_ids.isna()]]
    # GDC lists a patient's other cancers as further rows, and its Biotab files have two more header rows.
    keep = (
        case_ids.notna()
        & ~case_ids.map(is_summary).astype(bool)
        & ~case_ids.str.match("CDE_ID|bcr_patient_barcode", na=False)
    )
    if _PRIMARY in rows:
        keep &= ~rows[_PRIMARY].astype(str).str.lower().eq("false")
    if not keep.any():
        raise FlowSurvError(f"{name} has a header but no patients.")
    return rows[keep].set_axis(
        [(text[:4].upper() == "TCGA" and barcode(text)) or from_text(text) for text in case_ids[keep]]
    )


def _fact(name: str, key: str, outcomes: Outcomes, notes: list[str]) -> pd.Series:
    """One column's values by patient. A few that are not understood, or that differ between rows, become unknown."""
    cells, header = outcomes.rows[key].dropna(), outcomes.headers[key]
    if key == "is_female":
        cells = (
            cells.str.lower()
            .str.replace(r"^(1(\.0)?|true)$", "female", regex=True)
            .replace(r"^(0(\.0)?|false)$", "male", regex=True)
        )
    if name == "age" and cells.str.fullmatch(r"\d{4,5}(\.0)?").mean() > 0.5:  # GDC's age_at_diagnosis is in days.
        cells = cells.map(lambda cell: f"{float(cell) / 365.25:.2f}" if cell.replace(".", "", 1).isdecimal() else cell)
    parsed, problems = {}, {}
    for text in cells.unique():
        try:
            parsed[text] = parse_fact(name, text)
        except FlowSurvError as error:
            problems[text] = error
    strange = cells[cells.isin(list(problems))]
    if len(strange) > len(cells) / 2:
        raise FlowSurvError(
            f"In {outcomes.source}, patient {strange.index[0]}: {problems[strange.iloc[0]]} "
            f"To do without {header}, add --column {name}=none."
        )
    notes += dict.fromkeys(
        f"The {header} of {who}, '{text}', is not understood and counts as unknown." for who, text in strange.items()
    )
    repeats = cells.map(parsed).astype(float).groupby(level=0)
    differs = repeats.nunique() > 1
    notes += [f"The {header} of {who} differs between rows and counts as unknown." for who in differs.index[differs]]
    return repeats.first().mask(differs)
