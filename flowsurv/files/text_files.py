"""Open a user's file as text: plain or compressed, or the first filled sheet of a workbook."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from flowsurv.errors import FlowSurvError
from flowsurv.files.size_limits import MAX_TEXT, check_expansion, check_zip
from flowsurv.files.workbooks import WORKBOOKS, sheet_text

MAX_BYTES = 10_000_000_000
ALWAYS_ALLOWED = 500_000_000
"""Bytes to which any table may expand: one of 0 and 1 compresses a thousandfold."""
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10_000_000, 500_000, 1_000_000_000
MAX_LINE = 10_000_000
_BLOCK = 1_000_000


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        check_zip(path, archive, MAX_BYTES, ALWAYS_ALLOWED)
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise FlowSurvError(f"{path.name} holds {len(names)} files. Unpack it and give the one to read.")
        if archive.getinfo(names[0]).flag_bits & 1:
            raise FlowSurvError(f"{path.name} needs a password. Unpack it and give the file in it.")
        return archive.open(names[0])


def _open_workbook(path: Path, mode: str) -> IO[bytes]:
    return io.BytesIO(sheet_text(path).encode())


_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}
_OPENERS |= dict.fromkeys(WORKBOOKS, _open_workbook)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with the file into a refusal."""
    if not path.is_file():
        raise FlowSurvError(f"There is no file {path}.", kind="no-file")
    if path.stat().st_size > MAX_BYTES:
        raise FlowSurvError(f"{path.name} is over {MAX_BYTES / 1e9:g} GB, the limit for a table. Split it.")
    try:
        yield
    except UnicodeDecodeError as error:
        raise FlowSurvError(f"{path.name} is not UTF-8 text. If it is a table, save it as 'CSV UTF-8'.") from error
    except PermissionError as error:
        raise FlowSurvError(f"You have no permission to read {path}.") from error
    except (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise FlowSurvError(
            f"{path.name} is cut off, damaged or not a {path.suffix} file. Download or save it again."
        ) from error


@contextmanager
def _open_bytes(path: Path) -> Iterator[IO[bytes]]:
    with reading(path), _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        yield file


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with _open_bytes(path) as raw, io.TextIOWrapper(raw, encoding="utf-8-sig") as file:
        yield file


def read_text(path: Path, most: int = MAX_TEXT) -> str:
    """The UTF-8 text of a file, which may be compressed."""
    with open_text(path) as file:
        text = file.read(most + 1)
    if len(text) > most:
        raise FlowSurvError(f"{path.name} is past the limit of {most / 1e6:g} MB of text for such a file.")
    return text


def count_lines(path: Path) -> int:
    """A quick pass that keeps nothing, so that a table past the limits is refused before any of it is parsed."""
    size = unbroken = 0
    ends = dict.fromkeys(b"\n\r", 0)
    with _open_bytes(path) as file:
        while block := file.read(_BLOCK):
            found = [end for end in ends if end in block]
            for end in found:
                ends[end] += int(np.count_nonzero(np.frombuffer(block, np.uint8) == end))
            size, unbroken = size + len(block), 0 if found else unbroken + len(block)
            check_expansion(path, size, MAX_BYTES, ALWAYS_ALLOWED)
            check_shape(path, max(ends.values()), 1)
            if unbroken > MAX_LINE:
                raise FlowSurvError(f"{path.name} has a line past the limit of {MAX_LINE / 1e6:g} MB. Give a table.")
    return max(ends.values())


def check_shape(path: Path, rows: int, columns: int) -> None:
    for count, most, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > most:
            raise FlowSurvError(f"{path.name} is past the limit of {most:,} {what} for a table. Split it.")
