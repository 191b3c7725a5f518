"""The shipped models do what the manual says."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from scipy.stats import spearmanr

import flowsurv
from benchmarks.colour import moves
from benchmarks.heatmaps import planted_auc, planted_gene_auc, recovery_ratios
from flowsurv.checkpoint.store import load_card, shipped_names
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.comparison.tables import load_comparison
from flowsurv.evaluate import evaluate
from flowsurv.slides.bags import Bag
from flowsurv.training.crossval import score
from flowsurv.training.dataset import Dataset


def mean_c_index(rows):
    return np.mean([concordance_index(part["time"], -part["risk"], part["event"]) for _, part in rows.groupby("fold")])


@pytest.mark.parametrize("name", shipped_names())
def test_a_cards_scores_follow_from_its_held_out_rows(name):
    model = flowsurv.load(name)
    for inputs, rows in model.heldout.groupby("inputs"):
        assert model.card.scores[inputs].c_index.value == pytest.approx(mean_c_index(rows), abs=1e-4)
    assert model.card.cohort.simulated or "Non-commercial" in model.card.cohort.terms


def test_the_lung_model_reaches_mcats_score_from_its_weights(tcga):
    model, cohort = flowsurv.load("tcga-luad"), tcga("tcga-luad")
    data = Dataset.of(load_cohort(cohort), model.card.layout)

    rows = pd.concat(
        score(network, data[data.patients["fold"].to_numpy() == fold], fold)
        for fold, network in model.checkpoint.folds.items()
    )
    stored = rows.merge(model.heldout, on=["case_id", "inputs"], suffixes=("", "_stored"), validate="1:1")
    np.testing.assert_allclose(stored["risk"], stored["risk_stored"], atol=1e-3)
    assert mean_c_index(rows[rows["inputs"] == "slide+genes"]) >= 0.62


def test_a_colorectal_patients_tiles_and_genes_give_their_held_out_risk(command, data, encoder, tcga, tmp_path):
    patient = "TCGA-4N-A93T"
    for tile in (data / "crc-tiles").glob(f"*{patient}*"):
        shutil.copyfile(tile, tmp_path / tile.name)
    done = command(
        "predict", "tcga-coadread", "--slide", tmp_path, "--genes", tcga("tcga-coadread") / "genes.csv", "--json"
    )
    (printed,) = json.loads(done.stdout)
    row = flowsurv.load("tcga-coadread").heldout.set_index(["case_id", "inputs"]).loc[patient, "slide+genes"]
    assert (printed["case_id"], printed["inputs"], printed["fold"]) == (patient, "slide+genes", row["fold"])
    assert printed["risk"] == pytest.approx(row["risk"], abs=0.02)


def test_a_colour_shifted_slide_gets_nearly_the_same_risk(data, encoder):
    tiles = sorted((data / "crc-tiles").glob("*TCGA-4N-A93T*"))
    assert max(moves(flowsurv.load("tcga-coadread"), tiles)) <= 5


@pytest.fixture(scope="module")
def unseen(encoder, tmp_path_factory):
    """Simulated patients from a seed that no model was trained or tuned on."""
    folder = tmp_path_factory.mktemp("unseen") / "cohort"
    flowsurv.get_cohort("simulated", folder, patients=30, seed=2)
    return folder


def test_attention_finds_the_planted_regions(unseen):
    assert np.mean(planted_auc(flowsurv.load("simulated"), unseen)) >= 0.9


def test_recovered_codes_beat_mean_filling(unseen):
    assert (recovery_ratios(flowsurv.load("simulated"), unseen) < 1).all()


def test_predicted_risk_follows_the_planted_risk(unseen):
    model, truth = flowsurv.load("simulated"), pd.read_csv(unseen / "truth" / "factors.csv", index_col=0)
    risks = pd.Series({p.case_id: p.risk for p in model.predict(model.read(genes=unseen / "genes.csv"))})
    assert spearmanr(risks, truth.loc[risks.index, "risk"]).statistic > 0.7


def test_contributions_point_at_the_planted_truth(unseen):
    model, truth = flowsurv.load("simulated"), pd.read_csv(unseen / "truth" / "factors.csv", index_col=0)
    explained = {case.case_id: model.explain(case) for case in model.read(genes=unseen / "genes.csv")}
    groups = pd.DataFrame({name: explanation.groups for name, explanation in explained.items()}).T
    agreement = groups.corrwith(truth)
    assert agreement["Proliferation"] > 0.9 and agreement["Immune"] < -0.9
    assert set(groups.std().nlargest(2).index) == {"Proliferation", "Immune"}
    assert planted_gene_auc(model, unseen) > 0.7


def test_deleting_the_top_contributions_moves_the_risk_against_their_sign(unseen):
    model, moves = flowsurv.load("simulated"), []
    both = sorted(set(pd.read_csv(unseen / "genes.csv")["case_id"]) & {bag.stem for bag in unseen.glob("bags/*")})
    for name in both[:8]:
        (case,) = model.read(unseen / "bags" / f"{name}.h5", unseen / "genes.csv")
        explanation, bag = model.explain(case), case.slide.bags[0]
        tiles, genes = np.argsort(-explanation.tiles["risk"].to_numpy()), np.argsort(-explanation.genes.to_numpy())
        variants = [case]
        for kept in (tiles[5:], tiles[:-5]):
            variants.append(replace(case, slide=replace(case.slide, bags=[Bag(bag.features[kept], bag.recipe)])))
        for deleted in (genes[:20], genes[-20:]):
            values = np.where(np.isin(np.arange(len(genes)), deleted), np.float32(0), case.genes.values)
            variants.append(replace(case, genes=replace(case.genes, values=values)))
        whole, *others = (prediction.risk for prediction in model.predict(variants))
        moves.append(np.sign(np.array(others) - whole).tolist())
    assert moves == [[-1, 1, -1, 1]] * 8


def test_the_glioma_model_ranks_an_external_cohort_better_than_grade(data, tmp_path):
    table = data / "external" / "freije_glioma.csv.gz"
    flowsurv.make_cohort(table, tmp_path / "freije", genes=table, columns={"time": "survival"}, time_unit="months")
    measures = evaluate("tcga-gbmlgg", tmp_path / "freije", cancer_type="mixed").measures
    assert (measures["genes"].patients, measures["genes"].deaths) == (85, 59)
    assert measures["genes"].c_index.value > measures["clinical"].c_index.value == pytest.approx(0.64, abs=0.01)


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_comparison_is_of_the_shipped_model(name):
    ours = load_comparison(name).scores.query("experiment == 'baselines' and method == 'FlowSurv'")
    scores = {inputs: score.c_index.value for inputs, score in load_card(name).scores.items()}
    assert dict(zip(ours["inputs"], ours["c_index"], strict=True)) == scores
