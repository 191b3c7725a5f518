"""Files written in earlier formats must open whole. Never rebuild what is under stored/: add a folder a new version."""

from pathlib import Path

import pytest

import flowsurv
from flowsurv.cohorts.cohort import load_cohort

V1 = Path(__file__).parents[1] / "stored" / "v1"


def test_a_version_1_checkpoint_bag_and_cohort_give_the_results_stored_with_them():
    model, cohort = flowsurv.load(V1 / "model"), load_cohort(V1)
    assert cohort.description.title == model.card.cohort.title and cohort.recipe == model.card.recipe
    cases = model.read(V1 / "bags" / "P030.h5", V1 / "genes.csv", {"age": cohort.patients.at["P030", "age"]})
    stored = model.heldout.query("case_id == 'P030'")
    assert len(stored) == 7
    for row in stored.itertuples():
        (prediction,) = model.predict(cases, row.inputs)
        assert (prediction.risk, prediction.at(12)) == pytest.approx((row.risk, row.survival_1y), abs=1e-3)
