"""Real tissue through the shipped colorectal model: other scanners agree, and other stains and scales are caught."""

import numpy as np
import pytest
from PIL import Image

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.cohorts.public.histology import write_pyramid
from flowsurv.slides.encoders.weights import SOURCE_VARIABLE
from flowsurv.slides.stain import HAEMATOXYLIN_EOSIN

MPP = 256 / 224


@pytest.fixture(scope="module")
def model(encoder):
    return flowsurv.load("tcga-coadread")


@pytest.fixture(scope="module")
def mosaic(data):
    tiles = np.stack([Image.open(path) for path in sorted((data / "crc-tiles").glob("*TCGA-4N-A93T*"))])
    return Image.fromarray(np.vstack([np.hstack(row) for row in np.split(tiles, 4)]))


def restained(image, stains):
    amounts = -np.log((np.asarray(image) + 1.0) / 241) @ np.linalg.pinv(HAEMATOXYLIN_EOSIN)
    return Image.fromarray((240 * np.exp(-amounts @ stains)).clip(0, 255).astype(np.uint8))


def test_the_same_tissue_at_three_resolutions_has_the_same_tiles_and_risk(model, mosaic, tmp_path):
    cases = []
    for mpp in (0.25, 0.265, 0.5):
        size = [round(side * MPP / mpp) for side in mosaic.size]
        write_pyramid(mosaic.resize(size, Image.Resampling.LANCZOS), tmp_path / f"{mpp}.tiff", mpp)
        cases += model.read(tmp_path / f"{mpp}.tiff")
    microns = [case.slide.bags[0].coords * case.slide.bags[0].mpp for case in cases]
    np.testing.assert_allclose(microns[1:], [microns[0]] * 2, atol=1)
    assert np.ptp([prediction.percentile for prediction in model.predict(cases)]) <= 5
    assert not any(case.slide.unfamiliar for case in cases)


@pytest.mark.parametrize("fault", ["scale", "stain", "tissue"])
def test_a_wrong_scale_stain_or_tissue_is_flagged(model, mosaic, data, tmp_path, fault):
    path = tmp_path / "TCGA-4N-A93T.png"  # So named, it is judged by the fold that never saw this patient.
    (restained(mosaic, [[0.65, 0.70, 0.29], [0, 0, 0]]) if fault == "stain" else mosaic.crop((0, 0, 448, 112))).save(
        path
    )
    if fault == "tissue":
        (case,) = model.read(data / "slides" / "CMU-1-Small-Region.svs")
    else:
        (case,) = model.read(path, mpp=MPP * (4 if fault == "scale" else 1))
    assert "unlike the slides" in " ".join(model.predict([case])[0].warnings)


def test_immunohistochemistry_is_refused_before_normalisation_hides_it(model, mosaic, tmp_path):
    brown = restained(mosaic, [[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]])
    (tmp_path / "tiles").mkdir()
    brown.save(tmp_path / "slide.png")
    brown.crop((0, 0, 224, 224)).save(tmp_path / "tiles" / "0.png")
    for path in (tmp_path / "slide.png", tmp_path / "tiles"):
        with pytest.raises(FlowSurvError, match="does not look like H&E"):
            model.read(path, mpp=MPP)


def test_few_of_a_cohorts_held_out_patients_are_flagged(tcga):
    model = flowsurv.load("tcga-luad")
    flagged = [bool(model.read(path)[0].slide.unfamiliar) for path in (tcga("tcga-luad") / "bags").iterdir()]
    assert len(flagged) > 400 and np.mean(flagged) < 0.05


def test_a_tcga_model_without_its_encoder_names_one_that_works(data, monkeypatch, tmp_path):
    monkeypatch.setenv(SOURCE_VARIABLE, str(tmp_path))
    with pytest.raises(FlowSurvError, match=r"Download https.*vit256.*tcga-coadread"):
        flowsurv.load("tcga-luad").read(data / "slides" / "CMU-1-Small-Region.svs")
