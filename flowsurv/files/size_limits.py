"""How far a compressed or sparse file may grow when it is read."""

import zipfile
from pathlib import Path

from flowsurv.errors import FlowSurvError

MAX_EXPANSION = 100
ALWAYS_ALLOWED = 100_000_000
MAX_ENTRIES = 200_000
MAX_TEXT = 200_000_000
"""Characters in a file or a sheet that is read whole."""


def check_expansion(path: Path, size: float, most: float, always: float = ALWAYS_ALLOWED) -> None:
    """Refuse a file whose content takes `size` bytes: over `most`, or over `always` and out of all proportion."""
    if size > most:
        raise FlowSurvError(f"{path.name} holds over {most / 1e9:g} GB, past the limit for such a file. Split it.")
    if size > always and size > MAX_EXPANSION * path.stat().st_size:
        raise FlowSurvError(
            f"{path.name} expands past the limit of {MAX_EXPANSION} times its own size. "
            "If it is sound, unpack it or save it without compression."
        )


def check_zip(path: Path, archive: zipfile.ZipFile, most: float, always: float = ALWAYS_ALLOWED) -> int:
    """The size of the archive's content, which must be within the limits."""
    entries = archive.infolist()
    if len(entries) > MAX_ENTRIES:
        raise FlowSurvError(f"{path.name} holds {len(entries):,} files, past the limit of {MAX_ENTRIES:,}. Unpack it.")
    # zipfile stops at an entry's stated size only for these two methods.
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise FlowSurvError(
            f"{path.name} is not compressed with Deflate, the usual method. Unpack it, or zip it again."
        )
    size = sum(entry.file_size for entry in entries)
    check_expansion(path, size, most, always)
    return size


def starts_as_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"
