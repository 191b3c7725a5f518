"""Start and stop the dashboard's server."""

import asyncio
import gc
import os
import tempfile
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

import streamlit as st
from streamlit.web import cli
from streamlit.web.server.server_util import get_url

from flowsurv.dashboard import access
from flowsurv.dashboard.workspaces import WORKSPACES
from flowsurv.files.scratch import Scratch, remove_abandoned
from flowsurv.runtime import startup
from flowsurv.runtime.jobs import UNEXPECTED
from flowsurv.runtime.paths import data_folder

_SWEEP_SECONDS = 60
# While the first visitor waits for torch, their browser loads the viewer and the charts.
_STARTING = '<p>Starting FlowSurv…</p><script>import("/api/static/case.js")</script>'


def serve(script: Path, port: int | None) -> None:
    """As `streamlit run`, which takes the address and theme from `.streamlit/` beside the script."""
    cli.main(["run", str(script), *(["--server.port", str(port)] if port else [])], prog_name="streamlit")


def _announce(private: Path) -> None:
    """Print the dashboard's link, and open it unless the server is headless."""
    address = st.get_option("server.address")
    link = access.with_token(f"{get_url('localhost' if address in ('0.0.0.0', '::') else address)}/")
    print(f"\nFlowSurv is at {link}\nStop it with Ctrl+C.\n", flush=True)
    if st.get_option("server.headless"):
        return
    if access.token():
        (private / "open.html").write_text(access.forwarding_page(link), encoding="utf-8")
        link = (private / "open.html").as_uri()
    threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()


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
        with Scratch() as private:
            _announce(private)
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
