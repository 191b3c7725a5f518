"""A real dashboard server, and users' tabs on it."""

import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import pytest
from playwright.sync_api import expect

import flowsurv
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import Bag, write_bag
from tests.browser.driving import TIMEOUT, choose, dashboard, settle
from tests.support import QUICK, RECIPE, rewrite, write_cohort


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
    """Opens a tab in a new browser profile. No tab may raise a script error or ask another host for anything."""
    tabs, faults, hosts = [], [], set()

    def open_tab():
        tab = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        tab.set_default_timeout(TIMEOUT)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda sent: hosts.add(urlparse(sent.url).hostname))
        tabs.append(tab)
        return tab

    yield open_tab
    for number, tab in enumerate(tabs):
        faults += _last_look(tab, f"{request.node.name}-{number}")
        tab.context.close()
    assert not faults and hosts <= {None, "127.0.0.1"}


@pytest.fixture
def page(new_user):
    return new_user()


@pytest.fixture(scope="package")
def copied_model(home, small_model):
    """The name under which the server offers the small model."""
    return shutil.copytree(small_model, home / "data" / "models" / "copied").name


@pytest.fixture(scope="package")
def progression_cohort(tmp_path_factory):
    """Of progression, with smoking as a covariate, mutations, one gene group, and bags that are mere noise."""
    folder, rng = write_cohort(tmp_path_factory.mktemp("progression") / "progression"), np.random.default_rng(1)
    outcome = {"time": "pfi_months", "event": "pfi_status"}
    smoking = rng.choice(["never", "former", "current"], 120)
    rewrite(folder / "patients.csv", lambda t: t.assign(smoking=smoking).rename(columns=outcome))
    rewrite(folder / "genes.csv", lambda t: t.assign(TP53_mut=t.index % 2, KRAS_mut=(t.index % 3 == 0).astype(int)))
    (folder / "gene_sets.gmt").unlink()
    for path in sorted(folder.glob("bags/*")):
        write_bag(Bag(rng.normal(size=(5, 12)).astype(np.float32), RECIPE), path)
    flowsurv.train(folder, folder.parent / "model", endpoint="pfi", covariates=["smoking"], settings=QUICK)
    return folder


@pytest.fixture(scope="module")
def progression(progression_cohort, home):
    """The model of that cohort, which the server offers by this name."""
    folder = shutil.copytree(progression_cohort.parent / "model", home / "data" / "models" / "progression")
    yield flowsurv.load(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def shared_tab(browser, server):
    """Loading the page takes longer than most tests, so those of a module take turns in one tab."""
    tab = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
    tab.set_default_timeout(TIMEOUT)
    tab.goto(server)
    yield tab
    tab.context.close()


@pytest.fixture
def empty_case(shared_tab, request):
    """Gives the shared tab with an empty case, under the model whose title has these words."""
    tab, faults = shared_tab, []

    def start(title):
        clear = tab.get_by_role("button", name=re.compile("Clear case|Start a new case"))
        tab.get_by_role("combobox", name="Model", exact=True).wait_for()
        settle(tab)
        if clear.count():
            clear.click()
            expect(clear).to_have_count(0)
        if title not in tab.get_by_role("combobox", name="Model", exact=True).input_value():
            choose(tab, "Model", title)
        expect(tab.get_by_role("heading", name=title)).to_be_visible()
        settle(tab)
        return tab

    tab.on("pageerror", note := lambda error: faults.append(error))
    yield start
    tab.remove_listener("pageerror", note)
    assert not faults + _last_look(tab, request.node.name)


def _last_look(tab, name):
    """The faults that it shows. With FLOWSURV_SCREENSHOTS naming a folder, its picture is saved there."""
    if folder := os.environ.get("FLOWSURV_SCREENSHOTS"):
        tab.screenshot(path=Path(folder) / f"{name}.png")
    return tab.get_by_text("failed unexpectedly").all_inner_texts()
