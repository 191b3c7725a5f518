"""Tables as people save them: any common separator, titles, empty rows and decimal commas."""

import io
import re
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError
from flowsurv.files.layout import MISSING as MISSING
from flowsurv.files.layout import SEPARATORS, find_layout, split_cells
from flowsurv.files.layout import is_number as is_number
from flowsurv.files.parquet import read_parquet
from flowsurv.files.text_files import check_shape, count_lines, open_text, read_text
from flowsurv.files.workbooks import WORKBOOKS, cell_text
from flowsurv.runtime.blocks import blocks

ID_COLUMNS = ("case_id", "patient_id", "sample_id", "case", "patient", "sample", "id")
Source: TypeAlias = str | Path | pd.DataFrame
"""A table's file, or the table itself."""

_BLOCK = 1 << 25
"""Characters that are read at once, and cells that are parsed at once: short rows are padded to the header."""
_EMPTY = re.compile(r'[\s,;|"]*$')
_PREAMBLE = re.compile(r'[\s,;|"]*$|"?[#!]|sep=.$')
_SPACED = "(?<=\\d)[ \u00a0\u202f'’](?=\\d{3}(?!\\d))"
"""The marks between thousands that can mean nothing else."""
_GROUPED = r"[+-]?[1-9]\d{0,2},\d{3}"
_LARGEST = float(np.finfo(np.float32).max)


def plain_name(header: str) -> str:
    """`Case ID` and `case-id` are both `case_id`."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def is_summary(name: object) -> bool:
    """Whether a row or a column is one that a spreadsheet adds up, not a patient's."""
    return str(name).strip().lower() in ("total", "grand total", "sum", "mean", "average")


class Table:
    """A table's header, and a way to read just the rows and columns that are needed. Names may repeat."""

    def __init__(self, source: Source, name: str = "the table") -> None:
        """Messages call a DataFrame `name`."""
        self.path = path = Path(name if isinstance(source, pd.DataFrame) else source)
        self.name, self._frame, self.is_one_row = path.name, None, False
        if isinstance(source, pd.DataFrame) or path.suffix.lower() in (".parquet", ".pq"):
            frame = source if isinstance(source, pd.DataFrame) else read_parquet(path)
            numbered = pd.api.types.is_integer_dtype(frame.index) and not frame.index.name
            index = [] if numbered else [name or "" for name in frame.index.names]
            self._frame = frame.reset_index(drop=numbered, allow_duplicates=True)
            self.header = [str(name).strip() for name in (*index, *frame.columns)]
            return
        # A workbook is slow to open, so it is opened once.
        sheet = read_text(path) if path.suffix.lower() in WORKBOOKS else None
        self._open = lambda: open_text(path) if sheet is None else io.StringIO(sheet)
        rows = count_lines(path) if sheet is None else sheet.count("\n")
        with self._open() as file:
            head = list(islice(((number, line) for number, line in enumerate(file) if not _PREAMBLE.match(line)), 30))
        check_shape(path, 1, max((line.count(mark) for _, line in head for mark in SEPARATORS + " "), default=0))
        self._separator, start, self.header = find_layout([line for _, line in head])
        check_shape(path, rows, len(self.header))
        self.is_one_row = start + 1 == len(head)
        self._start, self._header_line = (head[start][0] + 1, head[start][1]) if head else (0, "")

    def has_no_header(self, names: Sequence[str]) -> None:
        """Take the row that looked like a header as data."""
        self.header, self._start, self._header_line = list(names), self._start - 1, ""

    def read(
        self,
        columns: Collection[int] | None = None,
        text: Collection[int] = (0,),
        keep: Callable[[str], object] | None = None,
        missing: Sequence[str] = MISSING,
    ) -> pd.DataFrame:
        """These columns, labelled by position. With `keep`, only the rows where it accepts one of the `text` cells."""
        if len(self.header) < 2:
            raise FlowSurvError(
                f"{self.name} holds no table. It needs a header and at least one row, "
                "with columns separated by commas, semicolons or tabs."
            )
        columns = range(len(self.header)) if columns is None else sorted(columns)
        if self._frame is None:
            table = self._read_lines(columns, text, keep, missing)
        else:
            table = self._frame.iloc[:, list(columns)].set_axis(columns, axis=1)
            for column in text:
                cells = table[column].astype(object).map(cell_text, na_action="ignore").astype(object)
                table[column] = cells.mask(cells.isna() | cells.isin(missing), np.nan)
            if keep:
                table = table[table[list(text)].fillna("").map(lambda cell: bool(keep(cell))).any(axis=1)].copy()
        for column in text:
            table[column] = table[column].str.strip()
        return table

    def head(self, rows: int = 10) -> pd.DataFrame:
        """The first rows as text under the header, without reading the rest."""
        columns = range(len(self.header))
        if self._frame is not None:
            cells = self._frame.head(rows).astype(object).map(cell_text, na_action="ignore")
        else:
            with self._open() as file:
                lines = list(islice(filter(self._is_row, islice(file, self._start, None)), rows))
            cells = self._parse(lines, columns, columns, [""]) if self.header else pd.DataFrame()
        return cells.astype(object).where(cells.notna(), "").set_axis(self.header, axis=1)

    def _read_lines(
        self,
        columns: Sequence[int],
        text: Collection[int],
        keep: Callable[[str], object] | None,
        missing: Sequence[str],
    ) -> pd.DataFrame:
        parts, step = [], _BLOCK // len(self.header)
        with self._open() as file:
            for _ in range(self._start):
                file.readline()
            while lines := file.readlines(_BLOCK):
                if (
                    not lines[-1].endswith("\n")
                    and 1 < len(split_cells(lines[-1], self._separator)) < len(self.header) - 2
                ):
                    raise FlowSurvError(f"{self.name} is cut off in its last row. Download or save it again.")
                lines = self._kept(lines, text, keep) if keep else lines
                parts += [
                    self._parse(lines[at : at + step], columns, text, missing) for at in range(0, len(lines), step)
                ]
        parts = [part for part in parts if len(part)] or [self._parse([], columns, text, missing)]
        return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)

    def _kept(self, lines: list[str], text: Collection[int], keep: Callable[[str], object]) -> list[str]:
        mark, count = self._separator, max(text) + 1
        if count == 1:
            return [line for line in lines if keep(line.partition(mark)[0].strip('" '))]
        rows = (split_cells(line[:4000], mark) if '"' in line else line.split(mark, count) for line in lines)
        return [
            line
            for line, row in zip(lines, rows, strict=True)
            if len(row) >= count and any(map(keep, map(row.__getitem__, text)))
        ]

    def _is_row(self, line: str) -> bool:
        if line == self._header_line or _EMPTY.match(line) or line.startswith("!"):  # GEO's remarks.
            return False
        width, marks = len(self.header), line.count(self._separator)
        if line.startswith(("#", '"#')):  # A comment, unless it is a whole row with an id such as #12.
            return (
                marks == width - 1 and line.lstrip('"')[1:2].isalnum() and any(split_cells(line, self._separator)[1:])
            )
        if marks >= width and any((cells := split_cells(line, self._separator))[width:]):
            raise FlowSurvError(
                f"The header of {self.name} has {width} columns, but the row of '{cells[0]}' has {len(cells)}. "
                "Correct that row, or put quotes around cells that hold the separator."
            )
        return True

    def _parse(
        self, lines: list[str], columns: Sequence[int], text: Collection[int], missing: Sequence[str]
    ) -> pd.DataFrame:
        positions = self._separator.join(map(str, range(len(self.header)))) + "\n"
        try:
            table = pd.read_csv(
                io.BytesIO("".join([positions, *filter(self._is_row, lines)]).encode()),
                sep=self._separator,
                usecols=list(columns),
                index_col=False,
                dtype={str(column): object for column in text},
                na_values=missing,
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            raise FlowSurvError(f"The rows of {self.name} do not line up: {str(error).strip()}") from error
        table.columns = pd.Index(columns)
        return table


def read_table(source: Source, all_text: bool = False) -> pd.DataFrame:
    """The table under its header row. The first column and id columns stay text; with `all_text`, every column."""
    table = Table(source)
    named = [i for i, name in enumerate(table.header) if i == 0 or name]
    rows = table.read(named, [i for i in named if all_text or i == 0 or plain_name(table.header[i]) in ID_COLUMNS])
    if rows.empty:
        raise FlowSurvError(f"{table.name} has a header but no rows.")
    return rows.set_axis([table.header[i] for i in named], axis=1)


def numbers(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """The table as finite floats, with NaN for empty cells. Its index and header name a bad cell in the refusal."""
    is_text = np.array([not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes], dtype=bool)
    values, numeric = np.empty(table.shape, order="F"), np.flatnonzero(~is_text)
    for part in blocks(len(numeric), len(table)):
        values[:, numeric[part]] = table.iloc[:, numeric[part]].to_numpy(float, na_value=np.nan)
    bad = np.zeros(table.shape, dtype=bool)
    if is_text.any() and len(table):
        cells = pd.Series(table.loc[:, is_text].to_numpy().ravel()).fillna("").astype(str).str.strip()
        cells = cells.str.replace(_SPACED, "", regex=True)
        commas = cells[cells.str.contains(r"\d,\d")]
        if len(commas) and commas.str.fullmatch(_GROUPED).all():
            raise FlowSurvError(
                f"In {source}, the comma in '{commas.iloc[0]}' could mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )
        if len(commas) and len(points := cells[cells.str.fullmatch(_GROUPED.replace(",", r"\."))]):
            raise FlowSurvError(
                f"{source} has both '{commas.iloc[0]}' and '{points.iloc[0]}', so a point could mark decimals or "
                "thousands. Save the numbers with a decimal point and no thousands separator."
            )
        parsed = pd.to_numeric(cells.str.replace(",", ".").str.replace("−", "-"), errors="coerce")
        values[:, is_text] = parsed.to_numpy(float).reshape(len(table), -1)
        bad[:, is_text] = (parsed.isna() & ~cells.isin(MISSING)).to_numpy().reshape(len(table), -1)
    bad |= (values > _LARGEST) | (values < -_LARGEST)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise FlowSurvError(
            f"In {source}, '{table.iat[row, column]}' (row {table.index[row]}, column {table.columns[column]}) "
            "is not a usable number. Correct it, or leave the cell empty if it is unknown."
        )
    return pd.DataFrame(values, index=table.index, columns=table.columns)


def as_text(cell: str) -> str:
    """A user's text, guarded so that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell.removeprefix("'")
