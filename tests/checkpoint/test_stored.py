"""Files written in earlier formats must open whole. Never rebuild what is under stored/: add a folder a new version."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import flowsurv
from flowsurv.cohorts.cohort import load_cohort

V1, V2 = (Path(__file__).parents[1] / "stored" / version for version in ("v1", "v2"))
# What version 0.2.0 gave for P030 as a stranger of 60, with every third gene unknown.
PREDICTED_BY_0_2 = {
    "slide": [-0.40035, 12.6, 0.62759, 0.46931, 0.765],
    "genes": [-0.28424, 30.07, 0.56429, 0.17144, 0.75718],
    "slide+genes+clinical": [-0.35179, 25.73, 0.56746, 0.20984, 0.72579],
}


def assert_predicts(model, case, expected):
    for inputs, (risk, percentile, *at_two_years) in expected.items():
        (found,) = model.predict([case], inputs)
        assert found.percentile == pytest.approx(percentile, abs=0.1)
        curve = [found.survival[24], found.lower[24], found.upper[24]]
        assert [found.risk, *curve] == pytest.approx([risk, *at_two_years], abs=2e-4)


def test_a_version_1_checkpoint_bag_and_cohort_give_the_results_stored_with_them():
    model, cohort = flowsurv.load(V1 / "model"), load_cohort(V1)
    assert cohort.description.title == model.card.cohort.title and cohort.recipe == model.card.recipe
    cases = model.read(V1 / "bags" / "P030.h5", V1 / "genes.csv", {"age": cohort.patients.at["P030", "age"]})
    stored = model.heldout.query("case_id == 'P030'")
    assert len(stored) == 7
    for row in stored.itertuples():
        (prediction,) = model.predict(cases, row.inputs)
        assert (prediction.risk, prediction.at(12)) == pytest.approx((row.risk, row.survival_1y), abs=1e-3)


def test_a_version_1_checkpoint_gives_the_band_that_it_gave_also_once_it_is_saved_again(tmp_path):
    flowsurv.load(V1 / "model").checkpoint.save(tmp_path / "again")
    for folder in (V1 / "model", tmp_path / "again"):
        model = flowsurv.load(folder)
        (case,) = model.read(V1 / "bags" / "P030.h5", V1 / "genes.csv", {"age": 60})
        genes = replace(case.genes, values=np.where(np.arange(30) % 3, case.genes.values, np.nan))
        assert_predicts(model, replace(case, fold=None, genes=genes), PREDICTED_BY_0_2)


@pytest.mark.parametrize("name", ["model", "paper"])
def test_a_version_2_checkpoint_of_either_kind_predicts_as_it_did(name):
    model = flowsurv.load(V2 / name)
    (case,) = model.read(V2 / "new.h5", V2 / "new.csv")
    assert_predicts(model, case, json.loads((V2 / "predicted.json").read_text())[name])
