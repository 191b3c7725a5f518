"""Fixtures for what tests need from outside: real data, encoder weights, a browser and servers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import write_cohort

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parent.parent


def need(available, reason):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWSURV_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FLOWSURV_MIRROR", str(ROOT.parent / "shared" / "data" / "mirror"))
        yield


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    need(folder.is_dir(), "needs the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def encoder():
    from flowsurv.errors import WeightsUnavailableError
    from flowsurv.slides.encoders.load import load_encoder

    try:
        return load_encoder("resnet50")
    except WeightsUnavailableError:
        need(False, "needs the resnet50 weights, which download on first use")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    need(chromium, "needs Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def command():
    """Run `flowsurv` as a user does, in its own process."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "flowsurv", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=600, check=False, **options)

    return run


@pytest.fixture(scope="session")
def small_cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("small") / "cohort")


@pytest.fixture(scope="session")
def small_model(small_cohort):
    """The folder of a quickly trained checkpoint."""
    import flowsurv
    from tests.support import QUICK

    flowsurv.train(small_cohort, small_cohort.parent / "model", settings=QUICK)
    return small_cohort.parent / "model"


@pytest.fixture(scope="session")
def tcga(data, tmp_path_factory):
    """Build a TCGA cohort folder, once. `tcga-coadread` gets the tiles of a few patients."""
    import flowsurv

    folder = tmp_path_factory.mktemp("tcga")

    def get(name):
        if not (folder / name).exists():
            tiles = folder / "tiles"
            tiles.mkdir(exist_ok=True)
            for tile in (data / "crc-tiles").glob("*TCGA-F5-*"):
                shutil.copyfile(tile, tiles / tile.name)
            flowsurv.get_cohort(name, folder / name, tiles=tiles)
        return folder / name

    return get
