"""Who died and when, from the ways that clinical tables say it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flowsurv.cohorts.columns import MONTHS, time_unit_in
from flowsurv.errors import FlowSurvError
from flowsurv.files.tables import numbers

MAX_MONTHS = 1200
_DIED = dict.fromkeys(("dead", "deceased", "died", "death", "1:deceased"), 1.0) | dict.fromkeys(
    ("alive", "living", "censored", "0:living", "lost to follow-up"), 0.0
)
_YES = dict.fromkeys(("1", "true", "yes", "y"), 1.0) | dict.fromkeys(("0", "false", "no", "n"), 0.0)
# cBioPortal writes the flag before the word, for every endpoint.
_FLAG = re.compile(r"^([01])(?:[.,]0+|:.*)$")
_VAGUE = ("os", "status")
_NUMERIC_DATE = r"^(\d\d?)([./-])(\d\d?)[./-]\d{2,4}\b"


@dataclass(frozen=True)
class Outcomes:
    """Reads the text of `rows`, which are indexed by patient and may repeat one. `headers` spells each column's key."""

    rows: pd.DataFrame
    roles: dict[str, list[str]]
    headers: dict[str, str]
    source: str

    def per_patient(self, values: pd.Series, what: str) -> pd.Series:
        repeats = values.groupby(level=0)
        if (differs := repeats.nunique() > 1).any():
            raise FlowSurvError(
                f"In {self.source}, patient {differs.idxmax()} has several rows that disagree on {what}. Keep one."
            )
        return repeats.first()

    def events(self) -> tuple[pd.Series, list[str]]:
        """1 for a death, 0 for censored, NaN for unknown; and the columns that said so."""
        said = {}
        for role in ("event", "censored"):
            for key in self.roles[role]:
                words = self.rows[key].str.lower()
                flags = words.str.replace(_FLAG, r"\1", regex=True).map(_YES).astype(float)
                died = words.map(_DIED).astype(float).fillna(flags if role == "event" else 1 - flags)
                if not (strange := words.notna() & died.isna()).any():
                    said[key] = self.per_patient(died, self.headers[key])
                elif key not in _VAGUE or len(self.roles["event"] + self.roles["censored"]) == 1:
                    raise FlowSurvError(
                        f"In {self.source}, patient {strange.idxmax()} has '{self.rows[key][strange].iloc[0]}' for "
                        f"{self.headers[key]}. Write 1 or Dead for a death, and 0 or Alive for censored."
                    )
        if not said:
            raise self._ask("says who died", "event=NAME (1 = died) or --column censored=NAME (1 = alive)")
        return self._agreed(said, "event", 0), list(said)

    def months(self, died: pd.Series, used: list[str], stated: str | None, usual: str | None) -> tuple[pd.Series, str]:
        """Follow-up, and where it was read. `stated` is the user's unit, and `usual` that of a column called `time`."""
        keys = [key for key in self.roles["time"] if key not in used]
        units = {key: unit for key in keys if (unit := time_unit_in(key))}
        if keys and stated and not units:
            units = {keys[0]: stated}
        elif usual and "time" in keys:
            units["time"] = stated or usual
        if units:
            if stated and stated not in units.values():
                raise FlowSurvError(
                    f"The header {self.headers[next(iter(units))]} is not in {stated}. Leave out --time-unit."
                )
            said = {key: self.per_patient(self._months(key, unit), self.headers[key]) for key, unit in units.items()}
            first = next(iter(units))
            return self._agreed(said, "time", 1.5), f"{self.headers[first]}, in {units[first]}"
        if self.roles["last"]:
            death, last = (self._latest(self.roles[role], stated) for role in ("death", "last"))
            ends = [self.headers[key] for key in self.roles["death"] + self.roles["last"]]
            return (death if self.roles["death"] else last).where(died == 1, last), " and ".join(ends)
        if keys:
            raise self._which_unit(keys[0])
        raise self._ask("gives the follow-up time", "time=NAME, or the dates with start=, death= and last=")

    def _months(self, key: str, unit: str) -> pd.Series:
        cells = self.rows[[key]].set_axis([self.headers[key]], axis=1)
        pointed = self.rows[key][self.rows[key].str.contains(r"[.,]", na=False)]
        if unit == "days" and len(pointed) and pointed.str.fullmatch(r"[1-9]\d?\.\d{3}").all():
            raise FlowSurvError(
                f"In {self.source}, the point in '{pointed.iloc[0]}' days could mark decimals or thousands. "
                "Save the numbers with no thousands separator."
            )
        months = (numbers(cells, self.source).iloc[:, 0] * MONTHS[unit]).round(6)
        if (late := months > MAX_MONTHS).any():
            raise FlowSurvError(
                f"In {self.source}, patient {late.idxmax()} has a time above {MAX_MONTHS} months. "
                f"If {self.headers[key]} is not in {unit}, give its unit in the header or with --time-unit."
            )
        return months

    def _latest(self, keys: list[str], stated: str | None) -> pd.Series:
        """Months to the latest of these times or dates. GDC has a row for each follow-up."""
        found = [pd.Series(np.nan, self.rows.index)]
        for key in keys:
            if unit := time_unit_in(key) or (None if self.roles["start"] else stated):
                found.append(self._months(key, unit))
            elif self.roles["start"]:
                start = self.per_patient(self._dates(self.roles["start"][0]), "the start").reindex(self.rows.index)
                found.append(((self._dates(key) - start).dt.days * MONTHS["days"]).round(6))
            elif "date" in key:
                raise self._ask("gives the date of diagnosis", "start=NAME")
            else:
                raise self._which_unit(key)
        return pd.concat(found).groupby(level=0).max()

    def _dates(self, key: str) -> pd.Series:
        """The order of day and month is the one that every date in the table allows."""
        keys = [name for role in ("start", "death", "last") for name in self.roles[role]]
        parts = pd.Series(self.rows[keys].to_numpy().ravel()).dropna().astype(str).str.extract(_NUMERIC_DATE).dropna()
        day_first, month_first = (
            (parts[0].astype(int) > 12).any() or (parts[1] == ".").any(),
            (parts[2].astype(int) > 12).any(),
        )
        if len(parts) and day_first == month_first:
            raise FlowSurvError(
                f"The dates in {self.source} may have the day or the month first. Write them as 2020-12-31."
            )
        cells = self.rows[key]
        dates = pd.to_datetime(cells, format="mixed", errors="coerce", utc=True)
        if day_first:
            swapped = pd.to_datetime(cells, format="mixed", errors="coerce", utc=True, dayfirst=True)
            dates = swapped.where(cells.str.match(_NUMERIC_DATE, na=False), dates)
        if (bad := cells.notna() & (dates.isna() | cells.str.fullmatch(r"\d{1,7}", na=False))).any():
            raise FlowSurvError(
                f"In {self.source}, patient {bad.idxmax()} has '{cells[bad].iloc[0]}' for {self.headers[key]}. "
                "Write dates as 2020-12-31."
            )
        return dates

    def _agreed(self, said: dict[str, pd.Series], role: str, tolerance: float) -> pd.Series:
        table = pd.DataFrame(said)
        if (differs := table.max(axis=1) - table.min(axis=1) > tolerance + 0.02 * table.min(axis=1)).any():
            row = table.loc[differs.idxmax()]
            raise FlowSurvError(
                f"In {self.source}, the columns {self.headers[row.idxmin()]} and {self.headers[row.idxmax()]} "
                f"contradict each other for patient {row.name}. Correct one, or choose with --column {role}=NAME."
            )
        return table.bfill(axis=1).iloc[:, 0]

    def _ask(self, what: str, option: str) -> FlowSurvError:
        names = ", ".join(list(self.headers.values())[:12]) + (", …" if len(self.headers) > 12 else "")
        return FlowSurvError(f"No column of {self.source} {what} (it has {names}). Name it with --column {option}.")

    def _which_unit(self, key: str) -> FlowSurvError:
        return FlowSurvError(
            f"Is {self.headers[key]} in {self.source} in days, months or years? "
            "Say so in its header or with --time-unit."
        )
