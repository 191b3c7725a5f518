"""The gene files that a user gave: single files, folders, a GDC cart as it downloads, and tables in memory."""

import shutil
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import pandas as pd

from flowsurv.errors import FlowSurvError
from flowsurv.files.scratch import Scratch
from flowsurv.files.size_limits import MAX_ENTRIES, check_expansion
from flowsurv.files.tables import Source
from flowsurv.files.text_files import ALWAYS_ALLOWED, MAX_BYTES, reading
from flowsurv.runtime.paths import CLUTTER

Paths: TypeAlias = Source | pd.Series | Iterable[Source | pd.Series]
"""Files and folders, or tables. A Series is one sample's values by gene."""

_NOT_DATA = ("MANIFEST.txt", "annotations.txt", *CLUTTER)
ARCHIVES = (".tar.gz", ".tgz", ".tar")


def list_files(given: str | Path | Iterable[str | Path] | None) -> list[Path]:
    """The files given, and those inside the folders given, less the logs that come with a GDC download."""
    files = []
    for path in map(Path, [given] if isinstance(given, str | Path) else given or ()):
        if not path.is_dir():
            files.append(path)
        elif inside := [file for file in sorted(path.rglob("*")) if file.is_file() and _is_data(file.name)]:
            files += inside
        else:
            raise FlowSurvError(f"The folder {path} holds no files.")
    return files


def gene_tables(given: Paths | None, label: str) -> Iterator[tuple[Path | pd.DataFrame, str]]:
    """Each table and its name; one from an archive lasts until the next. Messages call a table in memory by `label`."""
    sources = [] if given is None else [given] if isinstance(given, Source | pd.Series | Mapping) else list(given)
    for number, source in enumerate(sources, start=1):
        name = f"the table of {label}" + f" ({number})" * (len(sources) > 1)
        if isinstance(source, pd.Series):
            sample = f"sample {number}" if source.name is None else source.name
            yield source.rename_axis("gene").to_frame(sample), name
        elif isinstance(source, pd.DataFrame):
            yield source, name
        elif not isinstance(source, str | Path):
            raise FlowSurvError(f"Give {label} as files, or as a DataFrame or Series that has the genes' names.")
        else:
            for path in list_files(source):
                files = _unpacked(path) if path.name.lower().endswith(ARCHIVES) else [path]
                yield from ((file, file.name) for file in files)


def _is_data(name: str) -> bool:
    return not name.startswith(".") and not name.endswith(".parcel") and name not in _NOT_DATA


def _unpacked(path: Path) -> Iterator[Path]:
    """One file at a time, in a folder of ours. Of its place in the archive, only its own folder's name is kept."""
    size = count = 0
    with reading(path), Scratch() as scratch:
        try:
            with tarfile.open(path) as archive:
                for number, member in enumerate(archive):
                    check_expansion(path, size := size + member.size, MAX_BYTES, ALWAYS_ALLOWED)
                    if number >= MAX_ENTRIES:
                        raise FlowSurvError(f"{path.name} is past the limit of {MAX_ENTRIES:,} files. Unpack it.")
                    parts = [
                        part.replace("\\", "_").replace(":", "_") for part in PurePosixPath(member.name).parts[-2:]
                    ]
                    if member.isfile() and parts and _is_data(parts[-1]) and (content := archive.extractfile(member)):
                        target = scratch.joinpath(str(number), *(part for part in parts if part not in ("..", "/")))
                        target.parent.mkdir(parents=True)
                        with target.open("wb") as file:
                            shutil.copyfileobj(content, file)
                        count += 1
                        yield target
                        target.unlink()
        except tarfile.TarError as error:
            raise ValueError("it is not a whole archive") from error
    if not count:
        raise FlowSurvError(f"{path.name} holds no gene files.")
