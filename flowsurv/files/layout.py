"""What the first lines of a table tell: its separator, and which of them is its header."""

import csv
import re
from collections import Counter
from itertools import zip_longest

MISSING = [
    *("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "#N/A", "-", "--", "'--", ".", "?"),
    *("[Not Available]", "[Not Applicable]", "[Discrepancy]", "[Unknown]", "[Not Evaluated]", "[Completed]"),
    *("Unknown", "unknown", "Not Reported", "not reported"),
]

SEPARATORS = "\t;,|"
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = re.compile(r"[+\-−]?[\d.,]*\d([eE][+-]?\d+)?")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def split_cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # With the wrong separator, a quote may never close.
        return [line]


def _separator(lines: list[str]) -> str:
    """The mark that divides the most lines into the same number of cells. Marks inside quotes do not count."""
    bare = [_QUOTED.sub("_", line.strip("\r\n")) for line in lines]

    def regular(mark: str) -> list[int]:
        counts = [line.count(mark) for line in bare]
        usual = Counter(filter(None, counts)).most_common(1)
        return [at for at, count in enumerate(counts) if usual and count == usual[0][0]]

    rows = {mark: regular(mark) for mark in SEPARATORS}
    best = max(rows.values(), key=len)
    if len(best) < 2 <= len(regular(" ")) and ('" "' in lines[0] or any(map(is_number, lines[-1].split()))):
        return " "  # R's write.table.
    # Decimal commas are as regular as the separator between them, so a comma ranks below a tab and a semicolon. But a
    # mark that the header lacks is part of the rows' text.
    return next(
        mark
        for mark, found in rows.items()
        if len(found) >= 0.75 * len(best) and not (best[1:] and found == best[1:] and mark not in bare[best[0]])
    )


def find_layout(lines: list[str]) -> tuple[str, int, list[str]]:
    """The separator, the index of the header line and its cells."""
    separator = _separator(lines)
    rows = [split_cells(line, separator) for line in lines[:12]]
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    width = widths.most_common(1)[0][0] if widths else 0
    for start, row in enumerate(rows):
        filled = 1 + sum(map(bool, row[1:]))
        if filled > 1 and 2 * filled > min(width, 6) and not _is_title(filled, rows[start + 1 :]):
            # R leaves the row names' column out of the header.
            unnamed = len(row) == width - 1 and any(below[-1] for below in rows[start + 1 :] if len(below) == width)
            return separator, start, [""] * unnamed + row
    return separator, 0, []


def _is_title(filled: int, below: list[list[str]]) -> bool:
    """Whether a row of so many cells stands above the real header: distinct names over a column of numbers."""
    if len(below) < 2 or is_number(below[0][0]):
        return False
    names = [cell for cell in below[0][1:] if cell]
    if len(set(names)) < max(len(names), filled - 1) or any(is_number(cell) or cell in MISSING for cell in names):
        return False
    if any(a and a == b for row in below[1:] if row != below[0] for a, b in zip(below[0], row, strict=False)):
        return False  # A value that recurs in its column is data, such as a sample's id.
    columns = list(zip_longest(*below[1:], fillvalue=""))[1:]
    shares = ([is_number(cell) for cell in column if cell not in MISSING] for column in columns)
    return any(known[:1] == [True] and sum(known) > 0.75 * len(known) for known in shares)
