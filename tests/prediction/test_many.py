"""Many patients at once: joined by id, each scored from what they have, and a reason for each who is not."""

import json
import shutil
import weakref

import numpy as np
import pandas as pd
import pytest

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.prediction import many
from flowsurv.slides.bags import read_bag

HEADER = "case_id,inputs,risk,percentile,group,survival_1y,survival_3y,survival_5y,median,warnings"


@pytest.fixture
def files(others, tmp_path):
    """Without outcomes. P000-P009 have no slide, P010-P019 no genes, and P030 has nothing."""
    table = pd.read_csv(others / "patients.csv")[["case_id", "age"]]
    table.loc[len(table)] = ["P030", np.nan]
    table.loc[table["case_id"] == "P021", "age"] = None
    table.to_csv(tmp_path / "clinical.csv", index=False)
    return tmp_path / "clinical.csv", others / "genes.csv", shutil.copytree(others / "bags", tmp_path / "bags")


def test_each_patient_gets_what_they_would_get_alone(model, files):
    clinical, genes, bags = files
    together, ages = model.predict_many(*files), pd.read_csv(clinical, index_col=0)["age"]
    assert [p.case_id for p in together] == list(ages.index[:30]) and list(together.refused) == ["P030"]
    for row, inputs in {
        3: "genes+clinical",
        12: "slide+clinical",
        21: "slide+genes",
        25: "slide+genes+clinical",
    }.items():
        name = f"P{row:03d}"
        given = (bags / f"{name}.h5" if "slide" in inputs else None, genes if "genes" in inputs else None)
        (alone,) = model.predict(model.read(*given, {"age": ages[name]}, case_id=name))
        assert together[row].inputs == alone.inputs == inputs
        assert together[row].risk == pytest.approx(alone.risk, abs=1e-4)
        assert together[row].lower == pytest.approx(alone.lower, abs=1e-4)


def test_the_command_writes_a_row_for_everyone_and_a_bad_file_harms_nobody_else(run, small_model, files, tmp_path):
    clinical, genes, bags = files
    (bags / "P021.h5").write_bytes(b"not a bag")
    (bags / "P099.h5").write_bytes(b"not a bag")
    done = run(
        "predict", small_model, "--clinical", clinical, "--genes", genes, "--bags", bags, "--out", tmp_path / "o"
    )
    assert not done.code and "Scored 30 of 32" in done.stdout and "Scoring patients: 32/32" in done.stderr
    scores = pd.read_csv(tmp_path / "o" / "scores.csv")
    assert ",".join(scores) == HEADER and "nan" not in (tmp_path / "o" / "scores.csv").read_text().lower()
    scores = scores.set_index("case_id")
    assert scores.at["P021", "inputs"] == "genes" and "P021.h5" in scores.at["P021", "warnings"]
    assert list(scores.index[scores["risk"].isna()]) == ["P030", "P099"] and "P099.h5" in scores.at["P099", "warnings"]
    written = json.loads((tmp_path / "o" / "predictions.json").read_text())
    assert [p["risk"] for p in written] == list(scores["risk"].dropna())


def test_without_a_folder_the_command_prints_a_row_for_each(run, small_model, files):
    done = run("predict", small_model, "--bags", files[2])
    assert sum(line.startswith("P0") and " slide " in line for line in done.stdout.splitlines()) == 20


@pytest.mark.parametrize("option", [("--age", 60), ("--mpp", 0.5), ("--case", "P020")])
def test_one_patients_options_are_not_spread_over_many(run, small_model, files, option):
    assert option[0] in run("predict", small_model, "--bags", files[2], *option).code


def test_picking_one_patient_from_a_folder_of_bags_names_the_way_that_works(run, small_model, files):
    clinical, _, bags = files
    one = ("predict", small_model, "--clinical", clinical, "--case", "P020")
    refusal = run(*one, "--bags", bags).code
    assert "--slide" in refusal and "--clinical" not in refusal
    assert not run(*one, "--slide", bags / "P020.h5").code


def test_one_patient_takes_their_own_row_of_a_table(model, files):
    clinical, _, bags = files
    ages = pd.read_csv(clinical, index_col=0)["age"]
    assert model.read(bags / "P025.h5", clinical=clinical)[0].clinical == {"age": ages["P025"]}
    with pytest.raises(FlowSurvError, match=r"No row.*slide.*case_id="):
        model.read((bags / "P025.h5").rename(bags / "slide.h5"), clinical=clinical)


def test_a_table_whose_ids_match_nothing_is_refused(model, files):
    table = pd.read_csv(files[0]).assign(case_id=lambda rows: rows["case_id"].str.replace("P", "MRN"))
    with pytest.raises(FlowSurvError, match="Name them alike"):
        model.predict_many(table, bags=files[2])


def test_a_level_that_the_model_never_saw_gets_no_risk_group():
    table = pd.DataFrame({"case_id": ["a", "b"], "age": [40, 40], "sex": "f", "grade": [1, 3]})
    glioma = flowsurv.load("tcga-gbmlgg")
    unseen, seen = glioma.predict_many(table)
    assert unseen.group is None and "grade" not in unseen.made_from["covariates"] and seen.group
    with pytest.raises(FlowSurvError, match="No training patient had the grade '1'"):
        glioma.read(clinical={"age": 40, "grade": 1})


def test_bags_are_let_go_as_the_patients_are_scored(model, files, monkeypatch):
    read, alive, most = many.read_slides, [], []

    def watched(*arguments, **options):
        slide = read(*arguments, **options)
        alive.append(weakref.ref(slide.bags[0].features))
        most.append(sum(bag() is not None for bag in alive))
        return slide

    monkeypatch.setattr(many, "read_slides", watched)
    monkeypatch.setattr(many, "_BYTES_AT_ONCE", 600)
    assert len(model.predict_many(bags=files[2])) == 20 and max(most) <= 4


def test_bags_in_memory_give_what_their_files_give(model, files):
    arrays = pd.Series({path.stem: read_bag(path).features for path in sorted(files[2].iterdir())} | {"none": np.nan})
    given, stored = (model.predict_many(bags=bags).to_frame() for bags in (arrays, files[2]))
    pd.testing.assert_frame_equal(given.drop(columns="warnings"), stored.drop(columns="warnings"))
