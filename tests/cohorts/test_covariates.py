"""One schema reads covariates from tables, and encodes what a user types."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.checkpoint.store import load_checkpoint
from flowsurv.cohorts.folder import read_clinical
from flowsurv.cohorts.make import make_cohort
from flowsurv.cohorts.patients import read_covariates, read_patients
from flowsurv.errors import Severity
from tests.support import QUICK, rewrite, write_cohort

TABLE = pd.DataFrame(
    {
        "case_id": list("abcdef"),
        "os_months": 10,
        "event": [1, 0] * 3,
        "Grade": ["G2", "3", "grade III", "GX", "4", None],
        "Smoking": ["Never", "never ", "Current", None, "Former", "Unknown"],
        "Ki-67": ["12,5", "3", "40", "n/a", "7", "22"],
        "Arm": [1, 2, 3, 1, 2, None],
        "Therapy": ["None", "=chemo", "None", "=chemo", None, "None"],
        "Clinical stage": ["cT1", "cT2"] * 3,
        "Hospital": "x",
    }
)
ASKED = {"covariates": ["smoking", "KI-67", "Arm:category", "Therapy", "Clinical stage"], "columns": {"stage": "none"}}


@pytest.fixture(scope="module")
def schema():
    patients = read_patients(TABLE, **ASKED)
    return patients.covariates.seen_in(patients.rows)


def test_numbers_and_categories_become_columns_with_nan_for_the_unknown():
    patients = read_patients(TABLE, **ASKED)
    dummies = pd.get_dummies(["Never", "Never", "Current", None, "Former", None], dtype=float)
    dummies.iloc[[3, 5]] = np.nan
    np.testing.assert_array_equal(patients.rows[[f"smoking={level}" for level in dummies]], dummies)
    np.testing.assert_array_equal(patients.rows["ki_67"], [12.5, 3, 40, np.nan, 7, 22])
    np.testing.assert_array_equal(patients.rows["grade"], [2, 3, 3, np.nan, 4, np.nan])
    np.testing.assert_array_equal(patients.rows["therapy=None"], [1, 0, 1, 0, np.nan, 1])
    assert patients.covariates.get("arm").levels == ["1", "2", "3"]
    assert [note.text for note in patients.notes if note.kind == "columns-unused"] == [
        "These columns were not used: Hospital."
    ]


def test_a_made_cohort_gives_back_the_covariates_that_went_in(tmp_path, schema):
    bags = {name: np.full((2, 3), place + 1.0) for place, name in enumerate("abcdef")}
    made = make_cohort(TABLE, tmp_path / "cohort", bags=bags, encoder="mine", **ASKED)
    pd.testing.assert_frame_equal(made.patients, read_patients(TABLE, **ASKED).rows)
    assert made.description.covariates == schema
    assert "'=chemo" in (tmp_path / "cohort" / "patients.csv").read_text(encoding="utf-8")


@given(st.data())
def test_words_and_columns_are_each_others_inverse(schema, data):
    choices = {one.name: st.sampled_from(one.levels) if one.levels else st.integers(0, 99).map(str) for one in schema}
    typed = data.draw(st.fixed_dictionaries({}, optional=choices))
    values, _ = schema.encode(typed)
    assert schema.words(values) == typed and set(values) <= set(schema.columns)


@pytest.mark.parametrize(
    ("typed", "kind"),
    [
        ({"grade": 1}, "unseen-level"),
        ({"Smoking": "pipe"}, "unseen-level"),
        ({"ki-67": "high"}, "covariate-not-understood"),
        ({"ki-67": float("inf")}, "covariate-not-understood"),
        ({"smokes": "never"}, "unknown-covariate"),
    ],
)
def test_what_no_training_patient_had_is_refused(schema, typed, kind):
    with pytest.raises(FlowSurvError) as refusal:
        schema.encode(typed)
    assert refusal.value.note.kind == kind and refusal.value.note.option.name == "clinical"


def test_a_number_far_from_the_training_patients_makes_a_result_unreliable(schema):
    gravest = [max(note.severity for note in schema.doubts({"ki_67": value})) for value in (45, 400)]
    assert gravest == [Severity.WARNING, Severity.UNRELIABLE]


def test_the_shipped_glioma_model_knows_that_it_never_saw_grade_1():
    covariates = load_checkpoint("tcga-gbmlgg").covariates
    assert covariates.encode({"grade": "II"})[0] == {"grade": 2}
    with pytest.raises(FlowSurvError, match="It knows 2, 3, 4"):
        covariates.encode({"grade": 1})


def test_another_cohort_is_read_in_the_models_levels(schema):
    model = read_clinical(TABLE, **ASKED)[0].model_copy(update={"covariates": schema})
    other = TABLE.head(3)[["case_id", "os_months", "event"]].assign(SMOKING=["FORMER", "pipe", None], type="LGG")
    _, patients = read_clinical(other, model)
    expected = [[0, 1, 0], [np.nan] * 3, [np.nan] * 3]
    np.testing.assert_array_equal(patients.rows[schema.get("smoking").columns], expected)
    assert {"unseen-level", "no-covariate"} <= {note.kind for note in patients.notes}
    words, _ = read_covariates(other.drop(columns=["os_months", "event"]), schema)
    assert words.loc["a"].to_dict() == {"smoking": "Former", "type": "LGG"}


def test_a_column_that_may_be_known_only_later_is_warned_of():
    table = TABLE.iloc[:, :3].assign(new_tumor_event=["yes", "no"] * 3)
    notes = read_patients(table, covariates=["new_tumor_event"]).notes
    assert "covariate-after-start" in {note.kind for note in notes}


def test_a_model_learns_from_a_category(tmp_path):
    folder, arm = (
        write_cohort(tmp_path / "cohort", signal=0),
        np.resize(["drug", "drug", "placebo", "placebo", None], 120),
    )
    slowed = np.where(arm == "placebo", 0.1, 1)
    rewrite(folder / "patients.csv", lambda table: table.assign(Arm=arm, time=table["time"] * slowed))
    card = flowsurv.train(folder, tmp_path / "model", covariates=["arm"], settings=QUICK)
    model = load_checkpoint(tmp_path / "model")
    assert model.covariates.names == ["age", "arm"] and card.scores["clinical"].c_index.value > 0.62
    assert model.covariates.words(model.heldout.query("case_id == 'P002'").iloc[0])["arm"] == "placebo"


def test_one_covariate_needs_no_list():
    table = pd.DataFrame({"id": list("abc"), "os_months": 1, "status": 1, "Smoking": ["never", "former", "never"]})
    assert read_patients(table, covariates="Smoking").covariates.names == ["smoking"]
    assert read_clinical(table, covariates="Smoking")[0].reading.covariates == ["Smoking"]
