"""`flowsurv app`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from flowsurv.errors import FlowSurvError
from flowsurv.paths import ROOT, SLIDES_VARIABLE


def app(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8501, or the next free port.")] = None,
    slides: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of slides to pick from.")] = None,
) -> None:
    """Open the dashboard, on this machine only."""
    if slides is not None:
        if not slides.is_dir():
            raise FlowSurvError(f"There is no folder {slides}.")
        os.environ[SLIDES_VARIABLE] = str(slides.resolve())
    from flowsurv.dashboard.server import serve

    serve(ROOT / "app.py", port)
