"""Even order, provisional answers, cancelling and the cache."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.prediction.case import make_cases
from flowsurv.prediction.slide_input import read_slides
from flowsurv.slides.embed import embed
from flowsurv.slides.tiles import even_order
from tests.slides.support import colours, tissue_grid, write_box, write_grid
from tests.support import RECIPE

GRID = tissue_grid(12, 20)
UNDER_WAY = 12
"""Tiles that the other threads may be encoding."""


class CancelledError(Exception):
    pass


def cancel_at(tiles):
    def progress(task, done, total):
        if done >= tiles:
            raise CancelledError

    return progress


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_grid(tmp_path_factory.mktemp("grid") / "slide.tiff", GRID)


@given(st.integers(20, 90), st.integers(20, 90), st.floats(0.05, 0.5))
def test_any_start_of_the_order_leaves_no_large_gap(rows, columns, share):
    cells = np.argwhere(np.ones((rows, columns)))
    order = even_order(cells)
    assert sorted(order) == list(range(len(cells)))
    gap = KDTree(cells[order[: int(share * len(cells))]]).query(cells, p=np.inf)[0].max()
    assert gap <= 2.2 / share**0.5


def test_provisional_answers_start_at_a_twentieth_and_cover_every_slide(small_model, counter, slide, tmp_path):
    model, early = flowsurv.load(small_model), []
    paths = [slide, write_grid(tmp_path / "second.tiff", tissue_grid(8, 10, seed=1))]
    final = read_slides(model.checkpoint, paths, provisional=lambda part: early.append((counter.tiles, part)))
    assert [len(part.features) for _, part in early] == [16, 32, 64, 112, 160, 240] and counter.tiles == 320
    assert all(encoded <= len(part.features) + UNDER_WAY for encoded, part in early)
    first = early[0][1]
    assert first.notes[0].text == "Provisional: 16 of 320 tiles."
    assert not any(note.kind == "provisional" for note in final.notes)
    assert [len(bag.features) for bag in first.bags] == [12, 4]
    x, y = first.bags[0].coords.T // 128
    assert len(set(zip(x // 10, y // 6, strict=True))) == 4
    np.testing.assert_allclose(colours(first.bags[0]), GRID[y, x], atol=4)
    np.testing.assert_allclose(colours(final.bags[0]), GRID.reshape(-1, 3), atol=4)
    (case,) = make_cases(model.checkpoint, first)
    assert "Provisional" in " ".join(model.predict([case])[0].warnings) and len(model.explain(case).tiles) == 16


def test_nothing_is_encoded_twice_after_cancelling_renaming_or_a_new_region(counter, slide, tmp_path):
    embed(slide, RECIPE, region=write_box(tmp_path / "corner.json", 0, 0, 640, 384))
    assert counter.tiles == 15
    with pytest.raises(CancelledError):
        embed(slide, RECIPE, progress=cancel_at(100))
    assert 100 <= counter.tiles < 104 + UNDER_WAY
    bag = embed(shutil.copy(slide, tmp_path / "renamed.tiff"), RECIPE)
    np.testing.assert_allclose(colours(bag), GRID.reshape(-1, 3), atol=4)
    np.testing.assert_array_equal(embed(slide, RECIPE).features, bag.features)
    assert counter.tiles == 240


def test_other_content_resolution_or_recipe_is_encoded_anew(counter, tmp_path):
    path = write_grid(tmp_path / "slide.tiff", tissue_grid(2, 2))
    embed(path, RECIPE)
    embed(path, RECIPE, mpp=1.0)
    embed(path, RECIPE.model_copy(update={"stain": "macenko"}))
    embed(path, RECIPE.model_copy(update={"encoder": "other"}))
    embed(write_grid(path, tissue_grid(2, 2, seed=1)), RECIPE)
    assert counter.tiles == 4 + 1 + 4 + 4 + 4


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:900], lambda raw: raw[:5000] + b"\x7f" * 8 + raw[5008:], lambda raw: b""]
)
def test_a_damaged_entry_is_made_again(counter, slide, tmp_path, damage):
    expected = embed(slide, RECIPE).features
    for entry in (tmp_path / "cache").rglob("*.npz"):
        entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(embed(slide, RECIPE).features, expected)
    assert counter.tiles == 480


def test_the_cache_drops_what_was_used_longest_ago(counter, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSURV_CACHE_GB", "3e-6")
    first, second, third = (write_grid(tmp_path / f"{seed}.tiff", tissue_grid(4, 4, seed)) for seed in range(3))
    for path in (first, second, first, third, first):
        embed(path, RECIPE)
    assert counter.tiles == 48 and sum(f.stat().st_size for f in (tmp_path / "cache").rglob("*.npz")) <= 3000
    embed(second, RECIPE)
    assert counter.tiles == 64


def test_the_cache_can_be_off_or_unwritable(counter, slide, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSURV_CACHE_GB", "0")
    embed(slide, RECIPE)
    assert not (tmp_path / "cache").exists()
    monkeypatch.setenv("FLOWSURV_CACHE_GB", "1")
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert len(embed(slide, RECIPE).features) == 240
    monkeypatch.setenv("FLOWSURV_CACHE_GB", "lots")
    with pytest.raises(FlowSurvError, match="gigabytes"):
        embed(slide, RECIPE)
