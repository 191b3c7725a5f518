"""The finer map of `hipt`. Its two stages have their real widths here, but random weights and only two blocks."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

from flowsurv.prediction.slide_input import SlideInput
from flowsurv.slides.bags import read_bag
from flowsurv.slides.cache import TileMemory
from flowsurv.slides.embed import embed_together
from flowsurv.slides.embed_many import Order, embed_all
from flowsurv.slides.encoders.hipt import REGION, Hipt, Stage
from flowsurv.slides.encoders.load import Encoder
from flowsurv.slides.encoders.presets import HIPT_RECIPE
from flowsurv.slides.region import read_region
from flowsurv.slides.slide import Slide
from flowsurv.slides.tiles import open_tiles
from tests.slides.support import tissue_grid, write_box

CPU = torch.device("cpu")


def stage(inputs, width):
    rng = np.random.default_rng(width)
    shapes = {"first": (width, inputs), "norm": (width,)}
    for block in ("blocks.0", "blocks.1"):
        shapes |= {f"{block}.{name}": (width,) for name in ("norm1", "norm2")}
        shapes |= {f"{block}.{name}": (width, width) for name in ("attn.proj", "mlp.fc1", "mlp.fc2")}
        shapes[f"{block}.attn.qkv"] = 3 * width, width
    tensors = {"pos_embed": rng.normal(size=(1, 197, width)), "cls_token": np.zeros((1, 1, width))}
    for name, shape in shapes.items():
        tensors |= {f"{name}.weight": rng.normal("norm" in name, 0.1, shape), f"{name}.bias": np.zeros(shape[0])}
    return Stage({key: torch.tensor(value).float() for key, value in tensors.items()}, "first", 2, CPU, torch.float32)


@pytest.fixture(scope="module")
def hipt():
    network = Hipt(stage(768, 384), stage(384, 192), CPU)
    return Encoder(network.encode, REGION, torch.float32, 1, 1, stages=network)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Two regions side by side, of patches in eight colours. The lower half of the right one is glass."""
    grid = tissue_grid(1, 8)[0].astype(np.uint8)[np.random.default_rng(0).integers(0, 8, (16, 32))]
    grid[8:, 16:] = 245
    path = tmp_path_factory.mktemp("windows") / "slide.tiff"
    tiles = (np.full((256, 256, 3), colour) for colour in grid.reshape(-1, 3))
    layout = {"tile": (256, 256), "resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(path, tiles, shape=(4096, 8192, 3), dtype=np.uint8, compression="zlib", **layout)
    return path


@pytest.fixture(scope="module")
def encode(hipt, slide):
    """Encodes the slide, or a region of it, with one memory and no cache on disk."""
    memory = TileMemory()

    def run(region=None):
        with open_tiles(slide, HIPT_RECIPE, region=region) as tiles:
            return embed_together([tiles], memory=memory)[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("flowsurv.slides.embed.load_encoder", lambda *_: hipt)
        patch.setenv("FLOWSURV_CACHE_GB", "0")
        yield run


@pytest.fixture(scope="module")
def bag(encode, slide):
    """The left region is encoded alone first, so its windows must be made again once it has a neighbour."""
    encode(read_region(write_box(slide.with_suffix(".json"), 0, 0, 4096, 4096)))
    return encode()


def test_a_shifted_window_equals_encoding_that_region_directly(hipt, slide, bag):
    fine = bag.fine()
    assert fine.side * fine.mpp == 512
    for x, y in ((3072, 1024), (4096, 0)):
        with Slide(slide) as opened:
            direct = hipt(np.asarray(opened.read(x - 1536, y - 1536, (REGION, REGION), (REGION, REGION)))[None])
        errors = np.abs(fine.features - direct).max(1)
        assert fine.coords[errors < 1e-4].tolist() == [[x, y]]


def test_the_cells_cover_the_tissue_and_the_risk_keeps_the_plain_grid(bag):
    tissue = {(x, y) for x in range(0, 8192, 1024) for y in range(0, 4096, 1024) if x < 4096 or y < 2048}
    assert set(map(tuple, bag.fine().coords.tolist())) == tissue
    assert len(SlideInput([bag], [], []).features) == 2 and len(SlideInput([bag], [], []).fine().features) == 24


def test_a_region_of_an_encoded_slide_runs_neither_stage_again(hipt, encode, bag, tmp_path, monkeypatch):
    monkeypatch.setattr(hipt.stages, "grids", None)
    monkeypatch.setattr(hipt.stages, "pool", None)
    right = encode(read_region(write_box(tmp_path / "right.json", 4096, 0, 8192, 4096)))
    np.testing.assert_array_equal(right.features, bag.features[1:])
    np.testing.assert_array_equal(right.fine().features, bag.take(np.array([1])).fine().features)


def test_an_embedded_bag_keeps_its_windows(slide, bag, tmp_path):
    assert [outcome.status for outcome in embed_all([slide], Order(tmp_path, HIPT_RECIPE))] == ["encoded"]
    stored = read_bag(tmp_path / "slide.h5").fine()
    np.testing.assert_allclose(stored.features, bag.fine().features, atol=1e-5)
    np.testing.assert_array_equal(stored.coords, bag.fine().coords)


def test_a_stored_bag_opens_with_its_windows_or_without_any():
    stored = Path(__file__).parents[1] / "stored"
    fine = read_bag(stored / "v2" / "windows.h5").fine()
    assert fine.coords.tolist() == [[1024, 0], [7168, 2048]] and fine.features.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert read_bag(stored / "v1" / "bags" / "P030.h5").fine() is None
