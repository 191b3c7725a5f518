"""What the pages compute and keep, without a browser."""

import io
import re
import threading
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

import flowsurv
from flowsurv.dashboard.deepzoom import TILE, DeepZoom
from flowsurv.dashboard.workspace import uploads_folder
from flowsurv.dashboard.workspaces import Workspaces
from flowsurv.errors import FlowSurvError
from flowsurv.prediction.leave_out import LeftOut
from flowsurv.reporting.case_report import report
from flowsurv.reporting.case_results import CaseResults
from flowsurv.runtime.jobs import Job
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.archives import unpack
from flowsurv.slides.slide import Slide


@pytest.fixture(scope="module")
def example():
    model = flowsurv.load("simulated")
    slide = [EXAMPLE / "simulated.h5", EXAMPLE / "simulated.tiff"]
    return model.checkpoint, model.read(slide, EXAMPLE / "simulated.csv")[0]


def test_left_out_genes_are_unknown_and_widen_the_band(example):
    whole, fewer = (CaseResults(*example, LeftOut(groups=groups)) for groups in ((), ("Proliferation", "Immune")))
    assert np.isnan(fewer.case.genes.values).sum() == 80 and np.isfinite(example[1].genes.values).all()
    width = [np.subtract(p.upper, p.lower).mean() for p in (whole.predictions["genes"], fewer.predictions["genes"])]
    assert width[1] > width[0]
    assert fewer.predictions["slide"] == whole.predictions["slide"]
    assert list(CaseResults(*example, LeftOut(groups=tuple(example[0].card.layout.groups))).predictions) == ["slide"]


def test_left_out_tiles_are_nested_and_keep_their_row_numbers(example):
    half, tenth = (CaseResults(*example, LeftOut(tiles=share)) for share in (0.5, 0.9))
    assert set(tenth.rows[0]) < set(half.rows[0])
    tiles = half.tiles("slide", 0)
    assert (half.case.slide.bags[0].coords[tiles["tile"]] == example[1].slide.bags[0].coords[tiles["row"]]).all()


def test_the_report_stands_alone_and_keeps_text_as_text(example):
    model, case = example
    review = CaseResults(model, replace(case, case_id="<script>alert(1)</script>"))
    page = report(review, "slide")
    assert "<script" not in page and "&lt;script&gt;alert(1)" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert f"{review.predictions['slide'].at(36):.0%}" in page
    assert "(switched off)" in page and "simulated data" in page


def test_deep_zoom_reaches_full_resolution_and_no_further():
    zoom = DeepZoom(EXAMPLE / "simulated.tiff", None)
    with Slide(zoom.path) as slide:
        for level, scale in ((zoom.last_level, 1), (zoom.last_level - 1, 2)):
            served = np.asarray(Image.open(io.BytesIO(zoom.tile(level, 2, 1))), float)
            wanted = slide.read(2 * TILE * scale, TILE * scale, (TILE * scale,) * 2, (TILE, TILE))
            assert np.abs(served - np.asarray(wanted)).mean() < 6
    assert zoom.tile(zoom.last_level + 1, 0, 0) is None and zoom.tile(zoom.last_level, 8, 0) is None
    zoom.close()
    with pytest.raises(FlowSurvError, match="cleared"):
        zoom.tile(zoom.last_level, 0, 0)


def test_no_level_shows_the_label_or_the_macro_image(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.svs") as file:
        plain = {"metadata": None, "photometric": "rgb"}
        file.write(np.full((700, 900, 3), 200, np.uint8), tile=(256, 256), description="Aperio |MPP = 0.5", **plain)
        for name in ("thumbnail", "label", "macro"):
            file.write(np.zeros((70, 90, 3), np.uint8), description=f"Aperio\n{name} 90x70", subfiletype=1, **plain)
    zoom = DeepZoom(tmp_path / "slide.svs", None)
    for level in range(zoom.last_level + 1):
        assert np.asarray(Image.open(io.BytesIO(zoom.tile(level, 0, 0)))).min() > 190
    zoom.close()


def test_uploads_expire_but_not_while_work_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path))
    everyone, finish = Workspaces(), threading.Event()
    idle, busy = everyone.of("idle"), everyone.of("busy")
    for space in (idle, busy):
        (folder := space.batch_folder("slide", 1)).mkdir(parents=True)
        with zipfile.ZipFile(folder / "slide.zip", "w") as archive:
            archive.writestr("slide.svs", "pixels")
        space.case.accept("slide", folder)
    unpacked = unpack(idle.case.files("slide")[0]).path
    busy.jobs["train"] = Job("Waiting", lambda job: finish.wait(), "waiting")
    (uploads_folder() / "left-by-a-killed-server").mkdir()

    everyone.expire()
    assert len(list(uploads_folder().iterdir())) == 3 and unpacked.exists()
    everyone.expire(idle_seconds=0)
    assert list(uploads_folder().iterdir()) == [busy.folder] and not unpacked.exists()
    finish.set()
    everyone.close()
    assert not list(uploads_folder().iterdir())
