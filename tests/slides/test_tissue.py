"""Ink and glass are not tissue; pale tissue is."""

import numpy as np
import pytest
from PIL import Image

from flowsurv import FlowSurvError
from flowsurv.slides.region import read_region
from flowsurv.slides.slide import Slide
from flowsurv.slides.tissue import find_tiles, tissue_mask, tissue_picture
from tests.slides.support import GLASS, PINK, write_box, write_grid

# Model-labelled points (x, y) of the thumbnail.
UNDER_INK = [(440, 220), (35, 80), (290, 188), (185, 85), (245, 452), (85, 130), (235, 320), (400, 297), (260, 35)]
CLEAR = [(150, 170), (300, 250), (250, 420), (370, 150), (120, 400), (420, 360), (170, 130)]


def test_pen_strokes_on_a_real_slide_are_left_out(data):
    mask = tissue_mask(np.asarray(Image.open(data / "slides" / "diagnostic-slide-thumb-rgb.png")), 45)
    assert [(x, y) for x, y in UNDER_INK if mask[y, x]] == []
    assert [(x, y) for x, y in CLEAR if not mask[y, x]] == []


@pytest.mark.parametrize(
    "ink", [(0.08, 1.2, 0.85), (1.1, 1.1, 1.1), (1.2, 0.3, 0.5), (1.3, 0.7, 0.1)], ids=["red", "black", "green", "blue"]
)
def test_a_see_through_stroke_across_tissue_and_glass_is_left_out(data, ink):
    with Slide(data / "slides" / "tcga-lung.png", 4.0) as slide:
        picture = np.pad(np.asarray(slide.overview(4)), ((0, 40), (0, 0), (0, 0)), constant_values=240).astype(float)
    clean = tissue_mask(picture.astype(np.uint8), 16)
    picture[:, 50:80] *= np.exp(-np.array(ink))
    marked = tissue_mask(picture.astype(np.uint8), 16)
    assert marked[:, 50:80].mean() < 0.1 and marked[:, :35].sum() > 0.95 * clean[:, :35].sum() > 3000


def test_real_tumour_tiles_are_not_taken_for_ink(data):
    tiles = [np.asarray(Image.open(path).reduce(14)) for path in sorted((data / "crc-tiles").iterdir())[::8][:380]]
    mosaic = np.vstack([np.hstack(tiles[row::19]) for row in range(19)])
    assert (tissue_mask(mosaic, 16).reshape(19, 16, 20, 16).mean((1, 3)) >= 0.4).mean() > 0.98


def test_pale_tissue_is_kept_and_black_padding_is_not(data, tmp_path):
    with Slide(data / "slides" / "CMU-1-Small-Region.svs") as slide:
        picture, expected = np.asarray(slide.overview(4)), find_tiles(slide, 256).coords
    pale = (245 * (picture / 245) ** 0.3).clip(0, 255).astype(np.uint8)
    Image.fromarray(np.pad(pale, ((0, 900), (0, 900), (0, 0)))).save(tmp_path / "pale.png")
    with Slide(tmp_path / "pale.png", 4 * 0.499) as slide:
        found = find_tiles(slide, 256).coords * 4
    assert np.abs(found[:, None] - expected).max(2).min(0).max() <= 4
    assert (found + 200 < (2220, 2967)).all()


@pytest.mark.parametrize(
    ("name", "mpp"),
    [("dicom-wsi2dcm", None), ("test3-TRITC 2 (560).ndpi", None), ("pen_black.png", 8), ("boxes.tiff", 4)],
)
def test_what_is_not_he_has_no_tiles(data, name, mpp):
    with Slide(data / "slides" / name, mpp) as slide, pytest.raises(FlowSurvError, match="does not look like H&E"):
        find_tiles(slide, 256)


def test_an_image_that_is_all_tissue_is_all_kept(data):
    with Slide(data / "slides" / "tcga-lung.png", 1.0) as slide:
        assert len(find_tiles(slide, 256).coords) == 4


def test_the_picture_of_the_mask_lies_on_the_tissue(tmp_path):
    with Slide(write_grid(tmp_path / "slide.tiff", [[GLASS, GLASS, PINK], [GLASS] * 3])) as slide:
        mask, scale = tissue_picture(slide, 256)
    np.testing.assert_allclose(np.argwhere(mask).mean(0) * scale, (64, 320), atol=scale)


def test_a_biopsy_narrower_than_a_large_tile_still_has_tiles(tmp_path):
    grid = np.full((20, 7, 3), GLASS)
    grid[:18, 2:4] = PINK
    with Slide(write_grid(tmp_path / "core.tiff", grid)) as slide:
        assert find_tiles(slide, 2048).coords.tolist() == [[0, 0], [0, 1024]]


@pytest.mark.parametrize("box", [(5000, 5000, 6000, 6000), (0, 0, 1e30, float("nan"))])
def test_a_region_off_the_tissue_is_refused(tmp_path, box):
    with (
        Slide(write_grid(tmp_path / "slide.tiff", [[PINK]])) as slide,
        pytest.raises(FlowSurvError, match=r"far\.json"),
    ):
        find_tiles(slide, 256, read_region(write_box(tmp_path / "far.json", *box)))
