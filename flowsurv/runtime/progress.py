"""How long jobs report to whichever interface started them."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (what is being done, units finished, units in all)."""


def silent(task: str, done: int, total: int) -> None:
    """Report nothing."""
