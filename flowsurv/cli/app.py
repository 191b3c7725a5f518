"""`flowsurv app`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import flowsurv
from flowsurv.cli.device import Device
from flowsurv.errors import FlowSurvError
from flowsurv.runtime.paths import COHORTS_VARIABLE, ROOT, SLIDES_VARIABLE


def app(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8501, or the next free port.")] = None,
    slides: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of slides to pick from.")] = None,
    cohorts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A cohort folder, or a folder of them, to score and train on.")
    ] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Let everyone who can reach the port open those folders.")
    ] = False,
    device: Device = None,
) -> None:
    """Open the dashboard, on this machine only. With --slides or --cohorts, its link holds a secret token."""
    for variable, folder in {SLIDES_VARIABLE: slides, COHORTS_VARIABLE: cohorts}.items():
        if folder is not None:
            if not folder.is_dir():
                raise FlowSurvError(f"There is no folder {folder}.")
            os.environ[variable] = str(folder.resolve())
    from flowsurv.dashboard.access import NO_TOKEN, TOKEN_VARIABLE
    from flowsurv.dashboard.server import serve

    if device:
        flowsurv.use_device(device)
    if no_token:
        os.environ[TOKEN_VARIABLE] = NO_TOKEN
    serve(ROOT / "app.py", port)
