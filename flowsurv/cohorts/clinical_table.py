"""Clinical tables as text by patient, and which of their columns plays which role."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

import pandas as pd

from flowsurv.cohorts.clinical import is_unknown
from flowsurv.cohorts.columns import DATED_EVENTS, NONE, OUTCOME_ROLES, ROLES, column_key, keys_named, outcome_role
from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.files.tables import Source, Table, from_text, is_summary
from flowsurv.genes.names import stated_kind
from flowsurv.genes.profiles import some
from flowsurv.identifiers import NORMAL_TISSUE, TISSUE_COLUMNS, barcode

_PRIMARY = "diagnosis_is_primary_disease"
_SOME_ID = re.compile(r"(\w+_)?id|mrn")


class ClinicalTable:
    """One or more tables, joined by patient. A column is known by its key: its header in a plain spelling.

    `columns` has the user's header for a role. `further` are the keys of other columns to read, which are roles too.
    """

    def __init__(
        self, sources: Sequence[Source], columns: Mapping[str, str] | None = None, further: Collection[str] = ()
    ) -> None:
        self.tables, self._further, self.notes = [Table(source) for source in sources], further, list[Note]()
        self.source = " and ".join(table.name for table in self.tables)
        every = {column_key(name): name for table in self.tables for name in table.header}
        named = {*further, *map(column_key, (columns or {}).values())}
        self.headers = {key: name for key, name in every.items() if key in named or not stated_kind(name)}
        self.chosen = {role: self._keys_chosen(role, name) for role, name in (columns or {}).items()}
        self._free = [key for key in self.headers if [key] not in self.chosen.values()]
        self.roles = {role: keys_named(role, self._free) for role in ROLES} | self.chosen
        """The keys of each role's columns, best first. The time and the event depend on the endpoint."""
        self.event_times = {event: keys_named(event, self.headers) for event in DATED_EVENTS}
        """The keys of the columns that say when each happened, whichever the endpoint counts."""
        self.outcome_roles = {key: role for key in self.headers if (role := outcome_role(self.headers[key]))}

    def _keys_chosen(self, role: str, name: str) -> list[str]:
        if role not in ROLES and role not in self._further:
            roles = ", ".join([*ROLES, *self._further])
            raise FlowSurvError(
                f"'{role}' is not a role for a column. The roles are {roles}.", option=Option("columns")
            )
        if name.lower() == NONE:
            return []
        if column_key(name) not in self.headers:
            raise self.ask(f"is called '{name}'", role, "Correct {option}.")
        return [column_key(name)]

    def ask(self, what: str, role: str, remedy: str = "Name it with {option}.") -> FlowSurvError:
        """A question about a column that was not found."""
        text = f"No column of {self.source} {what} (it has {some(list(filter(None, self.headers.values())), 12)})."
        return FlowSurvError(text, kind="which-column", option=Option("columns", role), remedy=remedy)

    def is_outcome(self, key: str) -> bool:
        found = (self.outcome_roles, *self.event_times.values(), *(self.roles[role] for role in OUTCOME_ROLES))
        return any(key in keys for keys in found)

    @cached_property
    def id_keys(self) -> list[str]:
        """For each table, the key of the column that holds its patient ids."""
        return [self._id_key(table) for table in self.tables]

    def _id_key(self, table: Table) -> str:
        """The best of the usual names, or else the one column that could hold ids. Row numbers are in doubt."""
        keys = [column_key(header) for header in table.header]
        named = keys_named("id", keys)
        if certain := [key for key in self.chosen.get("id", []) if key in keys]:
            return certain[0]
        vague = [key for key in keys if _SOME_ID.fullmatch(key)] + [""] * (keys[:1] == [""])
        places = {key: keys.index(key) for key in [*named, *vague]}
        cells = table.read({0, *places.values()}, {0, *places.values()})
        possible = [key for key, place in places.items() if _may_be_ids(cells[place].dropna(), key)]
        is_own = named[:1] == ["case_id"] and table.path.stem == "patients"  # A cohort folder's format defines it.
        if named and (named[0] in possible or is_own or not possible):
            return named[0]
        if not named and (len(possible) == 1 or "id" in possible):
            return "id" if "id" in possible else possible[0]
        doubt = ", as opposed to row numbers" * (len(possible) < len(places))
        remedy = "Name it with {option}." + " An empty name means the first column." * ("" in places)
        raise self.ask(f"is plainly the one with the patient ids{doubt}", "id", remedy)

    @cached_property
    def text(self) -> pd.DataFrame:
        """The cells as they are written, by patient id, which may repeat. Empty cells are NaN."""
        parts = [self._text_of(table, key) for table, key in zip(self.tables, self.id_keys, strict=True)]
        rows = pd.concat(parts).astype(object)
        spelling = {name.casefold(): name for name in reversed(rows.index)}
        return rows.set_axis(pd.Index([spelling[name.casefold()] for name in rows.index], name="case_id"))

    @cached_property
    def rows(self) -> pd.DataFrame:
        """As `text`, with NaN also for the cells that say that a value is not known."""
        unknown = [cell for cell in pd.unique(self.text.to_numpy().ravel()) if is_unknown(str(cell))]
        return self.text.mask(self.text.isin(unknown))

    @cached_property
    def ids(self) -> pd.Index:
        return self.text.index.unique().sort_values()

    def _text_of(self, table: Table, id_key: str) -> pd.DataFrame:
        keys = [column_key(header) for header in table.header]
        in_roles = (key for role, found in self.roles.items() if role != "id" for key in found)
        wanted = {_PRIMARY, *TISSUE_COLUMNS, *self._further, *filter(self.is_outcome, keys), *in_roles}
        ids = keys.index(id_key)
        places = [place for place, key in enumerate(keys) if key in wanted]
        if repeated := [table.header[place] for place in places if keys.count(keys[place]) > 1]:
            raise FlowSurvError(f"{table.name} has more than one '{repeated[0]}' column. Keep one.")
        cells = table.read({ids, *places}, {ids, *places}, missing=[""])
        case_ids = cells[ids].mask(cells[ids].fillna("").map(is_unknown).astype(bool))
        rows = cells[places].set_axis([keys[place] for place in places], axis=1)
        self.notes += [
            Note("no-id", f"Data row {row + 1} of {table.name} is left out: no patient id.")
            for row in rows.index[case_ids.isna()]
        ]
        # GDC lists a patient's other cancers as further rows, and its Biotab files have two more header rows.
        names = case_ids.fillna("")
        keep = case_ids.notna() & ~names.map(is_summary).astype(bool) & ~names.str.match("CDE_ID|bcr_patient_barcode")
        if _PRIMARY in rows:
            keep &= ~rows[_PRIMARY].astype(str).str.lower().eq("false")
        for key in rows.columns.intersection(TISSUE_COLUMNS):  # A barcode's row is its patient's, whatever the tissue.
            normal = keep & rows[key].astype(str).str.contains(NORMAL_TISSUE) & names.map(barcode).isna()
            text = "The row of {} is left out: its {} marks normal tissue."
            self.notes += [Note("normal-row", text.format(name, self.headers[key])) for name in names[normal]]
            keep &= ~normal
        if not keep.any():
            raise FlowSurvError(f"{table.name} has a header but no patients.")
        return rows[keep].set_axis([patient_id(from_text(text)) for text in case_ids[keep]])

    def per_patient(self, values: pd.Series, what: str) -> pd.Series:
        """One value a patient, from rows that must agree."""
        repeats = values.groupby(level=0)
        if (differs := repeats.nunique() > 1).any():
            raise FlowSurvError(
                f"In {self.source}, patient {differs.idxmax()} has several rows that disagree on {what}. Keep one."
            )
        return repeats.first()

    def spelled(self, keys: Iterable[str]) -> str:
        """These columns' headers, for a message."""
        return " and ".join(self.headers[key] or "the first column" for key in dict.fromkeys(keys))


def patient_id(name: str) -> str:
    """A TCGA sample's barcode stands for its patient's."""
    return (name[:4].upper() == "TCGA" and barcode(name)) or name


def _may_be_ids(cells: pd.Series, key: str) -> bool:
    """Not row numbers, which R keeps under an empty header even after sorting, and not a code that many share."""
    if cells.str.fullmatch(r"\d{1,9}").all():
        counted = [int(cell) for cell in cells]
        if not key or any(counted == list(range(start, start + len(counted))) for start in (0, 1)):
            return False
    return key == "id" or bool(keys_named("id", [key])) or cells.nunique() > len(cells) / 2
