"""One bad slide or bag is refused by name, soon, and harms nothing else."""

import codecs
import shutil
from collections import OrderedDict

import numpy as np
import pytest
import tifffile
import torch

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.slides.bags import Bag, read_bag, write_bag
from flowsurv.slides.slide import Slide
from tests.slides.support import PINK, write_grid
from tests.support import RECIPE

FEATURES = np.random.default_rng(0).normal(size=(8, 12)).astype(np.float32)


def spoilt(value):
    features = FEATURES.copy()
    features[5, 3] = value
    return features


@pytest.mark.parametrize("value", [65_504, -5_000, 1e30, np.nan])
def test_an_absurd_value_is_refused_in_a_file_and_from_python(small_model, tmp_path, value):
    model = flowsurv.load(small_model)
    write_bag(Bag(spoilt(value), RECIPE), tmp_path / "odd.h5")
    for given in (tmp_path / "odd.h5", spoilt(value), torch.tensor(spoilt(value)), Bag(spoilt(value), RECIPE)):
        with pytest.raises(FlowSurvError) as refusal:
            model.read(given)
        assert refusal.value.note.kind == "absurd-features"


@pytest.mark.parametrize("features", [spoilt(65_504), FEATURES * 1000], ids=["one value", "another scale"])
def test_one_absurd_bag_stops_training_by_name(small_cohort, tmp_path, features):
    cohort = shutil.copytree(small_cohort, tmp_path / "cohort")
    write_bag(Bag(features, RECIPE), cohort / "bags" / "P020.h5")
    with pytest.raises(FlowSurvError, match=r"P020\.h5"):
        load_cohort(cohort)


def test_a_bag_on_which_hdf5_never_returns_costs_only_itself(tmp_path):
    write_bag(Bag(FEATURES, RECIPE), tmp_path / "sound.h5")
    content = bytearray((tmp_path / "sound.h5").read_bytes())
    # A wrong size for the first text in the heap leads into its free space, where the next step has no length.
    content[content.index(b"GCOL") + 25] ^= 1
    (tmp_path / "spins.h5").write_bytes(content)
    with pytest.raises(FlowSurvError, match=r"spins\.h5 cannot be read"):
        read_bag(tmp_path / "spins.h5")
    np.testing.assert_array_equal(read_bag(tmp_path / "sound.h5").features, FEATURES)


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def doubled(times):
    return Call(codecs.encode, (doubled(times - 1), "hex")) if times else b"x"


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "greedy",
    [Call(bytearray, (10**10,)), doubled(34), Call(OrderedDict, (torch.zeros(1).expand(10**9, 2),))],
    ids=["bytearray", "encoding", "iteration"],
)
def test_a_small_pt_file_that_asks_for_gigabytes_is_refused_unopened(tmp_path, monkeypatch, greedy, zipped):
    torch.save(greedy, tmp_path / "bag.pt", _use_new_zipfile_serialization=zipped)
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("The file was loaded."))
    with pytest.raises(FlowSurvError, match=r"bag\.pt cannot be read"):
        read_bag(tmp_path / "bag.pt", "uni")


@pytest.mark.parametrize("options", [{}, {"_use_new_zipfile_serialization": False}])
def test_every_way_of_saving_one_array_still_opens(tmp_path, options):
    tensor = torch.tensor(FEATURES)
    for saved in (tensor[None], tensor.bfloat16(), torch.nn.Parameter(tensor), FEATURES, FEATURES[:, None]):
        torch.save(saved, tmp_path / "bag.pt", **options)
        np.testing.assert_allclose(read_bag(tmp_path / "bag.pt", "uni").features, FEATURES, atol=0.02)


def test_a_damaged_part_of_a_slide_is_refused_and_the_rest_can_still_be_read(tmp_path):
    path = write_grid(tmp_path / "slide.tiff", np.full((4, 4, 3), PINK))
    with tifffile.TiffFile(path) as file:
        start = file.pages.first.dataoffsets[0]
    content = bytearray(path.read_bytes())
    content[start : start + 200] = bytes(200)
    path.write_bytes(content)
    with Slide(path) as slide:
        for _ in range(2):
            with pytest.raises(FlowSurvError, match=r"slide\.tiff cannot be read"):
                slide.read(0, 0, (128, 128), (128, 128))
            np.testing.assert_allclose(slide.read(300, 300, (64, 64), (64, 64)).getpixel((9, 9)), PINK, atol=4)
