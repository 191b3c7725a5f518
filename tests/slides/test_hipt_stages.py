"""What `hipt` saves on padding, and its finer map."""

import numpy as np
import pytest
import torch

from benchmarks.inputs import random_stage
from flowsurv.runtime.device import CPU
from flowsurv.slides.encoders.hipt import PATCH, REGION, Hipt, Stage
from flowsurv.slides.encoders.load import Encoder
from flowsurv.slides.geometry import Geometry


def shallow_hipt(device=CPU):
    first = Stage(random_stage("patch_embed.proj", (384, 3, 16, 16), 1), "patch_embed.proj", 1, device, torch.float32)
    return Hipt(first, Stage(random_stage("phi.0", (192, 384), 2), "phi.0", 2, device, torch.float32), device)


@pytest.fixture
def network():
    return shallow_hipt()


def test_padding_is_encoded_once_for_each_colour_and_changes_nothing(network):
    region = np.full((1, 2 * PATCH, 3 * PATCH, 3), 255, np.uint8)
    region[0, :PATCH, :PATCH], region[0, PATCH + 200, 9, 1], region[0, PATCH:, 2 * PATCH :] = (240, 0, 7), 0, 0
    each, seen = network._patches, []
    expected = each(region.reshape(2, PATCH, 3, PATCH, 3).swapaxes(1, 2).reshape(6, PATCH, PATCH, 3))
    network._patches = lambda patches: seen.append(len(patches)) or each(patches)
    np.testing.assert_allclose(network.grids(region).reshape(6, -1), expected, atol=1e-5)
    network.grids(region)
    assert seen == [1, 1, 1, 1, 1], "the patch with a speck, three colours, and the speck again"


def test_a_shifted_window_equals_encoding_that_region_directly(network):
    """Three regions lie in an L, at twice the encoder's resolution. The slide ends halfway down the last one."""
    rng, pad = np.random.default_rng(0), 6 * PATCH
    picture = np.full((2 * REGION + 2 * pad, 2 * REGION + 2 * pad, 3), 255, np.uint8)
    corners = np.array([[REGION, 0], [0, REGION], [0, 0]])
    for x, y in corners + pad:
        for left, top in rng.integers(0, REGION - 100, (14, 2)):
            picture[y + top : y + top + 100, x + left : x + left + 100] = rng.integers(0, 256, 3)
    encoder = Encoder(network.encode, REGION, torch.float32, 1, 1, stages=network)

    def cut(x, y):
        return picture[None, y + pad : y + pad + REGION, x + pad : x + pad + REGION]

    codes = np.concatenate([encoder.encode(cut(x, y)) for x, y in corners])
    features, cells = encoder.windows(codes, Geometry(2 * corners, 2 * REGION, slide_size=(4 * REGION, 3 * REGION)))
    assert cells.side == REGION // 2 and len(np.unique(cells.coords, axis=0)) == len(features) == 16 + 16 + 8
    found = dict(zip(map(tuple, (cells.coords // cells.side).tolist()), features, strict=True))
    for column, row in ((0, 0), (3, 3), (4, 1), (1, 5)):
        direct = encoder(cut(column * 4 * PATCH - pad, row * 4 * PATCH - pad))[0]
        np.testing.assert_allclose(found[column, row], direct, atol=1e-5)
        assert sum(np.allclose(other, direct, atol=1e-5) for other in features) == 1
