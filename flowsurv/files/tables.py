"""Tables as people save them: any common separator, titles, empty rows and decimal commas."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError
from flowsurv.files.parquet import read_parquet
from flowsurv.files.text_files import check_shape, count_lines, open_text, read_text
from flowsurv.files.workbooks import WORKBOOKS

ID_COLUMNS = ("case_id", "patient_id", "sample_id", "case", "patient", "sample", "id")
MISSING = [
    *("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "#N/A", "-", "--", "'--", ".", "?"),
    *("[Not Available]", "[Not Applicable]", "[Discrepancy]", "[Unknown]", "[Not Evaluated]", "[Completed]"),
    *("Unknown", "unknown", "Not Reported", "not reported"),
]

_SEPARATORS = "\t;,|"
_BLOCK = 1 << 25
"""Characters that are read at once, and cells that are parsed at once: short rows are padded to the header."""
_EMPTY = re.compile(r'[\s,;|"]*$')
_PREAMBLE = re.compile(r'[\s,;|"]*$|"?#|sep=.$')
_NUMBER = re.compile(r"[+\-−]?[\d.,]*\d([eE][+-]?\d+)?")
_GROUPED = r"[+-]?[1-9]\d{0,2},\d{3}"


def plain_name(header: str) -> str:
    """`Case ID` and `case-id` are both `case_id`."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def is_summary(name: object) -> bool:
    """Whether a row or a column is one that a spreadsheet adds up, not a patient's."""
    return str(name).strip().lower() in ("total", "grand total", "sum", "mean", "average")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


class Table:
    """A table's header, and a way to read just the rows and columns that are needed. Names may repeat."""

    def __init__(self, path: Path) -> None:
        self.path, self._frame, self.is_one_row = path, None, False
        if path.suffix.lower() in (".parquet", ".pq"):
            frame = read_parquet(path)
            numbered = pd.api.types.is_integer_dtype(frame.index) and not frame.index.name
            self._frame = frame.reset_index(drop=numbered, allow_duplicates=True)
            self.header = [str(name).strip() for name in self._frame.columns]
            return
        # A workbook is slow to open, so it is opened once.
        sheet = read_text(path) if path.suffix.lower() in WORKBOOKS else None
        self._open = lambda: open_text(path) if sheet is None else io.StringIO(sheet)
        rows = count_lines(path) if sheet is None else sheet.count("\n")
        with self._open() as file:
            head = list(islice(((number, line) for number, line in enumerate(file) if not _PREAMBLE.match(line)), 30))
        check_shape(path, 1, max((line.count(mark) for _, line in head for mark in _SEPARATORS + " "), default=0))
        self._separator, start, self.header = _layout([line for _, line in head])
        check_shape(path, rows, len(self.header))
        self.is_one_row = start + 1 == len(head)
        self._start, self._header_line = (head[start][0] + 1, head[start][1]) if head else (0, "")

    def has_no_header(self, names: Sequence[str]) -> None:
        """Take the row that looked like a header as data."""
        self.header, self._start, self._header_line = list(names), self._start - 1, ""

    def read(
        self,
        columns: Sequence[int] | None = None,
        text: Collection[int] = (0,),
        keep: Callable[[str], object] | None = None,
    ) -> pd.DataFrame:
        """These columns, labelled by position. With `keep`, only the rows where it accepts one of the `text` cells."""
        if len(self.header) < 2:
            raise FlowSurvError(
                f"{self.path.name} holds no table. It needs a header and at least one row, "
                "with columns separated by commas, semicolons or tabs."
            )
        columns = range(len(self.header)) if columns is None else sorted(columns)
        if self._frame is None:
            table = self._read_lines(columns, text, keep)
        else:
            table = self._frame.iloc[:, list(columns)].set_axis(columns, axis=1)
            for column in text:
                table[column] = table[column].astype(str).astype(object).mask(table[column].isna())
            if keep:
                table = table[table[list(text)].fillna("").map(lambda cell: bool(keep(cell))).any(axis=1)].copy()
        for column in text:
            table[column] = table[column].str.strip()
        return table

    def _read_lines(
        self, columns: Sequence[int], text: Collection[int], keep: Callable[[str], object] | None
    ) -> pd.DataFrame:
        blocks, step = [], _BLOCK // len(self.header)
        with self._open() as file:
            for _ in range(self._start):
                file.readline()
            while lines := file.readlines(_BLOCK):
                if not lines[-1].endswith("\n") and 1 < len(_cells(lines[-1], self._separator)) < len(self.header) - 2:
                    raise FlowSurvError(f"{self.path.name} is cut off in its last row. Download or save it again.")
                lines = self._kept(lines, text, keep) if keep else lines
                blocks += [self._parse(lines[at : at + step], columns, text) for at in range(0, len(lines), step)]
        blocks = [block for block in blocks if len(block)] or [self._parse([], columns, text)]
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, ignore_index=True)

    def _kept(self, lines: list[str], text: Collection[int], keep: Callable[[str], object]) -> list[str]:
        mark, count = self._separator, max(text) + 1
        if count == 1:
            return [line for line in lines if keep(line.partition(mark)[0].strip('" '))]
        rows = (_cells(line[:4000], mark) if '"' in line else line.split(mark, count) for line in lines)
        return [
            line
            for line, row in zip(lines, rows, strict=True)
            if len(row) >= count and any(map(keep, map(row.__getitem__, text)))
        ]

    def _is_row(self, line: str) -> bool:
        if line == self._header_line or _EMPTY.match(line):
            return False
        width, marks = len(self.header), line.count(self._separator)
        if line.startswith(("#", '"#')):  # A comment, unless it is a whole row with an id such as #12.
            return marks == width - 1 and line.lstrip('"')[1:2].isalnum() and any(_cells(line, self._separator)[1:])
        if marks >= width and any((cells := _cells(line, self._separator))[width:]):
            raise FlowSurvError(
                f"The header of {self.path.name} has {width} columns, but the row of '{cells[0]}' has {len(cells)}. "
                "Correct that row, or put quotes around cells that hold the separator."
            )
        return True

    def _parse(self, lines: list[str], columns: Sequence[int], text: Collection[int]) -> pd.DataFrame:
        positions = self._separator.join(map(str, range(len(self.header)))) + "\n"
        try:
            table = pd.read_csv(
                io.BytesIO("".join([positions, *filter(self._is_row, lines)]).encode()),
                sep=self._separator,
                usecols=list(columns),
                index_col=False,
                dtype={str(column): object for column in text},
                na_values=MISSING,
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            raise FlowSurvError(f"The rows of {self.path.name} do not line up: {str(error).strip()}") from error
        table.columns = pd.Index(columns)
        return table


def read_table(path: Path, all_text: bool = False) -> pd.DataFrame:
    """The table under its header row. The first column and id columns stay text; with `all_text`, every column."""
    table = Table(path)
    named = [i for i, name in enumerate(table.header) if i == 0 or name]
    rows = table.read(named, [i for i in named if all_text or i == 0 or plain_name(table.header[i]) in ID_COLUMNS])
    if rows.empty:
        raise FlowSurvError(f"{path.name} has a header but no rows.")
    return rows.set_axis([table.header[i] for i in named], axis=1)


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # With the wrong separator, a quote may never close.
        return [line]


def _layout(lines: list[str]) -> tuple[str, int, list[str]]:
    """The separator, the index of the header line and its cells."""

    def regularity(separator: str) -> int:
        widths = (len(_cells(line, separator)) if '"' in line else line.count(separator) + 1 for line in lines)
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    # A title or a header may hold another mark, and decimal commas are as regular as the separator between them.
    counts = {mark: regularity(mark) for mark in _SEPARATORS}
    separator = next(mark for mark, count in counts.items() if count >= 0.75 * max(counts.values()))
    if max(counts.values()) < 2 <= regularity(" ") and is_number(lines[-1].split()[-1]):
        separator = " "  # R's write.table.
    rows = [_cells(line, separator) for line in lines[:12]]
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    width = widths.most_common(1)[0][0] if widths else 0
    for start, row in enumerate(rows):
        filled = 1 + sum(map(bool, row[1:]))
        if filled > 1 and 2 * filled > min(width, 6) and not _is_title(filled, rows[start + 1 : start + 3]):
            # R leaves the row names' column out of the header.
            unnamed = len(row) == width - 1 and any(below[-1] for below in rows[start + 1 :] if len(below) == width)
            return separator, start, [""] * unnamed + row
    return separator, 0, []


def _is_title(filled: int, below: list[list[str]]) -> bool:
    """Whether a row of so many cells stands above the real header: a row of distinct names over one with numbers."""
    if len(below) < 2:
        return False
    names = [cell for cell in below[0][1:] if cell]
    if len(set(names)) < max(len(names), filled - 1) or any(is_number(cell) or cell in MISSING for cell in names):
        return False
    return any(map(is_number, below[1][1:]))


def numbers(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """The table as finite floats, with NaN for empty cells. Its index and header name a bad cell in the refusal."""
    is_text = np.array([not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes], dtype=bool)
    values = np.empty(table.shape)
    values[:, ~is_text] = (table.loc[:, ~is_text] if is_text.any() else table).to_numpy(float, na_value=np.nan)
    bad = np.zeros(table.shape, dtype=bool)
    if is_text.any() and len(table):
        cells = pd.Series(table.loc[:, is_text].to_numpy().ravel()).fillna("").astype(str).str.strip()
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
    bad |= np.abs(values) > np.finfo(np.float32).max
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
