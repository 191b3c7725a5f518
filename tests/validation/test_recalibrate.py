"""`flowsurv recalibrate`."""

import shutil

import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.cli.predict_text import in_full
from flowsurv.evaluate import evaluate
from flowsurv.reporting.subgroups import subgroups
from flowsurv.validation import recalibrate as recalibration
from flowsurv.validation.recalibrate import recalibrate, recalibrated
from tests.support import rewrite, write_cohort


def slower_hospital(folder, seed):
    """Its patients have no slides, and live three times as long as the model's."""
    shutil.rmtree(write_cohort(folder, patients=300, seed=seed) / "bags")
    rewrite(folder / "patients.csv", lambda table: table.assign(time=table["time"] * 3))
    return folder


def gap(rows):
    """Predicted minus observed survival at three years."""
    return rows["survival_3y"].mean() - KaplanMeierFitter().fit(rows["time"], rows["event"]).predict(36)


@pytest.fixture(scope="module")
def local(small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    recalibrate(small_model, slower_hospital(folder / "cohort", seed=6), folder / "model")
    return folder


def test_the_curves_and_the_cut_offs_fit_that_hospitals_next_patients(local, small_model, tmp_path):
    cohort = slower_hospital(tmp_path / "next", seed=7)
    before, after = (evaluate(model, cohort).rows_of("genes") for model in (small_model, local / "model"))
    assert gap(before) < -0.15 and abs(gap(after)) < 0.05
    assert after["risk"].corr(before["risk"]) == pytest.approx(1)
    own = evaluate(local / "model", local / "cohort")
    assert own.rows_of("genes")["percentile"].quantile([0.25, 0.5, 0.75]).tolist() == pytest.approx([25, 50, 75], abs=3)
    assert "recalibration-patients" in {note.kind for note in own.notes}


def test_a_prediction_says_whether_its_inputs_were_recalibrated(local, small_model, strangers):
    model = flowsurv.load(local / "model")
    by_genes = model.predict(model.read(genes=strangers / "genes.csv", case_id="P030"))[0]
    by_slide = model.predict(model.read(slide=strangers / "bags" / "P030.h5"))[0]
    assert "recalibrated" in {note.kind for note in by_genes.notes}
    assert "not-recalibrated" in {note.kind for note in by_slide.notes}
    parent = flowsurv.load(small_model)
    before = parent.predict(parent.read(slide=strangers / "bags" / "P030.h5"))[0]
    assert (by_slide.risk, by_slide.percentile) == (before.risk, before.percentile)
    assert by_slide.survival == pytest.approx(before.survival, abs=0.03)


def test_the_text_and_the_report_name_the_cohort_that_a_percentile_is_of(local, strangers):
    model = flowsurv.load(local / "model")
    cases = model.read(strangers / "bags" / "P030.h5", strangers / "genes.csv")
    for inputs, cohort, other in (("genes", "recalibration", "training"), ("slide", "training", "recalibration")):
        for text in (in_full(model.card, model.predict(cases, inputs)), model.report(cases[0], inputs)):
            assert f"of the {cohort} cohort" in text and f"of the {other} cohort" not in text


def test_no_patient_is_scored_by_a_recalibration_that_saw_them(validated, monkeypatch):
    steps, fit, rescored = [], recalibration._Correction.fit, recalibration._rescored
    monkeypatch.setattr(recalibration._Correction, "fit", lambda rows, edges: steps.append(rows) or fit(rows, edges))
    monkeypatch.setattr(recalibration, "_rescored", lambda rows, *more: steps.append(rows) or rescored(rows, *more))
    rows = validated.rows_of("genes")
    check = recalibration._cross_validated(validated.model, rows, "genes", seed=0)
    learned, scored = ([set(part["case_id"]) for part in steps[start::2]] for start in (0, 1))
    assert len(scored) == 5 and set.union(*scored) == set(rows["case_id"])
    assert not any(map(set.intersection, learned, scored))
    assert dict(check.before).items() <= dict(validated.measures["genes"]).items()


def test_a_score_that_points_the_wrong_way_fades_out(validated):
    rows = validated.rows_of("genes")
    record = recalibrated(validated.model, rows.assign(risk=-rows["risk"]), validated.cohort).card.recalibration
    assert 0 < record.slopes["genes"] < 0.1


def test_too_few_events_and_another_endpoint_are_refused(validated, small_model, strangers, tmp_path):
    with pytest.raises(FlowSurvError, match="10 deaths"):
        recalibrated(validated.model, validated.rows.assign(event=0), validated.cohort)
    with pytest.raises(FlowSurvError, match="cannot be recalibrated on progression"):
        recalibrate(
            small_model, strangers, tmp_path / "model", endpoint="pfi", columns={"time": "time", "event": "event"}
        )
    assert not (tmp_path / "model").exists()


def test_on_the_freije_gliomas_predicted_and_observed_agree_within_five_points(data):
    table = pd.read_csv(data / "external" / "freije_glioma.csv.gz", index_col=0)
    clinical = table[["survival", "status", "Grade"]].set_axis(["time", "event", "grade"], axis=1)
    options = {"genes": table.iloc[:, 7:], "time_unit": "months", "cancer_type": "mixed"}
    result = evaluate("tcga-gbmlgg", clinical, **options)
    assert list(subgroups(result.rows_of("genes"), result.covariates))[1:] == ["Grade 3", "Grade 4"]
    model = recalibrated(result.model, result.rows, result.cohort)
    after = model.card.recalibration.checks["genes"].after.observed_expected
    assert after.month == 36 and abs(after.predicted_survival - after.observed_survival.value) < 0.05
    assert abs(gap(evaluate(model, clinical, **options).rows_of("genes"))) < 0.05
