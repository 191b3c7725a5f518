"""The installed wheel at work, offline and with empty caches."""

import json

import pytest
from playwright.sync_api import expect

import flowsurv
from flowsurv.runtime.paths import EXAMPLE
from tests.browser.conftest import new_user  # noqa: F401
from tests.browser.driving import curve, serving
from tests.install.conftest import run

IMPORT_ALL = """
import importlib, importlib.util, pkgutil, sys, flowsurv
for module in pkgutil.walk_packages(flowsurv.__path__, "flowsurv."):
    if module.name != "flowsurv.__main__":
        importlib.import_module(module.name)
from transformers import Dinov2Model
from distributed import Security
Security.temporary()
assert "no_network" in sys.modules and not importlib.util.find_spec("pytest")
print(flowsurv.__path__[0])
"""


@pytest.fixture(scope="module")
def expected():
    model = flowsurv.load("simulated")
    return model.predict(model.read(EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv"))[0].survival


def test_every_module_imports_with_the_requirements_alone(installed):
    assert run(installed.scripts / "python", "-c", IMPORT_ALL, **installed.options).strip() == str(installed.package)


def test_the_command_predicts_the_example(installed, expected):
    bag, genes = (installed.package / "example" / f"simulated.{suffix}" for suffix in ("h5", "csv"))
    line = ["predict", "simulated", "--slide", bag, "--genes", genes, "--json"]
    (prediction,) = json.loads(run(installed.scripts / "flowsurv", *line, **installed.options))
    assert prediction["survival"] == pytest.approx(expected)


def test_a_tcga_model_predicts_from_raw_rna_alone(installed, data):
    genes = data / "gene-files" / "luad_TCGA-55-6970.FPKM.txt.gz"
    assert ", from genes" in run(
        installed.scripts / "flowsurv", "predict", "tcga-luad", "--genes", genes, **installed.options
    )


def test_the_dashboard_shows_every_page(installed, expected, new_user):  # noqa: F811
    page = new_user()
    with serving([installed.scripts / "flowsurv", "app", "--port"], **installed.options) as server:
        with page.expect_response(lambda response: "/api/slides/" in response.url and response.ok):
            page.goto(server.address)
        assert curve(page, "Slide + genes") == pytest.approx(expected)
        expect(page.locator(".fs-viewer .top img")).to_have_count(5)
        for path, text in {
            "cohort?model=tcga-luad": "High risk (n = ",
            "missing?model=tcga-luad": "Beside the paper",
            "data": "public cohort",
            "train": "Choose a cohort.",
            "models": "Endometrial cancer",
        }.items():
            page.goto(f"{server.address}/{path}")
            expect(page.get_by_text(text).first).to_be_visible()
