"""Notes and progress, on standard error so that results can be piped."""

import codecs
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flowsurv.errors import Option
from flowsurv.runtime.progress import Progress

_FLAGS = {
    "case_id": "--case",
    "cancer_type": "--type",
    "columns": "--column",
    "covariates": "--covariate",
    "parent": "--from",
    "region_classes": "--region-class",
}
_PLAIN = str.maketrans({"µ": "u", "×": "x", "…": "...", "–": "-", "−": "-", "“": '"', "”": '"'})


def _spell_plainly(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    plain = error.object[error.start : error.end].translate(_PLAIN)
    return plain.encode("ascii", "backslashreplace").decode(), error.end


def print_in_any_encoding() -> None:
    """A pipe on Windows, or an old locale, lacks characters that reports and file names hold."""
    codecs.register_error("flowsurv", _spell_plainly)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="flowsurv")


def as_flag(option: Option) -> str:
    """The command line's name for an option."""
    if option.name == "clinical" and option.key:
        return f"--{option.key}" if option.key in ("age", "sex", "stage", "grade") else f"--covariate {option.key}=…"
    flag = _FLAGS.get(option.name, f"--{option.name.replace('_', '-')}")
    return f"{flag} {option.key}=…" if option.key else flag


def note(text: str) -> None:
    print(text, file=sys.stderr)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table in plain text, with each column as wide as its longest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each task on a terminal; in a log, a line as each one ends."""
    from rich import progress as rich
    from rich.console import Console

    columns = (rich.TextColumn("{task.description}", markup=False), rich.BarColumn(), rich.MofNCompleteColumn())
    live = sys.stderr.isatty()
    tasks: dict[str, rich.TaskID] = {}
    with rich.Progress(*columns, rich.TimeRemainingColumn(), console=Console(stderr=True), disable=not live) as bars:

        def report(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task)
            bars.update(tasks[task], completed=done, total=total)
            if done == total and not live:
                note(f"{task}: {done}/{total}")

        yield report
