"""JSON records that carry a format version."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from flowsurv.errors import FlowSurvError
from flowsurv.files.text_files import read_text

Record = TypeVar("Record", bound=BaseModel)
Migration = Callable[[dict[str, Any]], dict[str, Any]]


def write_versioned(path: Path, record: BaseModel, version: int) -> None:
    """One top-level key a line, so that the file is readable though some values are long lists."""
    content = {"format_version": version} | record.model_dump(mode="json")
    lines = (f"  {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in content.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_versioned(path: Path, kind: type[Record], newest: int, migrations: Sequence[Migration] = ()) -> Record:
    """`migrations` bring the content from version 1 to 2, from 2 to 3, and so on."""
    try:
        content = dict(json.loads(_text(path)))
        if (version := content.pop("format_version", 1)) > newest:
            raise FlowSurvError(
                f"{path} has format version {version}; this release reads up to {newest}. Upgrade FlowSurv."
            )
        for migrate in migrations[version - 1 :]:
            content = migrate(content)
        return kind.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise FlowSurvError(f"{path} is not valid at '{'.'.join(map(str, first['loc']))}': {first['msg']}.") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise FlowSurvError(f"{path} is damaged: it is not a JSON record.") from error


def _text(path: Path) -> str:
    try:
        return read_text(path)
    except FlowSurvError as error:
        if isinstance(error.__cause__, UnicodeDecodeError):  # The advice for a table would mislead here.
            raise ValueError("not text") from error
        raise
