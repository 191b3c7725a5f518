"""`flowsurv evaluate`: who is scored by which model, and how the cohort is read."""

import json
import re
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from typer.testing import CliRunner

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.checkpoint.card import Parent
from flowsurv.checkpoint.store import load_checkpoint
from flowsurv.cli.main import cli
from flowsurv.errors import Severity
from flowsurv.evaluate import evaluate, heldout_evaluation
from flowsurv.reporting.study_report import write_study
from flowsurv.slides.bags import read_bag
from tests.support import QUICK, rewrite


def risks(rows, inputs="slide+genes"):
    return rows[rows["inputs"] == inputs].set_index("case_id")["risk"].to_dict()


def kinds(result):
    return {note.kind for note in result.notes}


def test_renamed_training_patients_get_their_held_out_risks(small_model, small_cohort, tmp_path):
    cohort = shutil.copytree(small_cohort, tmp_path / "cohort")
    for name in ("patients.csv", "genes.csv"):
        rewrite(cohort / name, lambda table: table.assign(case_id="X" + table["case_id"]))
    for bag in list((cohort / "bags").iterdir()):
        bag.rename(bag.with_stem(f"X{bag.stem}"))
    result, own = evaluate(small_model, cohort), heldout_evaluation(small_model)
    assert risks(result.rows) == pytest.approx({f"X{name}": risk for name, risk in risks(own.rows).items()}, abs=1e-4)
    assert result.rows["fold"].tolist() == own.rows.sort_values(["inputs", "case_id"])["fold"].tolist()
    assert result.measures["genes"].c_index.value == pytest.approx(own.model.card.scores["genes"].c_index.value, 1e-3)


def test_strangers_who_are_numbered_alike_are_scored_as_predict_scores_them(validated, small_model, strangers):
    model = flowsurv.load(small_model)
    predicted = {p.case_id: p.risk for p in model.predict(model.read(genes=strangers / "genes.csv"))}
    assert risks(validated.rows, "genes") == pytest.approx(predicted, abs=1e-4)
    assert (validated.unseen_by == -1).all() and "namesakes" in kinds(validated)
    assert validated.measures["genes"].brier_minus_kaplan_meier.upper < 0


def test_a_handful_of_events_is_said_to_tell_little(validated, small_model, strangers):
    clinical = pd.read_csv(strangers / "patients.csv").head(8).rename(columns={"time": "os_months"})
    assert "few-events" in kinds(evaluate(small_model, clinical, genes=strangers / "genes.csv"))
    assert "few-events" not in kinds(validated)


def test_a_loaded_model_and_tables_in_memory_give_the_same_rows(validated, small_model, strangers):
    clinical, genes = (pd.read_csv(strangers / name, index_col=0) for name in ("patients.csv", "genes.csv"))
    bags = {path.stem: read_bag(path).features for path in (strangers / "bags").iterdir()}
    result = flowsurv.evaluate(
        flowsurv.load(small_model), clinical, "made-up", genes=genes, bags=bags, time_unit="months"
    )
    pd.testing.assert_frame_equal(result.rows, validated.rows)


def test_a_cohort_is_read_as_it_was_for_training_and_labels_follow_the_endpoint(small_cohort, tmp_path):
    cohort = shutil.copytree(small_cohort, tmp_path / "cohort", ignore=shutil.ignore_patterns("bags"))
    rewrite(
        cohort / "patients.csv",
        lambda table: table.assign(
            os_months=table["time"][::-1].to_numpy(), os_status=1, time=table["time"] / 12
        ).rename(columns={"time": "wait", "event": "worse"}),
    )
    reading = {"endpoint": "pfi", "columns": {"time": "wait", "event": "worse"}, "time_unit": "years"}
    flowsurv.train(cohort, tmp_path / "model", settings=QUICK, **reading)
    result, own = evaluate(tmp_path / "model", cohort), flowsurv.load(tmp_path / "model").checkpoint
    assert own.learned_from(result.rows_of("genes").set_index("case_id")) and "other-endpoint" not in kinds(result)
    assert result.rows["time"].max() > 100

    printed = CliRunner().invoke(cli, ["evaluate", str(tmp_path / "model"), str(cohort)]).stdout
    assert "progressions" in printed and not re.search("death|overall", printed, re.IGNORECASE)
    other = evaluate(tmp_path / "model", cohort, endpoint="os")
    assert "other-endpoint" in kinds(other) and other.rows["event"].all()


def test_a_bad_sample_and_bad_bags_cost_only_those_inputs(validated, small_model, strangers, tmp_path):
    cohort = shutil.copytree(strangers, tmp_path / "cohort")
    genes = pd.read_csv(cohort / "genes.csv", index_col=0)
    genes.loc["P030", genes.columns[:-1]] = np.nan
    genes.to_csv(cohort / "genes.csv")
    with h5py.File(cohort / "bags" / "P031.h5", "r+") as file:
        file["features"][0, 0] = 65504
    (cohort / "bags" / "P032.h5").write_bytes(b"not a bag")

    result = evaluate(small_model, cohort)
    left = {"P030": "slide", "P031": "genes", "P032": "genes"}
    expected = risks(validated.rows) | {name: risks(validated.rows, inputs)[name] for name, inputs in left.items()}
    assert risks(result.rows) == pytest.approx(expected, abs=1e-4)
    assert all(any(name in note.text for note in result.notes) for name in left)


@pytest.mark.parametrize(("shifted", "severity"), [(10, Severity.WARNING), (100, Severity.UNRELIABLE)])
def test_the_slides_that_predict_flags_are_counted_in_a_note(small_model, strangers, shifted, severity):
    clinical, model = pd.read_csv(strangers / "patients.csv"), flowsurv.load(small_model)
    paths = sorted((strangers / "bags").iterdir())
    bags = {path.stem: read_bag(path).features + 5 * (row < shifted) for row, path in enumerate(paths)}
    flagged = [p for p in model.predict_many(bags=bags) if "unfamiliar-slide" in kinds(p)]
    result = evaluate(model, clinical, "made-up", bags=bags, time_unit="months")
    (note,) = (note for note in result.notes if note.kind == "unfamiliar-slide")
    assert len(flagged) >= shifted and f"{len(flagged)} of {len(bags)}" in note.text and note.severity == severity
    assert len(result.rows_of("slide")) == len(bags)


def test_peers_are_paired_with_the_inputs_that_they_name(small_model, small_cohort):
    patients = pd.read_csv(small_cohort / "patients.csv")[30:]
    peer = patients[["case_id"]].assign(model=["Age", "AGE"] * 45, risk=patients["age"])
    result = heldout_evaluation(small_model, pd.concat([peer.assign(inputs="Genes + Slide"), peer.assign(model="Any")]))
    assert list(result.peers["inputs"]) == ["slide+genes", *result.sets]

    def c_index(risk):
        folds = patients.assign(risk=risk).groupby("fold")
        return np.mean([concordance_index(part["time"], -part["risk"], part["event"]) for _, part in folds])

    expected = c_index(patients["case_id"].map(risks(result.rows))) - c_index(patients["age"])
    assert result.peers["difference"][0] == pytest.approx(expected, abs=1e-4)
    for table, cause in ((peer.assign(inputs="rna"), "rna"), (pd.concat([peer, peer]), "more than one risk")):
        with pytest.raises(FlowSurvError, match=cause):
            heldout_evaluation(small_model, table)


def test_a_cohort_with_no_events_reads_not_estimable_and_never_nan(small_model, strangers, tmp_path):
    cohort = shutil.copytree(strangers, tmp_path / "cohort", ignore=shutil.ignore_patterns("bags"))
    rewrite(cohort / "patients.csv", lambda table: table.assign(event=0))
    write_study(evaluate(small_model, cohort, peers=pd.DataFrame({"case_id": ["P030"], "risk": [1]})), tmp_path / "out")
    measures = json.loads((tmp_path / "out" / "measures.json").read_text())["measures"]["genes"]
    assert {measures[name] for name in ("c_index", "uno_c", "hazard_ratio", "log_rank_p", "observed_expected")} == {
        None
    }
    for path in (tmp_path / "out").rglob("*.[chjs][stv]*"):
        text = re.sub('base64,[^"]*', "", path.read_text(encoding="utf-8"))
        assert not re.search(r"\b(nan|inf)\b", text, re.IGNORECASE), path.name


def test_gliomas_are_scaled_by_their_type_and_a_grade_that_the_model_never_saw_is_unknown(data):
    table = pd.read_csv(data / "external" / "freije_glioma.csv.gz", index_col=0).query("Histology == 'GBM'")
    clinical = pd.DataFrame({"os_months": table["survival"], "os_status": table["status"], "grade": [1] + [4] * 58})
    model, genes = flowsurv.load("tcga-gbmlgg"), table.iloc[:, 7:]
    with pytest.raises(FlowSurvError) as refusal:
        evaluate(model, clinical, genes=genes)
    assert refusal.value.note.option.name == "cancer_type"

    by_column = evaluate(model, clinical.assign(type="GBM"), genes=genes)
    assert risks(by_column.rows, "genes") == risks(
        evaluate(model, clinical, genes=genes, cancer_type="GBM").rows, "genes"
    )
    assert by_column.rows_of("genes")["survival_3y"].mean() < 0.3  # 15% lived.
    assert table.index[0] not in risks(by_column.rows, "clinical")
    assert any("grade 1" in note.text for note in by_column.notes)


def test_the_patients_of_a_parent_model_are_not_scored(validated, strangers):
    parent = load_checkpoint("tcga-luad")
    record = Parent(title="Lung", name="tcga-luad", identity=parent.identity)
    shared = {"P030": parent.patients.index[0]}
    clinical, genes = (
        pd.read_csv(strangers / name, index_col=0).rename(shared) for name in ("patients.csv", "genes.csv")
    )

    def scored(record):
        child = replace(validated.model, card=validated.model.card.model_copy(update={"parent": record}))
        return evaluate(child, clinical, genes=genes, time_unit="months")

    assert set(risks(scored(record).rows, "genes")) == set(genes.index) - {shared["P030"]}
    assert "parent-unknown" in kinds(scored(record.model_copy(update={"identity": "another"})))


def test_bags_of_another_encoder_are_refused(small_cohort, tmp_path):
    cohort = shutil.copytree(small_cohort, tmp_path / "cohort", ignore=shutil.ignore_patterns("genes.csv"))
    with pytest.raises(FlowSurvError, match="'made-up'"):
        evaluate("simulated", cohort)
