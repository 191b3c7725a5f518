"""Which tissue a result was made from, and how that is recorded."""

import json

import numpy as np
import pytest

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.errors import Severity
from flowsurv.prediction.slide_input import read_slides
from flowsurv.reporting.exports import as_json
from flowsurv.slides.bags import Bag, write_bag
from flowsurv.slides.cache import TileMemory
from tests.slides.support import tissue_grid, write_box, write_grid
from tests.support import RECIPE

SIDE = 128


@pytest.fixture(scope="module")
def model(small_model):
    return flowsurv.load(small_model)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_grid(tmp_path_factory.mktemp("regions") / "slide.tiff", tissue_grid(3, 6))


def outlines(*parts):
    """QuPath's GeoJSON, for (class, first column, last column) of the slide's tiles."""
    features = []
    for label, first, last in parts:
        left, right = first * SIDE, (last + 1) * SIDE
        ring = [[left, 0], [right, 0], [right, 3 * SIDE], [left, 3 * SIDE], [left, 0]]
        properties = {"classification": {"name": label}} if label else {}
        features.append(
            {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": properties}
        )
    return {"type": "FeatureCollection", "features": features}


def columns(slide_input, bag=0):
    return sorted(set((slide_input.bags[bag].coords[:, 0] // SIDE).tolist()))


@pytest.mark.parametrize(
    ("parts", "used"),
    [
        ([("Tumor", 0, 1), ("Stroma", 2, 5)], [0, 1]),
        ([("Invasive carcinoma", 0, 3), ("Necrosis", 1, 1), ("Ignore*", 3, 5)], [0, 2]),
        ([(None, 5, 5), ("Tumour", 0, 0), ("Non-tumour", 1, 1), ("Tumor stroma", 2, 2)], [0, 5]),
    ],
)
def test_tumour_and_unclassified_outlines_are_used_and_every_class_is_named(model, counter, slide, parts, used):
    read = read_slides(model.checkpoint, [slide], region=outlines(*parts))
    (note,) = (note for note in read.notes if note.kind == "region-classes")
    assert columns(read) == used and all(label in note.text for label, *_ in parts if label)


def test_with_other_classes_only_the_user_is_asked(model, counter, slide):
    region = outlines(("Stroma", 0, 1), ("Immune cells", 4, 5))
    with pytest.raises(FlowSurvError, match="Stroma, Immune cells") as refusal:
        read_slides(model.checkpoint, [slide], region=region)
    assert refusal.value.note.option.name == "region_classes"
    assert columns(read_slides(model.checkpoint, [slide], region=region, region_classes=["stroma"])) == [0, 1]
    assert columns(read_slides(model.checkpoint, [slide], region=region, region_classes="stroma")) == [0, 1]


def test_each_of_several_slides_takes_the_region_of_its_name(model, counter, slide, tmp_path):
    slides = [slide, write_grid(tmp_path / "second.tiff", tissue_grid(3, 3, seed=1))]
    read = read_slides(model.checkpoint, slides, region=[write_box(tmp_path / "second.json", 0, 0, SIDE, 3 * SIDE)])
    assert (columns(read, 0), columns(read, 1)) == ([0, 1, 2, 3, 4, 5], [0])
    with pytest.raises(FlowSurvError, match="which of the 2 slides"):
        read_slides(model.checkpoint, slides, region=outlines((None, 0, 1)))


def test_a_cases_memory_keeps_tiles_whether_they_were_encoded_or_came_from_disk(model, counter, slide, tmp_path):
    memory = TileMemory()
    read_slides(model.checkpoint, [slide], region=outlines((None, 0, 1)))
    whole = read_slides(model.checkpoint, [slide], memory=memory)
    for entry in (tmp_path / "cache").rglob("*.npz"):
        entry.unlink()
    part = read_slides(model.checkpoint, [slide], region=outlines((None, 1, 2)), memory=memory)
    assert counter.tiles == 18
    np.testing.assert_array_equal(part.features, whole.features[np.isin(whole.bags[0].coords[:, 0], [128, 256])])


def test_the_json_records_the_outline_and_a_resolution_that_contradicts_the_file(model, counter, slide, tmp_path):
    (case,) = model.read(slide, mpp=4, region=write_box(tmp_path / "left.json", 0, 0, 256, 384))
    text = as_json(model.predict([case]))
    record = json.loads(json.dumps(case.slide.records[0].to_dict()))
    assert (record["typed_mpp"], record["file_mpp"], record["contradicts_file"]) == (4, pytest.approx(2), True)
    assert record["region"]["outline"]["coordinates"] == [[[[0, 0], [256, 0], [256, 384], [0, 384], [0, 0]]]]
    assert '"contradicts_file": true' in text and "left.json" in text and "file states 2" in text


@pytest.mark.parametrize(("sample", "flagged"), [("11A-01-TS1", True), ("01Z-00-DX1", False), ("06Z-00-DX1", False)])
def test_a_slide_with_the_barcode_of_normal_tissue_is_not_to_be_relied_on(model, tmp_path, sample, flagged):
    write_bag(Bag(np.random.default_rng(0).normal(size=(8, 12)), RECIPE), tmp_path / f"TCGA-ZZ-0001-{sample}.h5")
    notes = read_slides(model.checkpoint, [*tmp_path.iterdir()]).notes
    assert [note.severity for note in notes if note.kind == "normal-tissue"] == [Severity.UNRELIABLE] * flagged
