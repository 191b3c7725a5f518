"""A real dashboard server, and pages on it."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=90_000)


@contextmanager
def dashboard(*options, cwd=None):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    line = [sys.executable, "-m", "flowsurv", "app", "--port", str(port), *map(str, options)]
    with subprocess.Popen(line, cwd=cwd, env=os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert server.poll() is None, "the server stopped"
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    with dashboard(cwd=tmp_path_factory.mktemp("elsewhere")) as address:
        yield address


@pytest.fixture
def page(browser, request):
    """A new user's tab. With FLOWSURV_SCREENSHOTS naming a folder, its last state is saved there."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    tab = context.new_page()
    tab.set_default_timeout(90_000)
    yield tab
    if folder := os.environ.get("FLOWSURV_SCREENSHOTS"):
        tab.wait_for_timeout(1000)
        tab.screenshot(path=Path(folder) / f"{request.node.name}.png")
    context.close()
