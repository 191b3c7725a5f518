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

import pandas as pd

from flowsurv.errors import FlowSurvError

MAX_BYTES = 10_000_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls")


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise FlowSurvError(f"{path.name} holds {len(names)} files. Unpack it and give the one to read.")
        return archive.open(names[0])


def _open_workbook(path: Path, mode: str) -> IO[bytes]:
    from xlrd import XLRDError

    try:
        sheets = pd.read_excel(path, None, header=None, dtype=str, keep_default_na=False)
    except (XLRDError, KeyError) as error:
        raise ValueError(error) from error
    # A cover sheet of notes has one column at most.
    sheet = max(sheets.values(), key=lambda sheet: min(*sheet.shape, 2))
    return io.BytesIO(sheet.to_csv(sep="\t", header=False, index=False).encode())


_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}
_OPENERS |= dict.fromkeys(WORKBOOKS, _open_workbook)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with the file into a refusal."""
    if not path.is_file():
        raise FlowSurvError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise FlowSurvError(f"{path.name} is over {MAX_BYTES / 1e9:g} GB, the limit for a table. Split it.")
    try:
        yield
    except UnicodeDecodeError as error:
        raise FlowSurvError(f"{path.name} is not UTF-8 text. If it is a table, save it as 'CSV UTF-8'.") from error
    except PermissionError:
        raise
    except (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise FlowSurvError(
            f"{path.name} is cut off, damaged or not a {path.suffix} file. Download or save it again."
        ) from error


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with (
        reading(path),
        io.TextIOWrapper(_OPENERS.get(path.suffix.lower(), open)(path, "rb"), encoding="utf-8-sig") as file,
    ):
        yield file
