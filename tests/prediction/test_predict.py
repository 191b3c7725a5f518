"""Prediction through the Python API and the command line."""

import importlib.metadata
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.input_sets import input_sets
from flowsurv.prediction.predict import encode
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import Bag, read_bag, write_bag
from flowsurv.slides.recipe import Recipe
from tests.support import write_cohort


@pytest.mark.parametrize("inputs", input_sets())
def test_a_cohorts_own_patient_gets_their_held_out_result(model, small_cohort, inputs):
    age = pd.read_csv(small_cohort / "patients.csv", index_col=0).at["P031", "age"]
    cases = model.read(small_cohort / "bags" / "P031.h5", small_cohort / "genes.csv", {"age": age})
    (prediction,) = model.predict(cases, inputs)
    row = model.heldout.set_index(["case_id", "inputs"]).loc["P031", inputs]
    assert prediction.fold == row["fold"]
    assert prediction.risk == pytest.approx(row["risk"], abs=1e-4)
    assert prediction.percentile == pytest.approx(row["percentile"], abs=0.05)
    assert prediction.at(36) == pytest.approx(row["survival_3y"], abs=1e-3)


def test_a_new_case_averages_the_folds_percentiles(model, stranger):
    (case,) = model.read(*stranger)
    new, *each = model.predict([case, *(replace(case, fold=fold) for fold in range(3))])
    assert new.fold is None and [p.fold for p in each] == [0, 1, 2]
    assert new.percentile == pytest.approx(np.mean([p.percentile for p in each]), abs=0.02)


def test_switching_off_equals_never_giving(model, stranger):
    both = model.read(*stranger, {"age": 70})
    assert model.predict(both, "slide") == model.predict(model.read(slide=stranger[0]))
    assert model.predict(both, "genes") == model.predict(model.read(genes=stranger[1]))


def test_curves_fall_inside_their_band_which_widens_when_a_modality_is_missing(model, stranger):
    cases, widths = model.read(*stranger), {}
    for inputs in ("slide+genes", "slide", "genes"):
        (p,) = model.predict(cases, inputs)
        lower, survival, upper = np.array([p.lower, p.survival, p.upper])
        assert survival[0] == 1 and (np.diff(survival) <= 0).all()
        assert (lower >= 0).all() and (lower <= survival).all() and (survival <= upper).all() and (upper <= 1).all()
        assert p.times[-1] <= model.heldout["time"].max() and p.at(p.times[-1] + 1) is None
        widths[inputs] = (upper - lower).mean()
    assert widths["slide+genes"] < min(widths["slide"], widths["genes"])


@pytest.mark.parametrize("inputs", ["slide+genes", "slide", "genes"])
def test_the_band_runs_from_the_5th_to_the_95th_percentile_of_the_drawn_curves(model, stranger, inputs):
    (case,) = model.read(*stranger)
    (p,), curves = model.predict([case], inputs), []
    for fold, encoded in encode(model.checkpoint, [case], inputs).pairs():
        risks = (fold.risk(encoded, inputs)[..., None] + fold.shifts(encoded, inputs)).flatten().double().numpy()
        hazards = fold.readout.baseline[input_sets().index(inputs)].double().exp().numpy()
        cumulative = np.interp(p.times, fold.readout.edges.numpy(), np.append(0, hazards.cumsum()))
        curves += list(np.exp(-np.outer(np.exp(risks), cumulative)))
    np.testing.assert_allclose([p.lower, p.upper], np.percentile(curves, [5, 95], axis=0), atol=1e-4)


def test_a_sample_gets_the_same_result_alone_as_in_a_table(model, small_cohort):
    together = {p.case_id: p for p in model.predict(model.read(genes=small_cohort / "genes.csv"))}
    (alone,) = model.predict(model.read(genes=small_cohort / "genes.csv", case_id="P100"))
    assert len(together) == 110
    assert together["P100"].upper == pytest.approx(alone.upper, abs=1e-4)


def test_a_slide_cut_into_two_bags_gives_the_same_risk(model, stranger, tmp_path):
    bag = read_bag(stranger[0])
    for name, rows in (("a", slice(2, None)), ("b", slice(2))):
        write_bag(Bag(bag.features[rows], bag.recipe), tmp_path / f"{name}.h5")
    (split,) = model.predict(model.read([tmp_path / "a.h5", tmp_path / "b.h5"]))
    assert split.risk == pytest.approx(model.predict(model.read(stranger[0]))[0].risk, abs=1e-4)


def test_absent_covariates_and_an_age_unlike_the_cohorts_are_pointed_out(lung):
    whole, partial, child = (
        lung.predict(lung.read(clinical=given))[0].warnings
        for given in ({"age": 60, "sex": "f", "stage": "II"}, {"sex": "m"}, {"age": 6, "sex": "f", "stage": "II"})
    )
    assert not whole and "age, stage" in partial[0] and "do not rely" in child[0]


def test_bags_must_come_from_the_models_encoder(model, tmp_path):
    write_bag(Bag(np.ones((3, 12), np.float32), Recipe(encoder="other")), tmp_path / "other.h5")
    with pytest.raises(FlowSurvError, match="made with 'other'"):
        model.read(tmp_path / "other.h5")
    torch.save(torch.ones(3, 12), tmp_path / "plain.pt")
    with pytest.raises(FlowSurvError, match="encoder="):
        model.read(tmp_path / "plain.pt")
    assert model.read(tmp_path / "plain.pt", encoder="made-up")[0].inputs == "slide"


def test_the_command_prints_json_and_writes_files(run, small_model, model, stranger, tmp_path):
    done = run(
        "predict", small_model, "--slide", stranger[0], "--genes", stranger[1], "--json", "--out", tmp_path / "out"
    )
    (printed,) = json.loads(done.stdout)
    assert {"case_id", "inputs", "risk", "percentile", "times", "survival", "lower", "upper", "warnings"} <= set(
        printed
    )
    assert printed["risk"] == pytest.approx(model.predict(model.read(*stranger))[0].risk, abs=1e-4)
    assert pd.read_csv(tmp_path / "out" / "curves.csv")["survival"].tolist() == printed["survival"]


def test_a_bad_file_gets_one_plain_message(command, tmp_path):
    (tmp_path / "broken.svs").write_bytes(b"not a slide")
    done = command("predict", "simulated", "--slide", tmp_path / "broken.svs")
    assert done.returncode == 1 and not done.stdout
    assert len(done.stderr.splitlines()) == 1 and "broken.svs" in done.stderr


def test_the_train_command_reports_its_cohort_and_scores(command, tmp_path):

    done = command(
        "train", write_cohort(tmp_path / "cohort", patients=60, folds=2), "--out", tmp_path / "model", "--seed", 3
    )
    card = flowsurv.load(tmp_path / "model").card
    assert card.seed == 3
    assert f"{card.deaths} deaths, {60 - card.deaths} censored" in done.stderr and "Training folds: 2/2" in done.stderr
    assert str(card.scores["genes"].c_index) in done.stdout


def test_help_does_not_wait_for_torch():
    script = "import sys, flowsurv.cli.main; print({'torch', 'pandas', 'streamlit'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "set()\n"
    )


def test_each_case_in_a_list_is_predicted_from_all_that_it_has():
    model = flowsurv.load("simulated")
    bag, genes = EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv"
    cases = [*model.read(genes=genes), *model.read(bag, genes), *model.read(bag)]
    assert model.predict(cases) == [model.predict([case])[0] for case in cases]
    assert [prediction.inputs for prediction in model.predict(cases)] == ["genes", "slide+genes", "slide"]


def test_a_case_that_was_read_for_another_model_is_refused():
    (case,), other = flowsurv.load("simulated").read(EXAMPLE / "simulated.h5"), flowsurv.load("tcga-coadread")
    for use in (lambda: other.predict([case]), lambda: other.explain(case)):
        with pytest.raises(FlowSurvError, match="read for another model"):
            use()


def test_the_version_is_the_packages(command):
    assert command("--version").stdout == f"flowsurv {importlib.metadata.version('flowsurv')}\n"
