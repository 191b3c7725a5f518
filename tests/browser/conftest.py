"""A real dashboard server, and users' tabs on it."""

import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlparse

import pytest

from flowsurv.runtime.paths import EXAMPLE
from tests.browser.driving import dashboard


@pytest.fixture(scope="package")
def home(tmp_path_factory, small_cohort):
    """The server's cache and data folders, and the folders that it is told of at start-up."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "slides" / "ward").mkdir(parents=True)
    shutil.copyfile(EXAMPLE / "simulated.tiff", folder / "slides" / "ward" / "picked.tiff")
    shutil.copyfile(EXAMPLE / "simulated.h5", folder / "slides" / "ward" / "picked.h5")
    shutil.copytree(small_cohort, folder / "cohorts" / "small")
    return folder


@pytest.fixture(scope="package")
def weights_host():
    """Stands in for the host of the hipt weights. It has none, and lists what it was `asked` for."""

    class Nothing(BaseHTTPRequestHandler):
        def do_GET(self):
            host.asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Nothing) as host:
        host.asked = []
        threading.Thread(target=host.serve_forever, daemon=True).start()
        yield host
        host.shutdown()


@pytest.fixture(scope="package")
def server(browser, home, weights_host):
    weights = {"FLOWSURV_HIPT_WEIGHTS": f"http://127.0.0.1:{weights_host.server_port}", "no_proxy": "127.0.0.1"}
    # On one thread, encoding and training last long enough to be cancelled, whatever the machine.
    slow = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    with dashboard(home, "--slides", home / "slides", "--cohorts", home / "cohorts", **weights, **slow) as running:
        yield running.address


@pytest.fixture
def new_user(browser, request):
    """Opens a tab in a new browser profile. No tab may raise a script error or ask another host for anything.

    With FLOWSURV_SCREENSHOTS naming a folder, each tab's last state is saved there.
    """
    tabs, faults, hosts = [], [], set()

    def open_tab():
        tab = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        tab.set_default_timeout(90_000)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda sent: hosts.add(urlparse(sent.url).hostname))
        tabs.append(tab)
        return tab

    yield open_tab
    for number, tab in enumerate(tabs):
        if folder := os.environ.get("FLOWSURV_SCREENSHOTS"):
            tab.screenshot(path=Path(folder) / f"{request.node.name}-{number}.png")
        faults += tab.get_by_text("failed unexpectedly").all_inner_texts()
        tab.context.close()
    assert not faults and hosts <= {None, "127.0.0.1"}


@pytest.fixture
def page(new_user):
    return new_user()


@pytest.fixture(scope="package")
def copied_model(home, small_model):
    """The name under which the server offers the small model."""
    return shutil.copytree(small_model, home / "data" / "models" / "copied").name
