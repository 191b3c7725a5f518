"""`flowsurv data get`: the TCGA and simulated cohorts."""

import json
import os

import numpy as np
import pandas as pd
import pytest
import torch

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.slides.slide import Slide


@pytest.mark.parametrize(
    ("name", "folds", "patients", "deaths", "slides"),
    [
        ("tcga-luad", "MCAT", 453, 158, 430),
        ("tcga-gbmlgg", "MCAT", 569, 187, 492),
        ("tcga-paad", "PORPOISE", 166, 90, 162),
    ],
)
def test_a_tcga_cohort_has_its_published_counts_and_folds(tcga, data, name, folds, patients, deaths, slides):
    cohort = load_cohort(tcga(name))
    assert (len(cohort.patients), cohort.patients["event"].sum(), len(cohort.bags)) == (patients, deaths, slides)
    for fold in range(5):
        split = pd.read_csv(
            next(data.glob(f"mirror/*/{folds}/*/splits/5foldcv/{name.replace('-', '_')}/splits_{fold}.csv"))
        )
        assert set(cohort.patients.index[cohort.patients["fold"] == fold]) == set(split["val"].dropna())
    assert all(feature.endswith(("_rnaseq", "_cnv", "_mut")) for feature in cohort.genes)


def test_the_pancreatic_cohort_marks_its_neuroendocrine_tumours(tcga):
    cohort = load_cohort(tcga("tcga-paad"))
    assert cohort.patients["type"].value_counts().to_dict() == {"PAAD": 158, "PANET": 8}
    assert "neuroendocrine" in cohort.description.notes[0]


def test_another_endpoint_and_own_features_go_under_the_published_folds(tcga, data, tmp_path):
    usual = load_cohort(tcga("tcga-paad")).patients
    (tmp_path / "own").mkdir()
    for name in (f"{usual.index[0]}-01Z-00-DX1", f"{usual.index[1]}-11A-01-TS1", "TCGA-ZZ-0001"):
        torch.save(torch.ones(3, 8), tmp_path / "own" / f"{name}.pt")
    flowsurv.get_cohort("tcga-paad", tmp_path / "cohort", endpoint="pfi", bags=tmp_path / "own", encoder="uni")
    cohort = load_cohort(tmp_path / "cohort")
    assert list(cohort.bags) == [usual.index[0]] and cohort.recipe.encoder == "uni"
    assert cohort.description.endpoint == "pfi" and not any("HIPT" in line for line in cohort.description.sources)
    pd.testing.assert_series_equal(cohort.patients["fold"], usual["fold"])
    cdr = pd.read_excel(next(data.glob("mirror/ai4pm/*/*/*.xlsx")), index_col=1).loc[usual.index]
    assert cohort.patients["event"].tolist() == (cdr["PFI"] == 1).tolist() != usual["event"].tolist()
    np.testing.assert_allclose(cohort.patients["time"] * 30.4375, cdr["PFI.time"], atol=0.2)


def test_the_colorectal_cohort_says_where_its_sources_fall_short(tcga, encoder):
    cohort = load_cohort(tcga("tcga-coadread"))
    notes = " ".join(cohort.description.notes)
    assert "TCGA-F5-6702" in notes and "TCGA-F5-6810" in notes and "TCGA-F5-6810" not in cohort.patients.index
    assert len(cohort.genes) == 340 and cohort.recipe.stain == "macenko"


def test_a_folder_without_the_cohorts_reference_is_refused(tmp_path):
    with pytest.raises(FlowSurvError, match="gbm_tpm"):
        flowsurv.get_cohort("tcga-gbmlgg", tmp_path / "cohort", references=tmp_path)


def test_a_failed_build_leaves_no_folder(tmp_path):
    with pytest.raises(FlowSurvError, match="Kather"):
        flowsurv.get_cohort("tcga-coadread", tmp_path / "cohort")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [("tcga-luad", {"encoder": "uni"}, "bags of your own"), ("simulated-focus", {"patients": 1}, "at least 2")],
)
def test_a_cohort_that_cannot_be_as_asked_is_refused(name, options, cause, tmp_path):
    with pytest.raises(FlowSurvError, match=cause):
        flowsurv.get_cohort(name, tmp_path / "cohort", **options)
    assert not list(tmp_path.iterdir())


def test_the_simulation_needs_no_network(command, tmp_path):
    offline = os.environ | {
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_CACHE": str(tmp_path / "empty"),
        "HF_HUB_OFFLINE": "1",
    }
    done = command("data", "get", "simulated", "--out", tmp_path / "cohort", "--patients", 3, env=offline)
    assert done.returncode == 0 and "not encoded" in done.stderr
    assert json.loads((tmp_path / "cohort" / "cohort.json").read_text())["simulated"]
    with Slide(next((tmp_path / "cohort" / "slides").iterdir())) as slide:
        assert slide.mpp == pytest.approx(1)
    with pytest.raises(FlowSurvError, match="flowsurv embed"):
        load_cohort(tmp_path / "cohort")
