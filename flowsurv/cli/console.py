"""Notes and progress, on standard error so that results can be piped."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from flowsurv.progress import Progress


def note(text: str) -> None:
    print(text, file=sys.stderr)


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
