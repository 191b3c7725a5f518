"""An Excel workbook's first sheet with a table, as text with tabs."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from flowsurv.errors import FlowSurvError
from flowsurv.files.size_limits import MAX_TEXT, check_zip, starts_as_zip

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
MAX_BYTES = 1_000_000_000
MAX_CELLS = 25_000_000
_MAX_ROWS = 1_048_576
"""Excel's own limit."""


def sheet_text(path: Path) -> str:
    from xlrd import XLRDError

    best: list[list[str]] = []
    try:
        for sheet in _sheets(path):
            best = max(best, _filled(sheet, path), key=_table_likeness)
            if _table_likeness(best) == 2:
                break
    except (XLRDError, KeyError, SyntaxError) as error:
        raise ValueError(error) from error
    text, width = io.StringIO(), max(map(len, best), default=0)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in best)
    return text.getvalue()


def _table_likeness(rows: list[list[str]]) -> int:
    """A cover sheet of notes has one column at most."""
    return min(len(rows), max(map(len, rows), default=0), 2)


def _sheets(path: Path) -> Iterator[Iterable[Sequence[Any]]]:
    """Row by row where the format is large: one stray cell in a far corner makes a sheet of billions."""
    import openpyxl
    import pandas as pd

    if not starts_as_zip(path):
        with pd.ExcelFile(path, "xlrd", engine_kwargs={"on_demand": True}) as old:
            for name in old.sheet_names:
                yield old.parse(name, header=None, dtype=str, keep_default_na=False).fillna("").to_numpy().tolist()
        return
    with zipfile.ZipFile(path) as archive:
        check_zip(path, archive, MAX_BYTES)
    with (
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Many programs state them wrongly.
            yield ([None if cell.data_type == "e" else cell.value for cell in row] for row in sheet.rows)


def _filled(sheet: Iterable[Sequence[Any]], path: Path) -> list[list[str]]:
    """The rows that hold anything, as text, without the empty cells at their ends."""
    rows, width, seen, size = [], 0, 0, 0
    for number, values in enumerate(sheet):
        row = [cell_text(value) for value in values]
        while row and not row[-1]:
            row.pop()
        rows += [row] if row else []
        width, seen, size = max(width, len(row)), seen + len(values), size + sum(map(len, row))
        if max((number + 1) * width if row else 0, seen) > MAX_CELLS or size > MAX_TEXT or number >= _MAX_ROWS:
            raise FlowSurvError(
                f"{path.name} is past the limit for a sheet: {_MAX_ROWS:,} rows, {MAX_CELLS:,} cells or "
                f"{MAX_TEXT / 1e6:g} MB of text. Delete any stray cells far from the table, or save it as CSV."
            )
    return rows


def cell_text(value: object) -> str:
    """A whole number has no decimal point, though spreadsheets and pandas may hold it as a float."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
