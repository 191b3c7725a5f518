"""From slides to bags."""

import json
import pickle

import h5py
import numpy as np
import pytest
from PIL import Image

from flowsurv import FlowSurvError
from flowsurv.cohorts.public.histology import write_pyramid
from flowsurv.slides.bags import read_bag
from flowsurv.slides.embed import embed
from flowsurv.slides.region import read_region
from flowsurv.slides.slide import Slide
from flowsurv.slides.stain import normalise
from flowsurv.slides.tissue import find_tiles


def square_of_tissue(path, mpp):
    """Glass 1024 µm wide, with tissue on the two top right tiles and black ink on the bottom left one."""
    grid = np.full((4, 4, 3), 245, np.uint8)
    grid[0, 2:], grid[3, 0] = (215, 140, 200), (25, 25, 25)
    write_pyramid(Image.fromarray(grid).resize((round(1024 / mpp),) * 2, Image.Resampling.NEAREST), path, mpp)
    return path


@pytest.mark.parametrize("mpp", [0.25, 0.265, 0.5, 1.0])
def test_tiles_are_cut_in_microns_on_tissue(tmp_path, mpp):
    with Slide(square_of_tissue(tmp_path / "slide.tiff", mpp)) as slide:
        tiling = find_tiles(slide, 256)
    np.testing.assert_allclose(tiling.coords * mpp, [[512, 0], [768, 0]], atol=1)
    assert tiling.side * mpp == pytest.approx(256, abs=1)


def test_a_region_restricts_the_tiles(tmp_path):
    ring = [[760, 0], [1024, 0], [1024, 500], [760, 500], [760, 0]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    (tmp_path / "region.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    with Slide(square_of_tissue(tmp_path / "slide.tiff", 1.0)) as slide:
        assert find_tiles(slide, 256, read_region(tmp_path / "region.geojson")).coords.tolist() == [[768, 0]]


def test_transparent_pixels_are_background(tmp_path):
    Image.new("RGBA", (600, 600), (200, 100, 190, 0)).save(tmp_path / "clear.png")
    with pytest.raises(FlowSurvError, match="tissue"):
        embed(tmp_path / "clear.png", mpp=1.0)


@pytest.mark.parametrize(
    "name", ["tcga-cr-7395-01a-01-ts1.svs", "tcga-lung.png", "CMU-1-Small-Region.jpeg.tiff", "boxes.tiff"]
)
def test_an_absent_or_absurd_resolution_is_asked_for(data, name):
    with pytest.raises(FlowSurvError, match="microns per pixel"):
        embed(data / "slides" / name)


def test_two_stainings_of_the_same_tissue_normalise_alike():
    amounts = np.random.default_rng(0).gamma(0.8, 0.5, (224, 224, 2))
    amounts[:10] = 0
    first = 245 * np.exp(-amounts @ [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
    second = [235, 220, 228] * np.exp(-(amounts * [0.7, 1.2]) @ [[0.55, 0.76, 0.34], [0.20, 0.85, 0.45]])
    normalised = [normalise(image.round().astype(np.uint8)).astype(float) for image in (first, second)]
    assert np.abs(first - second).mean() > 12 and np.abs(normalised[0] - normalised[1]).mean() < 3


def test_the_embed_command_writes_features_and_level_0_coordinates(command, encoder, tmp_path):
    slide = square_of_tissue(tmp_path / "my slide.v2.tiff", 0.5)
    assert command("embed", slide, "--encoder", "resnet50", "--out", tmp_path / "bags").returncode == 0
    with h5py.File(tmp_path / "bags" / "my slide.v2.h5") as file:
        assert file["features"].shape == (2, 1024) and file["features"].attrs["encoder"] == "resnet50"
        assert sorted(file["coords"][()].tolist()) == [[1024, 0], [1536, 0]]
        assert file["coords"].attrs["patch_size_level0"] == 512


def test_a_bag_of_coordinates_alone_is_refused(data):
    with pytest.raises(FlowSurvError, match="features"):
        read_bag(next((data / "slides" / "clam-patches").iterdir()), "resnet50")


def test_a_pickle_in_a_bag_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "bag.pt").write_bytes(pickle.dumps(Touch(), protocol=2))
    with pytest.raises(FlowSurvError, match="bag"):
        read_bag(tmp_path / "bag.pt", "resnet50")
    assert not (tmp_path / "ran").exists()
