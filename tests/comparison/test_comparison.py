"""`flowsurv compare`."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines.utils import concordance_index
from scipy.spatial.distance import cdist, pdist

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.checkpoint.store import load_checkpoint
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.comparison.experiments import EXPERIMENTS
from flowsurv.comparison.fills import energy_score
from flowsurv.comparison.linear_baselines import ridge
from flowsurv.comparison.run import compare
from flowsurv.comparison.statistics import paired_samples
from flowsurv.comparison.tables import load_comparison
from flowsurv.metrics.concordance import c_index
from flowsurv.training.crossval import splits
from flowsurv.training.dataset import Dataset
from tests.support import QUICK, rewrite, write_cohort


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """With TCGA-like ids from eight hospitals."""
    folder = write_cohort(tmp_path_factory.mktemp("compare") / "cohort", folds=2)

    def renamed(case_id):
        return f"TCGA-0{int(case_id[1:]) % 8}-{case_id}"

    for name in ("patients.csv", "genes.csv"):
        rewrite(folder / name, lambda table: table.assign(case_id=table["case_id"].map(renamed)))
    for bag in list((folder / "bags").iterdir()):
        bag.rename(bag.with_stem(renamed(bag.stem)))
    return folder


@pytest.fixture(scope="module")
def out(cohort):
    compare(cohort, cohort.parent / "out", settings=QUICK, only=EXPERIMENTS)
    return cohort.parent / "out"


def test_its_flowsurv_rows_are_those_of_the_trained_model(cohort, out, tmp_path):
    card = flowsurv.train(cohort, tmp_path / "model", settings=QUICK)
    ours = load_comparison(out).scores.query("experiment == 'baselines' and method == 'FlowSurv'")
    assert dict(zip(ours["inputs"], ours["c_index"], strict=True)) == {
        k: s.c_index.value for k, s in card.scores.items()
    }
    assert load_comparison(out).belongs_to(load_checkpoint(tmp_path / "model"))


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    """Two seeds on the genes of other patients, who are numbered like those of `small_model`."""
    folder = write_cohort(tmp_path_factory.mktemp("strangers") / "cohort", seed=5, folds=2)
    shutil.rmtree(folder / "bags")
    compare(folder, folder.parent / "out", settings=QUICK, seeds=2, only=["baselines"])
    return folder.parent / "out"


def test_a_comparison_of_namesakes_is_not_the_models(strangers, small_model):
    tables, model = load_comparison(strangers), load_checkpoint(small_model)
    assert not tables.belongs_to(model)
    assert not replace(tables, origin=None).belongs_to(model)


def test_the_spread_over_seeds_is_that_of_each_seeds_own_rows(strangers):
    def c_of(folder):
        rows = pd.concat(map(pd.read_csv, folder.glob("baselines_snn_*.csv"))).groupby("fold")
        return np.mean([concordance_index(part["time"], -part["risk"], part["event"]) for _, part in rows])

    values = [c_of(strangers / "runs"), c_of(strangers / "runs" / "seed-1")]
    spread = load_comparison(strangers).seeds.query("inputs == 'genes'").set_index("method")
    expected = [2, np.mean(values), np.std(values, ddof=1), min(values), max(values)]
    assert spread.loc["SNN", ["seeds", "mean", "sd", "lowest", "highest"]].tolist() == pytest.approx(expected, abs=1e-4)
    assert spread.loc["SNN", "sd"] > 0 == spread.loc["Ridge Cox", "sd"]


def test_every_experiment_is_reported_and_differences_are_paired(out):
    tables = load_comparison(out)
    scores = tables.scores.query("inputs == 'slide+genes'").set_index(["experiment", "method"])
    assert {"Ridge Cox", "Hospital alone", "Concatenation", "MCAT-style co-attention"} < set(
        scores.loc["baselines"].index
    )
    assert len(scores.loc["ablations"]) == len(scores.loc["paper-ablations"]) == 4
    papers, ablated = scores.at[("paper", "Paper's model"), "c_index"], scores.loc["paper-ablations"]
    np.testing.assert_allclose(ablated["difference"], papers - ablated["c_index"], atol=1e-4)
    assert ablated["c_index"].nunique() > 2
    assert scores.at[("ablations", "No clinical teacher"), "difference"] != 0
    ours, chance = scores.loc["baselines", "FlowSurv"], scores.loc["baselines", "Hospital alone"]
    assert chance["difference"] == pytest.approx(ours["c_index"] - chance["c_index"], abs=1e-4)
    assert chance["difference_lower"] > 0
    assert tables.cost.set_index("method")["gflop"].idxmax() == "MCAT-style co-attention"
    driver = tables.programmes.query("programme == 'Driver'")
    assert len(driver) == 100 and driver["case_id"].is_unique


def test_the_missing_rates_run_from_both_modalities_to_one(out):
    tables = load_comparison(out)
    ours = tables.scores.query("experiment == 'baselines' and method == 'FlowSurv'").set_index("inputs")["c_index"]
    rates = tables.missing.set_index(["phase", "modality", "rate"])["c_index"]
    assert rates["testing", "slide", 0] == rates["training", "genes", 0] == ours["slide+genes"]
    assert rates["testing", "slide", 100] == ours["genes"] and rates["testing", "genes", 100] == ours["slide"]
    assert len(rates) == 20 and (rates > 0.6).all()


def test_recovery_beats_the_mean_where_the_modalities_are_related(out):
    against_mean = load_comparison(out).recovery.query(
        "method == 'Mean' and measure in ['squared_error', 'energy_score']"
    )
    assert len(against_mean) == 4 and (against_mean["difference"] < 0).all()


def test_no_hospital_is_in_two_folds(out):
    rows = pd.concat(map(pd.read_csv, (out / "runs").glob("hospitals_flowsurv_*.csv")))
    assert rows["fold"].nunique() == 5 and (rows.groupby(rows["case_id"].str[5:7])["fold"].nunique() == 1).all()


def test_it_resumes_with_the_same_result_and_refuses_another_seed(cohort, out, tmp_path):
    copy, ran = shutil.copytree(out, tmp_path / "out"), []
    (copy / "runs" / "ablations_no_recovery_1.csv").unlink()
    (copy / "scores.csv").unlink()
    compare(cohort, copy, settings=QUICK, progress=lambda *step: ran.append(step))
    assert ran == [("Comparing", 0, 1), ("Comparing", 1, 1)]
    assert (copy / "scores.csv").read_text() == (out / "scores.csv").read_text()
    with pytest.raises(FlowSurvError, match="another seed"):
        compare(cohort, copy, settings=QUICK, seed=1)


def test_peers_are_paired_only_on_the_same_folds(cohort, out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "out")
    peer = pd.read_csv(cohort / "patients.csv").assign(model="Age", risk=lambda table: table["age"])
    peer.to_csv(tmp_path / "peers.csv", index=False)
    row = compare(cohort, copy, settings=QUICK, peers=tmp_path / "peers.csv").scores.set_index("method").loc["Age"]
    expected = np.mean(
        [concordance_index(part["time"], -part["age"], part["event"]) for _, part in peer.groupby("fold")]
    )
    assert row["c_index"] == pytest.approx(expected, abs=1e-4)
    peer.assign(fold=1 - peer["fold"]).to_csv(tmp_path / "peers.csv", index=False)
    with pytest.raises(FlowSurvError, match="same folds"):
        compare(cohort, copy, settings=QUICK, peers=tmp_path / "peers.csv")


@pytest.mark.parametrize(("drop", "network"), [("bags", "SNN"), ("genes.csv", "Attention MIL")])
def test_a_cohort_with_one_modality_gets_the_experiments_that_apply(small_cohort, tmp_path, drop, network):
    cohort = shutil.copytree(small_cohort, tmp_path / "cohort", ignore=shutil.ignore_patterns(drop))
    tables = compare(cohort, tmp_path / "out", settings=QUICK, only=["baselines", "fills", "missing"])
    assert set(tables.scores["method"]) == {"FlowSurv", "Ridge Cox", "Clinical Cox", network}
    assert tables.scores["c_index"].notna().all() and tables.missing.empty and tables.recovery.empty


def test_a_method_paired_with_itself_differs_by_nothing_in_every_resample(out):
    rows = pd.read_csv(out / "runs" / "baselines_flowsurv_0.csv").query("inputs == 'genes'")
    assert not paired_samples(rows, rows.sample(frac=1, random_state=0)).any()


def test_the_energy_score_follows_its_definition():
    draws, real = np.random.default_rng(0).normal(size=(9, 4)), np.ones(4)
    expected = cdist(draws, real[None]).mean() - pdist(draws).mean() / 2
    assert energy_score(torch.tensor(draws), torch.tensor(real)).item() == pytest.approx(expected)


def test_the_ridge_baseline_matches_an_independent_run_on_lung(tcga):
    sets = {"slide+genes": 0.641, "genes": 0.655, "slide": 0.574}
    rows = pd.concat(
        ridge(train, test, list(sets)) for _, train, test in splits(Dataset.of(load_cohort(tcga("tcga-luad"))), 0)
    )
    assert {name: c_index(part).value for name, part in rows.groupby("inputs")} == pytest.approx(sets, abs=0.01)


def test_an_experiment_that_the_cohort_does_not_allow_is_skipped_with_its_reason(tmp_path):
    cohort, said = write_cohort(tmp_path / "cohort", 50, folds=2), []
    compare(cohort, tmp_path / "out", settings=QUICK, only=["hospitals", "fills"], note=said.append)
    assert [line for line in said if "skipped" in line] == [
        "The experiment 'fills' is skipped: it needs 40 patients who have both a slide and genes.",
        "The experiment 'hospitals' is skipped: it needs TCGA barcodes from 5 or more hospitals.",
    ]
