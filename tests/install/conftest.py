"""The wheel, built as a release is and installed where neither the checkout nor a development tool can be imported."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
from importlib.metadata import Distribution, distribution
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from tests.conftest import ROOT, need

PRIVATE = [
    "cohorts/ward/patients.csv",
    "models/ward/heldout.csv",
    "checkpoints/ward/heldout.csv",
    "checkpoints/comparisons/ward/scores.csv",
    "checkpoints/.partial-0/new/heldout.csv",
    ".streamlit/secrets.toml",
    "pages/__pycache__/case.pyc",
    "ward.svs",
]


def run(*line, **options):
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(source, target):
    run(sys.executable, "-m", "hatchling", "build", "--target", target, cwd=source)
    (built,) = (source / "dist").iterdir()
    return built


@pytest.fixture(scope="package")
def archives(tmp_path_factory):
    """From a checkout that has been worked in: its `sdist`, its `wheel`, and the wheel `from_sdist`."""
    need(find_spec("hatchling") and find_spec("hatch_requirements_txt"), "needs the dev extra's build tools")
    folder = tmp_path_factory.mktemp("build")
    ignored = {".git", ".venv", "build", "dist", "cohorts", "comparisons", "models", ".mypy_cache"}
    checkout = shutil.copytree(ROOT, folder / "checkout", ignore=lambda at, _: ignored if Path(at) == ROOT else ())
    for name in PRIVATE:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text("private")
    sdist = shutil.move(build(checkout, "sdist"), folder)
    with tarfile.open(sdist) as archive:
        archive.extractall(folder / "unpacked", filter="data")
    (unpacked,) = (folder / "unpacked").iterdir()
    return SimpleNamespace(sdist=sdist, wheel=build(checkout, "wheel"), from_sdist=build(unpacked, "wheel"))


def required(requirements, extras=(), found=None):
    """The installed distributions that these requirements bring in, by name and extra."""
    found = {} if found is None else found
    for wanted in map(Requirement, requirements or ()):
        applies = not wanted.marker or any(wanted.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and (key := (wanted.name, *sorted(wanted.extras))) not in found:
            found[key] = distribution(wanted.name)
            required(found[key].requires, wanted.extras, found)
    return found


@pytest.fixture(scope="package")
def installed(archives, tmp_path_factory):
    """A new environment with the wheel. What the wheel requires, and nothing else, is linked from this one.

    Its user has empty caches and no network. The package must end as it was installed, with no other host asked for.
    """
    folder = tmp_path_factory.mktemp("installed")
    venv.create(folder / "venv", symlinks=True)
    places = sysconfig.get_paths("venv", {"base": folder / "venv", "platbase": folder / "venv"})
    packages, scripts = Path(places["purelib"]), Path(places["scripts"])
    python = scripts / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", archives.wheel)
    (record,) = packages.glob("flowsurv-*")
    for found in required(Distribution.at(record).requires).values():
        for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(found.locate_file(name))
    shutil.copyfile(Path(__file__).with_name("no_network.py"), packages / "no_network.py")
    (packages / "no_network.pth").write_text("import no_network")

    home = folder / "home"
    home.mkdir()
    hosts = folder / "hosts.txt"
    hosts.touch()
    caches = {name: str(home / name) for name in ("FLOWSURV_CACHE", "FLOWSURV_DATA", "HF_HOME", "HF_HUB_CACHE")}
    variables = caches | {"PYTHONPATH": "", "FLOWSURV_MIRROR": "", "HF_HUB_OFFLINE": "", "HOSTS_ASKED": str(hosts)}

    def tree():
        return {path: path.stat().st_mtime_ns for path in (packages / "flowsurv").rglob("*")}

    before = tree()
    yield SimpleNamespace(
        scripts=scripts, package=packages / "flowsurv", options={"cwd": home, "env": os.environ | variables}
    )
    assert tree() == before
    assert hosts.read_text() == ""
