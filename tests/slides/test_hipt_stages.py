"""What `hipt` saves on padding."""

import numpy as np
import pytest
import torch

from benchmarks.inputs import random_stage
from flowsurv.runtime.device import CPU
from flowsurv.slides.encoders.hipt import PATCH, Hipt, Stage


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
