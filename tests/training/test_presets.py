"""The paper's model through the one trainer, and settings that make no sense."""

import numpy as np
import pytest

import flowsurv
from flowsurv import FlowSurvError, Settings
from flowsurv.training.presets import settings_for


def test_the_preset_holds_the_papers_figures_for_its_cohorts():
    lung, breast = (settings_for("paper", title) for title in ("Lung (TCGA-LUAD)", "Breast (TCGA-BRCA)"))
    assert (lung.sizes.width, lung.epochs, lung.learning_rate, lung.loss_weights["alignment"]) == (256, 50, 1e-3, 0.2)
    assert (breast.epochs, breast.learning_rate, breast.loss_weights["reconstruction"]) == (20, 5e-3, 0.5)
    own = settings_for("paper", "Lung (TCGA-LUAD)", Settings(sizes={"width": 32}, loss_weights={"likelihood": 0}))
    assert own == lung.changed({"width": 32}, loss_weights={"likelihood": 0})


def test_the_papers_model_learns_without_a_linear_score_and_is_stored_and_explained(small_cohort, tmp_path):
    settings = Settings(epochs=6, learning_rate=5e-3, sizes={"width": 16, "rank": 4, "decoder_rank": 4})
    card = flowsurv.train(small_cohort, tmp_path / "model", preset="paper", settings=settings)
    assert card.preset == "paper" and card.scores["slide+genes"].c_index.value > 0.65
    model = flowsurv.load(tmp_path / "model")
    (case,) = model.read(small_cohort / "bags" / "P050.h5", small_cohort / "genes.csv")
    stored = model.heldout.query("case_id == 'P050'").set_index("inputs")["risk"]
    for inputs in ("slide+genes", "slide", "genes"):
        (prediction,) = model.predict([case], inputs)
        assert prediction.risk == pytest.approx(stored[inputs], abs=1e-3)
    assert np.max(np.subtract(prediction.upper, prediction.lower)) > 0.01
    explanation = model.explain(case)
    assert explanation.tiles["attention"].sum() == pytest.approx(1, abs=1e-4) and explanation.genes.abs().sum() > 0


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Settings(loss_weights={"recon": 1}), "no 'recon' in loss_weights. Choose from: survival"),
        (lambda: Settings(sizes={"members": 1}), "two or more members"),
        (lambda: flowsurv.train("anywhere", "nowhere", preset="papers"), "no preset 'papers'"),
    ],
)
def test_settings_that_make_no_sense_are_refused_by_name(make, words):
    with pytest.raises(FlowSurvError, match=words):
        make()
