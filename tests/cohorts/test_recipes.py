"""`flowsurv data get`: the TCGA and simulated cohorts."""

import json
import os

import pandas as pd
import pytest

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.genes.groups import read_gmt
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


def test_the_pancreatic_cohort_marks_its_neuroendocrine_tumours_and_carries_the_hallmark_sets(tcga):
    cohort = load_cohort(tcga("tcga-paad"))
    assert cohort.patients["type"].value_counts().to_dict() == {"PAAD": 158, "PANET": 8}
    assert "neuroendocrine" in cohort.description.notes[0]
    assert len(read_gmt(tcga("tcga-paad") / "programmes.gmt")) == 50
    assert any("MSigDB" in source for source in cohort.description.sources)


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
