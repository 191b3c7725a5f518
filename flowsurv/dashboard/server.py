"""Start and stop the dashboard's server."""

import asyncio
import gc
import os
import tempfile
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

import streamlit as st
from streamlit.web import cli

from flowsurv.dashboard.workspace import WORKSPACES
from flowsurv.files.scratch import remove_abandoned
from flowsurv.runtime import startup
from flowsurv.runtime.jobs import UNEXPECTED
from flowsurv.runtime.paths import data_folder

_SWEEP_SECONDS = 60
# While the first visitor waits for torch, their browser loads the viewer and the charts.
_STARTING = '<p>Starting FlowSurv…</p><script>import("/api/static/case.js")</script>'


def serve(script: Path, port: int | None) -> None:
    """As `streamlit run`, which takes the address and theme from `.streamlit/` beside the script."""
    cli.main(["run", str(script), *(["--server.port", str(port)] if port else [])], prog_name="streamlit")


def _import_pages() -> None:
    import_module("flowsurv.dashboard.case_page")
    gc.freeze()  # Later collections need not walk through torch.


_importing = threading.Thread(target=_import_pages, daemon=True)


@asynccontextmanager
async def lifespan(_: st.App) -> AsyncIterator[None]:
    """Import torch while the browser loads its scripts; delete uploads when they expire, and on the way out."""

    async def sweep() -> None:
        for folder in (Path(tempfile.gettempdir()), *data_folder().glob("*")):  # What a killed server left.
            await asyncio.to_thread(remove_abandoned, folder)
        while True:
            await asyncio.to_thread(WORKSPACES.expire)
            await asyncio.sleep(_SWEEP_SECONDS)

    os.environ.setdefault("FLOWSURV_CACHE_GB", "0")  # Cached tile features would outlast a case that is cleared.
    startup.prepare()
    _importing.start()
    sweeper = asyncio.create_task(sweep())
    try:
        yield
    finally:
        sweeper.cancel()
        WORKSPACES.close()


def show() -> None:
    if _importing.is_alive():
        waiting = st.html(_STARTING, unsafe_allow_javascript=True)
        _importing.join()
        waiting.empty()
    from flowsurv.dashboard import shell

    shell.show()


def show_fault(_: Exception) -> bool:
    """Streamlit has logged the traceback on the terminal; the page gets a sentence."""
    st.error(UNEXPECTED, icon=":material/error:")
    return True
