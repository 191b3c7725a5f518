"""Bags from other programs, the checks against a model, and what is exported about their tiles."""

import io
import json
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.prediction.explain import Explanation
from flowsurv.prediction.slide_input import SlideInput, read_slides
from flowsurv.reporting.exports import heatmap_image, tiles_csv, tiles_geojson, write_results
from flowsurv.slides import overlay
from flowsurv.slides.bags import Bag, read_bag, write_bag
from flowsurv.slides.embed import embed
from flowsurv.slides.geometry import Geometry
from flowsurv.slides.region import read_region
from tests.slides.support import PINK, PURPLE, tissue_grid, write_box, write_grid, write_mrxs
from tests.support import RECIPE

COORDS = np.array([[x, y] for x in range(0, 512, 128) for y in range(0, 384, 128)])
FEATURES = np.random.default_rng(0).normal(size=(12, 12)).astype(np.float32)
HOT = 7  # At (256, 128).


@pytest.fixture(scope="module")
def model(small_model):
    return flowsurv.load(small_model)


@pytest.fixture
def slide(tmp_path):
    grid = np.full((3, 4, 3), PINK)
    grid[1, 2] = PURPLE
    return write_grid(tmp_path / "case.tiff", grid)


def foreign(path, program, encoder="made-up", tile_um=256):
    with h5py.File(path, "w") as file:
        if program == "stamp":
            file["feats"], file["coords"] = FEATURES.astype(np.float16), COORDS * 2.0
            file.attrs.update(extractor=f"{encoder}-0123abcd", tile_size_um=tile_um, unit="um")
        else:
            file["features"], file["coords"] = FEATURES, COORDS
        if program == "trident":
            file["features"].attrs["encoder"] = encoder
            file["coords"].attrs["patch_size_level0"] = tile_um // 2
    return path


def one_hot(count, hot):
    scores = (np.arange(count) == hot).astype(float)
    tiles = pd.DataFrame({"bag": 0, "tile": range(count), "attention": scores, "percentile": 100 * scores, "risk": 0.0})
    return Explanation(tiles, pd.Series(dtype=float), pd.Series(dtype=float))


@pytest.mark.parametrize("program", ["clam", "trident", "stamp"])
def test_one_hot_tile_lands_on_the_same_tissue(model, slide, tmp_path, program):
    paths = [foreign(tmp_path / "case.h5", program), slide]
    case = read_slides(model.checkpoint, paths, encoder="made-up" if program == "clam" else None)
    (bag,) = case.bags
    np.testing.assert_allclose(bag.features, FEATURES, atol=2e-3)
    np.testing.assert_allclose(overlay.tile_pictures(bag, [HOT])[0].getpixel((99, 99)), PURPLE, atol=4)

    explanation = one_hot(12, HOT)
    row = pd.read_csv(io.StringIO(tiles_csv(case, explanation))).nlargest(1, "attention").iloc[0]
    assert (row["slide"], row["x"], row["y"], row["side"]) == ("case", 256, 128, 128)
    red, _, blue = np.asarray(heatmap_image(case, explanation), dtype=int)[:1050].transpose(2, 0, 1)
    np.testing.assert_allclose(np.argwhere(red - blue > 50).mean(0) * 512 / 1400, (192, 320), atol=2)
    feature = json.loads(tiles_geojson(case, explanation))["features"][HOT]
    assert feature["geometry"]["coordinates"] == [[[256, 128], [384, 128], [384, 256], [256, 256], [256, 128]]]
    assert feature["properties"]["objectType"] == "tile" and feature["properties"]["measurements"]["attention"] == 1


def test_geojson_is_measured_from_the_scanned_area_even_without_the_slide(counter, tmp_path):
    write_bag(embed(write_mrxs(tmp_path / "scan.mrxs", tissue_grid(3, 4), skip=1), RECIPE), tmp_path / "scan.h5")
    case = SlideInput([read_bag(tmp_path / "scan.h5")], [], [])
    (tmp_path / "tiles.geojson").write_text(tiles_geojson(case, one_hot(6, 0)))
    covered = np.argwhere(read_region(tmp_path / "tiles.geojson").mask((100, 100), 16))
    np.testing.assert_allclose([covered.min(0), covered.max(0)], [[0, 0], [31, 47]], atol=1)


@pytest.mark.parametrize("saved", [torch.tensor(FEATURES), FEATURES, np.asfortranarray(FEATURES, ">f2")])
def test_a_saved_tensor_or_array_is_a_bag(tmp_path, saved):
    torch.save(saved, tmp_path / "bag.pt")
    np.testing.assert_allclose(read_bag(tmp_path / "bag.pt", "uni").features, FEATURES, atol=2e-3)


@pytest.mark.parametrize("saved", [np.array([[print]], dtype=object), {"a": 1}, torch.zeros(0, 12), torch.ones(12)])
def test_anything_else_that_was_saved_is_not(tmp_path, saved):
    torch.save(saved, tmp_path / "bag.pt")
    with pytest.raises(FlowSurvError, match=r"bag\.pt"):
        read_bag(tmp_path / "bag.pt", "uni")


def test_a_bag_may_not_point_at_other_files_or_be_endless(tmp_path):
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["features"] = h5py.ExternalLink(foreign(tmp_path / "other.h5", "clam"), "features")
    with h5py.File(tmp_path / "endless.h5", "w") as file:
        file.create_dataset("features", (10**9, 1024), np.float32, chunks=True)
    for name, cause in {"link.h5": "cannot be read", "endless.h5": "limit"}.items():
        with pytest.raises(FlowSurvError, match=cause):
            read_bag(tmp_path / name, "uni")


@pytest.mark.parametrize("program", ["trident", "stamp"])
def test_another_encoder_or_tile_size_is_refused_by_name(model, slide, tmp_path, program):
    with pytest.raises(FlowSurvError, match="made with 'uni'"):
        model.read(foreign(tmp_path / "case.h5", program, encoder="uni_v1"))
    with pytest.raises(FlowSurvError, match="128 µm tiles"):
        model.read([foreign(tmp_path / "case.h5", program, tile_um=128), slide])


def test_a_bag_is_not_drawn_over_a_slide_that_it_does_not_fit(model, tmp_path):
    with pytest.raises(FlowSurvError, match="not made from"):
        model.read([foreign(tmp_path / "case.h5", "trident"), write_grid(tmp_path / "case.tiff", [[PINK]])])


def test_a_region_restricts_a_bag_on_its_slide(model, slide, tmp_path):
    region = write_box(tmp_path / "top.json", 0, 0, 512, 128)
    (case,) = model.read([foreign(tmp_path / "case.h5", "stamp"), slide], region=region)
    np.testing.assert_allclose(case.slide.features, FEATURES[::3], atol=2e-3)


def test_too_little_tissue_gets_no_curve(model, counter, tmp_path):
    with pytest.raises(FlowSurvError, match="too little tissue"):
        model.read(write_grid(tmp_path / "speck.tiff", [[PINK, PINK]]))
    assert counter.tiles == 0


def test_results_hold_scores_pictures_and_geojson_for_each_slide(model, counter, slide, tmp_path):
    write_bag(Bag(FEATURES[:5], RECIPE), tmp_path / "=other.h5")
    (case,) = model.read([slide, tmp_path / "=other.h5", slide])
    explanation = model.explain(case)
    write_results(tmp_path / "out", model.predict([case]), case.slide, explanation)
    table = pd.read_csv(tmp_path / "out" / "tiles.csv")
    assert table["slide"].tolist() == ["case"] * 12 + ["'=other"] * 5 and table["x"].isna().sum() == 5
    np.testing.assert_allclose(table["attention"], explanation.tiles["attention"], rtol=1e-5)
    assert len(json.loads((tmp_path / "out" / "tiles-1.geojson").read_text())["features"]) == 12
    for name in ("heatmap-1.png", "tissue-1.png"):
        with Image.open(tmp_path / "out" / name) as picture:
            assert picture.width == 1400


def test_an_unfamiliar_slide_is_flagged_on_every_output(model, tmp_path):
    write_bag(Bag(FEATURES * 20 + 50, RECIPE, Geometry(COORDS, 128)), tmp_path / "odd.h5")
    (case,) = model.read(tmp_path / "odd.h5")
    explanation = model.explain(case)
    write_results(tmp_path / "out", model.predict([case]), case.slide, explanation)
    for name in ("predictions.json", "curves.csv", "tiles-1.geojson"):
        assert "odd is unlike the slides" in (tmp_path / "out" / name).read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "out" / "tiles.csv")["unlike_training"].all()
    unflagged = replace(case.slide, notes=[])
    assert heatmap_image(case.slide, explanation).height > heatmap_image(unflagged, explanation).height
