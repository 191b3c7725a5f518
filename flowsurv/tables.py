"""Delimited text as people save it: any common separator, titles, empty rows and decimal commas."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError

MAX_BYTES = 1_000_000_000
ID_COLUMNS = ("case_id", "patient_id", "sample_id", "case", "patient", "sample", "id")

_SEPARATORS = "\t;,|"
_MISSING = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "#N/A", "-", "[Not Available]"]
_FILLER = re.compile(r'[\s,;|"]*$|"?#')
_GROUPED = r"[+-]?[1-9]\d{0,2},\d{3}"


def plain_name(header: str) -> str:
    """`Case ID` and `case-id` are both `case_id`."""
    return re.sub(r"[\s.-]+", "_", header.strip().lower())


def read_text(path: Path) -> str:
    """The UTF-8 text of a file, which may be gzipped."""
    if not path.is_file():
        raise FlowSurvError(f"There is no file {path}.")
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except (UnicodeDecodeError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FlowSurvError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8' and try again.") from error
    if len(text) > MAX_BYTES:
        raise FlowSurvError(f"{path.name} holds more than {MAX_BYTES / 1e9:g} GB of text, the limit for a table.")
    return text


def read_table(path: Path) -> pd.DataFrame:
    """The table under its header row. Names may repeat. The first column and id columns stay text."""
    lines = [line for line in read_text(path).split("\n") if not _FILLER.match(line)]
    try:
        separator, start, header = _layout(lines)
        if len(header) < 2 or start + 1 >= len(lines):
            raise FlowSurvError(
                f"{path.name} holds no table. It needs a header and at least one row, "
                "with columns separated by commas, semicolons or tabs."
            )
        text = [i for i, name in enumerate(header) if i == 0 or plain_name(name) in ID_COLUMNS]
        table = pd.read_csv(
            io.StringIO("\n".join(line for line in lines[start + 1 :] if line != lines[start])),
            sep=separator,
            header=None,
            dtype=dict.fromkeys(text, str),
            na_values=_MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise FlowSurvError(f"The rows of {path.name} do not line up: {str(error).strip()}") from error
    if table.shape[1] != len(header):
        raise FlowSurvError(f"The header of {path.name} has {len(header)} columns, but its rows have {table.shape[1]}.")
    for column in text:
        table[column] = table[column].str.strip()
    table.columns = pd.Index(header)
    return table.loc[:, [i == 0 or bool(name) for i, name in enumerate(header)]]


def _layout(lines: list[str]) -> tuple[str, int, list[str]]:
    """The separator, the index of the header line and its cells."""

    def split(separator: str) -> list[list[str]]:
        rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in islice(lines, 30))
        return [[cell.strip() for cell in row] for row in rows]

    def regularity(rows: list[list[str]]) -> int:
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    separator, rows = max(((mark, split(mark)) for mark in _SEPARATORS), key=lambda pair: regularity(pair[1]))
    width = max((len(row) for row in rows[-2:]), default=0)
    for start, row in enumerate(rows):
        if any(row[1:]) and 2 * (1 + sum(map(bool, row[1:]))) > min(width, 6):
            # R leaves the row names' column out of the header.
            return separator, start, [""] * (len(row) == width - 1) + row
    return separator, 0, []


def numbers(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """The table as finite floats, with NaN for empty cells. Its index and header name a bad cell in the refusal."""
    is_text = np.array([not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes], dtype=bool)
    values = np.empty(table.shape)
    values[:, ~is_text] = table.loc[:, ~is_text].to_numpy(float)
    bad = np.zeros(table.shape, dtype=bool)
    if is_text.any():
        cells = pd.Series(table.loc[:, is_text].to_numpy().ravel()).fillna("").astype(str).str.strip()
        commas = cells[cells.str.contains(",", regex=False)]
        if len(commas) and commas.str.fullmatch(_GROUPED).all():
            raise FlowSurvError(
                f"In {source}, the comma in '{commas.iloc[0]}' could mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )
        parsed = pd.to_numeric(cells.str.replace(",", ".").str.replace("−", "-"), errors="coerce")
        values[:, is_text] = parsed.to_numpy(float).reshape(len(table), -1)
        bad[:, is_text] = (parsed.isna() & ~cells.isin(_MISSING)).to_numpy().reshape(len(table), -1)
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
