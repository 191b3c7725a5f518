"""`patients.csv`: one row a patient, with follow-up in months."""

from pathlib import Path

import pandas as pd

from flowsurv.cohorts.clinical import FACTS, parse_facts
from flowsurv.errors import FlowSurvError
from flowsurv.tables import numbers, plain_name, read_table

MAX_MONTHS = 1200
_EVENT_WORDS = {"true": "1", "yes": "1", "dead": "1", "deceased": "1"} | dict.fromkeys(
    ("false", "no", "alive", "living", "censored"), "0"
)


def read_patients(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Patients by id, sorted, with `time`, a boolean `event` and the optional columns; and a note a dropped row."""
    table = read_table(path).rename(columns=plain_name)
    for name in ("case_id", "time", "event"):
        if list(table.columns).count(name) != 1:
            raise FlowSurvError(
                f"{path.name} needs one '{name}' column; it has {', '.join(table.columns[:12])}. "
                "The columns are case_id, time (months) and event (1 = died, 0 = censored)."
            )
    if table["case_id"].isna().any():
        raise FlowSurvError(f"Data row {table['case_id'].isna().argmax() + 1} of {path.name} has no case_id.")
    table["event"] = table["event"].map(lambda cell: _EVENT_WORDS.get(str(cell).strip().lower(), str(cell)))
    columns = [name for name in ("time", "event", "fold") if name in table]
    if repeated := set(table.columns[table.columns.duplicated()]) & {*columns, *FACTS, "type"}:
        raise FlowSurvError(f"{path.name} has more than one '{repeated.pop()}' column. Keep one.")
    table = table.set_index("case_id")
    parts = [numbers(table[columns], path.name), parse_facts(table, path.name), table.filter(["type"])]
    patients = pd.concat(parts, axis=1)
    patients = patients.reset_index().drop_duplicates().set_index("case_id").sort_index()

    def refuse(wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            raise FlowSurvError(f"In {path.name}, patient {wrong.idxmax()} {problem}.")

    refuse(patients.index.to_series().str.casefold().duplicated(), "has several rows that disagree. Keep one")
    unknown = patients[["time", "event"]].isna().any(axis=1)
    notes = [f"{case_id} is left out: no time or event." for case_id in patients.index[unknown]]
    patients = patients[~unknown]
    refuse(~patients["event"].isin([0, 1]), "has an event other than 1 (died) or 0 (censored)")
    refuse(patients["time"] < 0, "has a negative time")
    refuse(patients["time"] > MAX_MONTHS, f"has a time above {MAX_MONTHS}. Times must be months, not days")
    if "fold" in patients:
        refuse(patients["fold"] % 1 != 0, "has no whole-numbered fold. Give every patient one, or remove the column")
        patients = patients.astype({"fold": int})
    return patients.astype({"event": bool}), notes
