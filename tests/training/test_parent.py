"""Starting a small study from another model."""

from dataclasses import replace

import numpy as np
import pytest

from flowsurv import FlowSurvError
from flowsurv.checkpoint.store import load_checkpoint
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.public.planted import plant
from flowsurv.slides.recipe import Recipe
from flowsurv.training.parent import inherit
from flowsurv.training.train import train_cohort
from tests.support import QUICK

LINEAR = QUICK.changed(steps=0)


@pytest.fixture(scope="module")
def cohort_of(small_cohort):
    """Patients from one population, whose risk lies in 20 of 320 genes."""
    planted, base, rng = plant("u-shape", 900, tiles=2, genes=320), load_cohort(small_cohort), np.random.default_rng(0)
    genes = planted.genes.add_suffix("_rnaseq")
    genes.iloc[:, :] = rng.normal(size=genes.shape)
    genes.iloc[:, :20] += 0.6 * (factor := rng.normal(size=900))[:, None]
    patients = planted.patients[[]].assign(time=rng.exponential(30 * np.exp(-factor)), event=rng.random(900) < 0.8)
    description = base.description.model_copy(update={"covariates": type(base.description.covariates)([])})

    def of(rows, columns=slice(None), **described):
        own = genes.iloc[rows, columns]
        return replace(
            base,
            description=description.model_copy(update=described),
            patients=patients.iloc[rows],
            genes=own,
            groups={"All": list(range(own.shape[1]))},
            bags={},
            recipe=None,
        )

    return of


@pytest.fixture(scope="module")
def parent(cohort_of):
    return train_cohort(
        cohort_of(slice(600), title="Parent", terms="Academic use only.", sources=["A bank"]), 0, LINEAR
    )


def test_a_parent_helps_on_another_platform_and_a_useless_one_costs_little(cohort_of, parent):
    rng, found = np.random.default_rng(1), []
    for start in range(600, 900, 60):
        study = cohort_of(slice(start, start + 60), slice(5, 250))
        study = replace(study, genes=np.exp(study.genes))  # Only the ranks are alike.
        renamed = replace(study, genes=study.genes.set_axis(rng.permutation(study.genes.columns), axis=1))
        runs = [(study, None), (study, parent), (renamed, parent)]
        found.append([train_cohort(own, 0, LINEAR, parent=p).card.scores["genes"].c_index.value for own, p in runs])
    alone, helped, misled = np.mean(found, 0)
    assert helped > alone + 0.02 and misled > alone - 0.01


def test_the_parents_patients_are_left_out_under_any_name_and_its_terms_carry_over(cohort_of, parent, tmp_path):
    study, lines = cohort_of(slice(570, 660), terms="Ours."), []
    study = replace(study, patients=study.patients.rename("X{}".format), genes=study.genes.rename("X{}".format))
    train_cohort(study, 0, LINEAR, note=lines.append, parent=parent).save(tmp_path / "child")
    child = load_checkpoint(tmp_path / "child")
    assert set(child.patients.index) == set(study.patients.index[30:]) and "30 patients are left out" in lines[0]
    assert (child.card.cohort.terms, child.card.cohort.sources) == ("Ours. Academic use only.", ["A bank"])
    assert child.card.parent.identity == parent.identity


def test_a_parent_with_nothing_to_pass_on_is_refused(cohort_of, parent, small_cohort):
    with pytest.raises(FlowSurvError, match="learned from all of these patients"):
        train_cohort(cohort_of(slice(100)), 0, LINEAR, parent=parent)
    with pytest.raises(FlowSurvError, match="nothing to pass on"):
        train_cohort(load_cohort(small_cohort), 0, LINEAR, parent=parent)


def test_a_slide_score_that_cannot_be_passed_on_is_named():
    card = (parent := load_checkpoint("simulated")).card
    for recipe, warned in ((card.recipe, []), (Recipe(encoder="uni"), ["other-encoder"])):
        inherited = inherit(parent, card.layout, recipe, notes := [])
        assert [note.kind for note in notes] == ["inherited", *warned] and inherited.slide.any() != bool(warned)
