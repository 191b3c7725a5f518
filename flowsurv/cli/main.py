"""The `flowsurv` command."""

import sys
import warnings
from typing import Annotated

import typer

import flowsurv
from flowsurv.cli import app, compare, data, embed, evaluate, models, predict, recalibrate, train
from flowsurv.cli.console import as_flag, note, print_in_any_encoding
from flowsurv.cli.device import with_device
from flowsurv.errors import FlowSurvError
from flowsurv.runtime import startup
from flowsurv.runtime.memory import enough_memory

cli = typer.Typer(
    help="Cancer survival from a slide and a gene profile, with either one missing. For research, not patient care.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.command()(app.app)
cli.command()(models.models)
for command in (predict.predict, embed.embed, train.train, evaluate.evaluate, recalibrate.recalibrate, compare.compare):
    cli.command()(with_device(command))
cli.add_typer(data.commands, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"flowsurv {flowsurv.__version__}")
        raise typer.Exit


@cli.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    startup.prepare()
    print_in_any_encoding()
    warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
    try:
        with enough_memory():
            cli(prog_name="flowsurv")
    except FlowSurvError as error:
        sys.exit(error.note.worded(as_flag))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
