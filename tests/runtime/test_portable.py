"""What Windows and macOS do differently, as far as it can be mimicked here."""

import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import flowsurv
from flowsurv.cli.console import print_in_any_encoding
from flowsurv.runtime.paths import CHECKPOINTS, EXAMPLE, cache_folder, data_folder
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [("ascii", r"2 um x -1... \u80ba"), ("cp1252", r"2 µm × -1… \u80ba"), ("utf-8", "2 µm × −1… 肺")],
)
def test_what_an_encoding_lacks_is_spelt_plainly(monkeypatch, encoding, expected):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    print_in_any_encoding()
    print("2 µm × −1… 肺", end="")
    assert stream.buffer.getvalue().decode(encoding) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's lists of open files")
def test_a_prediction_from_a_slide_keeps_the_rules_of_windows(tmp_path):
    slide, bag = (shutil.copyfile(EXAMPLE / f"simulated.{kind}", tmp_path / f"肺 1.{kind}") for kind in ("tiff", "h5"))
    line = [sys.executable, "-X", "warn_default_encoding", "-m", "tests.like_windows", "predict", "simulated"]
    variables = {"PYTHONIOENCODING": "cp1252", "FLOWSURV_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(
        [*line, "--slide", slide, "--slide", bag, "--out", tmp_path / "out"],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert rb"\u80ba 1, from slide" in done.stdout and (tmp_path / "out" / "heatmap-1.png").exists()


def test_a_model_and_genes_with_crlf_predict_the_same(tmp_path):
    folder = shutil.copytree(CHECKPOINTS / "simulated", tmp_path / "model")
    genes = shutil.copyfile(EXAMPLE / "simulated.csv", tmp_path / "genes.csv")
    for path in (folder / "card.json", folder / "heldout.csv", genes):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    shipped, converted = flowsurv.load("simulated"), flowsurv.load(folder)
    (expected,) = shipped.predict(shipped.read(genes=EXAMPLE / "simulated.csv"))
    np.testing.assert_array_equal(converted.predict(converted.read(genes=genes))[0].survival, expected.survival)
    assert converted.heldout.equals(shipped.heldout)


def test_a_tilde_that_the_shell_left_is_the_home_folder(monkeypatch, tmp_path):
    for name, value in {
        "HOME": tmp_path,
        "USERPROFILE": tmp_path,
        "FLOWSURV_CACHE": "~/a",
        "FLOWSURV_DATA": "~/b",
    }.items():
        monkeypatch.setenv(name, str(value))
    assert (cache_folder(), data_folder()) == (tmp_path / "a", tmp_path / "b")
