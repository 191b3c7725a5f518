"""Starting from a clone."""

import os
import shutil
import socket
import subprocess
import sys
from urllib.parse import urlparse

import pytest

from tests.browser.driving import serving
from tests.conftest import ROOT, need
from tests.install.conftest import run


def test_streamlit_takes_the_checkouts_settings_over_those_of_another_folder(tmp_path):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "config.toml").write_text('[server]\naddress = "127.0.0.2"\n')
    line = [sys.executable, "-m", "streamlit", "run", ROOT / "app.py", "--server.port"]
    with serving(line, cwd=tmp_path) as server, socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.2", urlparse(server.address).port)) != 0


def test_the_script_refuses_to_start_without_its_settings(tmp_path):
    shutil.copyfile(ROOT / "app.py", tmp_path / "app.py")
    done = subprocess.run(
        [sys.executable, "app.py"],
        cwd=tmp_path,
        env=os.environ | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "flowsurv app" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("target", ["run", "test"])
def test_make_says_when_python_is_too_old(tmp_path, target):
    need(shutil.which("make"), "needs make")
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copyfile(ROOT / name, tmp_path / name)
    (tmp_path / "old.py").write_text("import sys\nsys.version_info = (3, 10, 13)\nexec(sys.argv[2])\n")
    line = ["make", target, f"PYTHON={sys.executable} old.py"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "needs Python 3.11 or later" in done.stderr and not (tmp_path / ".venv").exists()


def test_a_clone_with_autocrlf_has_the_same_bytes(tmp_path):
    need(shutil.which("git"), "needs git")
    source = tmp_path / "source"
    for folder in ("checkpoints/simulated", "flowsurv/example"):
        shutil.copytree(ROOT / folder, source / folder)
    for name in (".gitattributes", "Makefile"):
        shutil.copyfile(ROOT / name, source / name)
    names = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
    for step in (["init"], ["add", "."], ["checkout-index", "--all", f"--prefix={tmp_path / 'clone'}/"]):
        run("git", "-c", "core.autocrlf=true", *step, cwd=source)
    assert [name for name in names if (tmp_path / "clone" / name).read_bytes() != (source / name).read_bytes()] == []


def test_the_scripts_own_processes_use_the_checkout(installed):
    """Training starts Python with -P, which leaves the working folder out of the path."""
    child = [str(installed.scripts / "python"), "-P", "-c", "import flowsurv; print(flowsurv.__path__[0])"]
    script = f"import app, subprocess; subprocess.run({child})"
    found = run(installed.scripts / "python", "-c", script, **installed.options | {"cwd": ROOT})
    assert found.strip() == str(ROOT / "flowsurv")
