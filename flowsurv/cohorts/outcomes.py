"""Who had the event and when, from the ways that clinical tables say it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from flowsurv.cohorts.clinical_table import ClinicalTable
from flowsurv.cohorts.columns import MONTHS, time_unit_in
from flowsurv.cohorts.covariates import as_number
from flowsurv.cohorts.endpoints import OF_DEATH, Endpoint
from flowsurv.cohorts.outcome_columns import Roles
from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.tables import numbers
from flowsurv.identifiers import barcode

MAX_MONTHS = 1200
# Case series write NED (no evidence of disease), AWD (alive with it), DOD (dead of it) and DOC (dead of other causes).
_ALIVE = r"alive|living|censored|lost to follow[- ]?up|ned|awd"
_DEAD = r"dead|deceased|died|death"
_FREE = r"censored|(disease|progression|relapse|recurrence|tumou?r)[- ]?free|(no|not) (progress|relaps|recur)\w+"
_RETURNED = r"((progress|relaps|recur)\w+/?)+"
# For each endpoint, the words for an event and the words for none.
_WORDS = {
    "os": (rf"({_DEAD})(\W.*)?|do[dc]", rf"({_ALIVE})(\W.*)?"),
    "dss": (rf"({_DEAD}) (of|from) (the )?disease|dod", rf"({_ALIVE})(\W.*)?|({_DEAD}) (of|from) other causes?|doc"),
} | dict.fromkeys(("pfi", "pfs", "dfs"), (_RETURNED, _FREE))
_YES = dict.fromkeys(("1", "true", "yes", "y"), 1.0) | dict.fromkeys(("0", "false", "no", "n"), 0.0)
# cBioPortal writes the flag before the word, for every endpoint.
_FLAG = re.compile(r"^([01]):.*")
_VAGUE = ("os", "status")
_NUMERIC_DATE = r"^(\d\d?)([./-])(\d\d?)[./-]\d{2,4}\b"
_UNIT = Option("time_unit")


@dataclass(frozen=True)
class Outcomes:
    """Reads one endpoint from the columns in `roles`."""

    table: ClinicalTable
    roles: Roles
    endpoint: Endpoint

    def events(self) -> tuple[pd.Series, list[str]]:
        """1 for an event, 0 for censored, NaN for unknown; and the keys of the columns that said so."""
        table, said, given = self.table, {}, self.roles["event"] + self.roles["censored"]
        for key in given:
            cells = table.rows[key]
            meant = cells.map({cell: self._meaning(cell, key) for cell in cells.dropna().unique()}).astype(float)
            if not (strange := cells.notna() & meant.isna()).any():
                said[key] = table.per_patient(meant, table.headers[key])
            elif key not in _VAGUE or len(given) == 1:
                flags = "0 for a {}, and 1" if key in self.roles["censored"] else "1 for a {}, and 0"
                raise FlowSurvError(
                    f"In {table.source}, patient {strange.idxmax()} has '{cells[strange].iloc[0]}' for "
                    f"{table.headers[key]}. Write {flags.format(self.endpoint.event)} for censored.",
                    option=Option("columns", "event"),
                    remedy="If another column holds that, name it with {option}.",
                )
        ends = self.roles["death"]
        if not said and ends and table.chosen.get("event") == []:
            return self.dated().astype(float), ends
        if not said:
            remedy = f"Name it with {{option}}, or as the role censored if 1 means no {self.endpoint.event}."
            remedy += f" Give none there if an empty {table.spelled(ends)} means that there was none." * bool(ends)
            raise table.ask(f"says who {self.endpoint.happened}", "event", remedy)
        if (events := self._agreed(said, "event", 0)).isna().all():
            raise FlowSurvError(
                f"In {table.source}, {table.spelled(said)} is empty, so it is not known who {self.endpoint.happened}.",
                option=Option("columns", "event"),
                remedy="Fill it in, or name another column with {option}.",
            )
        return events, list(said)

    def dated(self) -> pd.Series:
        """Whether each patient has a time for the event itself."""
        return self.table.rows[self.roles["death"]].notna().any(axis=1).groupby(level=0).any()

    def _meaning(self, cell: str, key: str) -> float:
        flag = number if (number := as_number(cell)) in (0, 1) else _YES.get(_FLAG.sub(r"\1", cell.lower()))
        if flag is not None:
            return 1 - flag if key in self.roles["censored"] else flag
        happened, spared = (re.fullmatch(words, cell.lower()) for words in _WORDS[self.endpoint.name])
        return 0.0 if spared else 1.0 if happened else np.nan

    def months(self, happened: pd.Series, stated: str | None, usual: str | None) -> tuple[pd.Series, list[str], str]:
        """Follow-up, the keys of its columns, and the unit that was read, if there is just one.

        `stated` is the unit of a column whose header gives none, and `usual` that of one that is called just `time`.
        """
        table, keys = self.table, self.roles["time"]
        units = {key: unit for key in keys if (unit := time_unit_in(key))}
        if keys and not units and (unit := stated or self._unit_of_tcga(keys[0])):
            units = {keys[0]: unit}
        elif usual and "time" in keys:
            units["time"] = stated or usual
        if units:
            said = {key: table.per_patient(self._months(key, unit), table.headers[key]) for key, unit in units.items()}
            return self._agreed(said, "time", 1.5), list(units), next(iter(units.values()))
        if self.roles["last"]:
            events, last = (self._times(self.roles[role], stated) for role in ("death", "last"))
            death = events.max() if self.endpoint.name in OF_DEATH else events.min()
            last = last.max()
            ends = self.roles["death"] + self.roles["last"]
            return (death if self.roles["death"] else last).where(happened == 1, last), ends, ""
        if keys:
            raise self._which_unit(keys[0])
        remedy = "Name it with {option}, or name the columns of dates as the roles start, death and last."
        raise table.ask(f"gives the follow-up time of {self.endpoint.curve.lower()}", "time", remedy)

    def _unit_of_tcga(self, key: str) -> str | None:
        """TCGA-CDR and Xena count `OS.time` and its like in days. Times that cannot be months confirm it."""
        times = pd.to_numeric(self.table.rows[key], errors="coerce")
        is_theirs = re.fullmatch(r"\w{2,3}_time", key) and all(map(barcode, self.table.ids))
        return "days" if is_theirs and times.max() > MAX_MONTHS else None

    def _months(self, key: str, unit: str) -> pd.Series:
        cells, header, source = self.table.rows[key], self.table.headers[key], self.table.source
        pointed = cells[cells.str.contains(r"[.,]", na=False)]
        if unit == "days" and len(pointed) and pointed.str.fullmatch(r"[1-9]\d?\.\d{3}").all():
            raise FlowSurvError(
                f"In {source}, the point in '{pointed.iloc[0]}' days could mark decimals or thousands. "
                "Save the numbers with no thousands separator."
            )
        months = (numbers(cells.to_frame(header), source)[header] * MONTHS[unit]).round(6)
        if (late := months > MAX_MONTHS).any():
            raise FlowSurvError(
                f"In {source}, patient {late.idxmax()} has a time above {MAX_MONTHS} months, if {header} is in {unit}.",
                kind="which-time-unit",
                option=_UNIT,
                remedy="If it is not, give its unit in the header or with {option}.",
            )
        return months

    def _times(self, keys: list[str], stated: str | None) -> SeriesGroupBy:
        """Each patient's months to these times or dates. GDC has a row for each follow-up."""
        table = self.table
        found = [pd.Series(np.nan, table.rows.index)]
        for key in keys:
            if unit := time_unit_in(key) or (None if self.roles["start"] else stated):
                found.append(self._months(key, unit))
            elif self.roles["start"]:
                start = table.per_patient(self._dates(self.roles["start"][0]), "the start").reindex(table.rows.index)
                found.append(((self._dates(key) - start).dt.days * MONTHS["days"]).round(6))
            elif "date" in key:
                raise table.ask("gives the date of diagnosis", "start")
            else:
                raise self._which_unit(key)
        return pd.concat(found).groupby(level=0)

    def _dates(self, key: str) -> pd.Series:
        """The order of day and month is the one that every date in the table allows."""
        rows, source = self.table.rows, self.table.source
        keys = [name for role in ("start", "death", "last") for name in self.roles[role]]
        parts = pd.Series(rows[keys].to_numpy().ravel()).dropna().astype(str).str.extract(_NUMERIC_DATE).dropna()
        day_first, month_first = (
            (parts[0].astype(int) > 12).any() or (parts[1] == ".").any(),
            (parts[2].astype(int) > 12).any(),
        )
        if len(parts) and day_first == month_first:
            raise FlowSurvError(f"The dates in {source} may have the day or the month first. Write them as 2020-12-31.")
        cells = rows[key]
        dates = pd.to_datetime(cells, format="mixed", errors="coerce", utc=True)
        if day_first:
            swapped = pd.to_datetime(cells, format="mixed", errors="coerce", utc=True, dayfirst=True)
            dates = swapped.where(cells.str.match(_NUMERIC_DATE, na=False), dates)
        if (bad := cells.notna() & (dates.isna() | cells.str.fullmatch(r"\d{1,7}", na=False))).any():
            raise FlowSurvError(
                f"In {source}, patient {bad.idxmax()} has '{cells[bad].iloc[0]}' for {self.table.headers[key]}. "
                "Write dates as 2020-12-31."
            )
        return dates

    def _agreed(self, said: dict[str, pd.Series], role: str, tolerance: float) -> pd.Series:
        values = pd.DataFrame(said)
        if (differs := values.max(axis=1) - values.min(axis=1) > tolerance + 0.02 * values.min(axis=1)).any():
            row = values.loc[differs.idxmax()]
            raise FlowSurvError(
                f"In {self.table.source}, the columns {self.table.spelled([row.idxmin(), row.idxmax()])} "
                f"contradict each other for patient {row.name}.",
                kind="which-column",
                option=Option("columns", role),
                remedy="Correct one, or choose with {option}.",
            )
        return values.bfill(axis=1).iloc[:, 0]

    def _which_unit(self, key: str) -> FlowSurvError:
        longest = pd.to_numeric(self.table.rows[key], errors="coerce").max()
        hint = " They look like days." if longest > MAX_MONTHS else ""
        return FlowSurvError(
            f"In {self.table.source}, {self.table.headers[key]} holds the follow-up times"
            f"{f', up to {longest:g}' * bool(longest > 0)}.{hint} Are they days, months or years?",
            kind="which-time-unit",
            option=_UNIT,
            remedy="Say so in its header or with {option}.",
        )
