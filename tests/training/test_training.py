"""Training under the evaluation rules."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.checkpoint.store import HELDOUT, WEIGHTS, load_checkpoint
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.training.train import train_cohort
from tests.support import QUICK, rewrite, write_cohort


@pytest.fixture
def cohort(small_cohort, tmp_path):
    return shutil.copytree(small_cohort, tmp_path / "cohort")


def same_weights(first, second):
    return all(torch.equal(value, second.state_dict()[name]) for name, value in first.state_dict().items())


def test_the_planted_signal_is_found_with_every_input_set(small_model):
    scores = flowsurv.load(small_model).card.scores
    assert all(scores[name].c_index.value > 0.65 for name in ("slide", "genes", "slide+genes"))
    assert not flowsurv.load(small_model).card.doubts("slide")
    assert scores["slide+genes+clinical"].c_index.value > scores["slide+genes"].c_index.value


def test_patients_who_lack_a_modality_are_scored_with_what_they_have(small_model):
    rows = pd.read_csv(small_model / "heldout.csv").set_index(["inputs", "case_id"])
    assert [len(rows.loc[name]) for name in ("slide", "genes", "slide+genes")] == [110, 110, 120]
    assert rows.loc["slide+genes", "P000"].equals(rows.loc["genes", "P000"])
    assert rows.loc["slide+genes", "P010"].equals(rows.loc["slide", "P010"])


def test_the_same_seed_gives_the_same_files_whatever_the_row_order(small_model, cohort, tmp_path):
    for name in ("patients.csv", "genes.csv"):
        rewrite(cohort / name, lambda table: table.sample(frac=1, random_state=1))
    flowsurv.train(cohort, tmp_path / "again", settings=QUICK)
    for name in (WEIGHTS, HELDOUT):  # The weights' file holds a checksum of the card, but for its words on the cohort.
        assert (tmp_path / "again" / name).read_bytes() == (small_model / name).read_bytes()
    assert not same_weights(train_cohort(load_cohort(cohort), 1, QUICK).folds[0], load_checkpoint(small_model).folds[0])


def test_bags_left_on_disk_give_the_same_model(small_model, small_cohort, monkeypatch):
    monkeypatch.setattr("flowsurv.cohorts.cohort.BYTES_IN_MEMORY", 1000)
    loaded = load_cohort(small_cohort)
    assert sum(isinstance(bag, np.ndarray) for bag in loaded.bags.values()) < 10
    streamed, held = train_cohort(loaded, 0, QUICK), load_checkpoint(small_model)
    assert same_weights(streamed.folds[0], held.folds[0])
    np.testing.assert_allclose(streamed.heldout["risk"], held.heldout["risk"])


def test_folds_trained_by_worker_processes_give_the_same_risks(small_model, small_cohort):
    spread, here = train_cohort(load_cohort(small_cohort), 0, QUICK, workers=2), load_checkpoint(small_model)
    assert list(spread.folds) == list(here.folds)
    np.testing.assert_allclose(spread.heldout["risk"], here.heldout["risk"], atol=0.01)


def test_nothing_about_the_scored_fold_reaches_its_model(small_model, cohort):
    changed = load_cohort(cohort)
    scored = changed.patients.index[changed.patients["fold"] == 0]
    changed.patients.loc[scored, "time"] *= 3
    changed.patients.loc[scored, "age"] += 20
    changed.patients.loc[scored, "event"] = ~changed.patients.loc[scored, "event"]
    changed.genes.loc[changed.genes.index.intersection(scored)] *= 5
    for case_id in scored.intersection(list(changed.bags)):
        changed.bags[case_id] += 4
    before, after = load_checkpoint(small_model), train_cohort(changed, 0, QUICK)
    assert same_weights(before.folds[0], after.folds[0])
    assert not same_weights(before.folds[1], after.folds[1])


def test_noise_stays_at_chance_after_long_training_and_its_curves_stay_together(tmp_path):
    noise = load_cohort(write_cohort(tmp_path / "noise", patients=300, signal=0, folds=2))
    trained = train_cohort(noise, 0, QUICK.model_copy(update={"steps": 200, "learning_rate": 1e-2}))
    assert all(abs(score.c_index.value - 0.5) < 0.07 for score in trained.card.scores.values())
    assert "no better than chance" in trained.card.doubts("genes")[0]
    assert trained.heldout.groupby("inputs")["survival_3y"].std().max() < 0.1


def test_lacking_a_slide_is_not_learned_as_a_risk(tmp_path):
    cohort = load_cohort(write_cohort(tmp_path / "cohort", patients=240, signal=0))
    survivors = cohort.patients.index[~cohort.patients["event"]][:50]
    for case_id in survivors:
        cohort.bags.pop(case_id, None)
    rows = train_cohort(cohort, 0, QUICK).heldout.query("inputs == 'slide+genes'")
    without = rows["case_id"].isin(survivors)
    assert abs(rows.loc[without, "survival_3y"].mean() - rows.loc[~without, "survival_3y"].mean()) < 0.03


def test_a_patient_with_three_slides_is_in_one_fold(cohort):
    for part in "bc":
        shutil.copyfile(cohort / "bags" / "P020.h5", cohort / "bags" / f"P020_{part}.h5")
    rewrite(cohort / "patients.csv", lambda table: table.drop(columns="fold"))
    loaded = load_cohort(cohort)
    assert len(loaded.bags["P020"]) % 3 == 0 and len(loaded.bags) == 110
    rows = train_cohort(loaded, 0, QUICK).heldout
    assert rows["fold"].nunique() == 5 and (rows.groupby("case_id")["fold"].nunique() == 1).all()
    np.testing.assert_array_equal(rows["time"], loaded.patients.loc[rows["case_id"], "time"])


@pytest.mark.parametrize(("preset", "settings"), [(None, QUICK), ("paper", QUICK.changed(steps=40, batch=32))])
@pytest.mark.parametrize(("drop", "kept"), [("bags", "genes"), ("genes.csv", "slide")])
def test_a_cohort_with_one_modality_trains_and_predicts(cohort, small_cohort, tmp_path, drop, kept, preset, settings):
    (cohort / drop).rename(tmp_path / "aside")
    rewrite(cohort / "patients.csv", lambda table: table.drop(columns="age"))
    card = flowsurv.train(cohort, tmp_path / "model", preset=preset, settings=settings)
    assert card.preset == (preset or "standard")
    assert list(card.scores) == [kept] and card.scores[kept].c_index.value > 0.65
    model = flowsurv.load(tmp_path / "model")
    given = {"genes": small_cohort / "genes.csv"} if kept == "genes" else {"slide": small_cohort / "bags" / "P020.h5"}
    assert model.predict(model.read(**given, case_id="P020"))[0].recovered is None


def test_times_of_zero_and_modalities_that_never_meet(cohort):
    rewrite(cohort / "patients.csv", lambda table: table.assign(time=table["time"].mask(table.index < 6, 0)))
    rewrite(cohort / "genes.csv", lambda table: table[table["case_id"] < "P060"])
    for number in range(10, 60):
        (cohort / "bags" / f"P{number:03d}.h5").unlink()
    rows = train_cohort(load_cohort(cohort), 0, QUICK).heldout
    assert np.isfinite(rows[["risk", "percentile", "survival_1y"]]).all(axis=None)


def test_too_few_deaths_are_refused(cohort, tmp_path):
    rewrite(cohort / "patients.csv", lambda table: table.assign(event=(table.index < 4).astype(int)))
    with pytest.raises(FlowSurvError, match="deaths are left to learn from"):
        flowsurv.train(cohort, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_the_command_names_its_own_flags_in_the_check_up(command, tmp_path):
    cohort = write_cohort(tmp_path / "cohort", 30, folds=1)  # One fold is refused, after the check-up.
    rewrite(cohort / "patients.csv", lambda table: table.assign(smoking=table.index % 2))
    done = command("train", cohort, "--out", tmp_path / "model")
    assert "not used: smoking. To add a covariate, name it with --covariate" in done.stderr
