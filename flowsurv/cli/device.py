"""The `--device` option, and the line that says which device a command used."""

import inspect
import logging
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from flowsurv.cli.console import note

Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N or mps. Default: a GPU that works, else the CPU.")
]


class _EachOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (line := record.getMessage()) not in self.said:
            self.said.add(line)
            note(line)


def with_device(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the option. Long work names its device as it starts, and other work when it has succeeded."""

    @wraps(command)
    def run(*arguments: Any, device: str | None = None, **options: Any) -> None:
        from flowsurv.runtime.device import encoder_device, in_use, log, use_device

        if device:
            use_device(device)
            if not options.get("scheduler"):
                encoder_device()  # A device that does not work is refused once, before any input is read.
        lines = _EachOnce()
        log.setLevel(logging.INFO)
        log.addHandler(lines)
        try:
            command(*arguments, **options)
            if not lines.said:
                note(in_use())
        finally:
            log.removeHandler(lines)

    signature = inspect.signature(command)
    option = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Device)
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), option])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"device": Device}
    return run
