"""A patient is known by their data, and by their id only where the data cannot say."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from flowsurv.checkpoint.store import load_checkpoint
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.fingerprints import Fingerprints, extremes
from flowsurv.errors import FlowSurvError
from flowsurv.training.crossval import splits
from flowsurv.training.dataset import Dataset
from tests.support import write_cohort


@pytest.fixture(scope="module")
def model(small_model):
    return load_checkpoint(small_model)


@pytest.fixture(scope="module")
def own(model, small_cohort):
    return Dataset.of(load_cohort(small_cohort), model.card.layout)


@pytest.fixture(scope="module")
def strangers(model, tmp_path_factory):
    folder = write_cohort(tmp_path_factory.mktemp("strangers") / "cohort", seed=5)
    return Dataset.of(load_cohort(folder), model.card.layout)


def inputs_of(data, row):
    return data.inputs.bags[row].numpy(), data.inputs.genes[row].numpy()


def test_renamed_patients_are_known_and_namesakes_are_not(model, own, strangers):
    known = model.recognise_all([f"X{number}" for number in range(120)], own.inputs)
    assert [(found.case_id, found.fold) for found in known.values()] == list(own.patients["fold"].items())
    assert model.recognise_all(list(strangers.patients.index), strangers.inputs) == {}
    assert model.learned_from(own.patients[::-1])
    assert not model.learned_from(strangers.patients)


def test_an_id_decides_only_without_data_to_compare(model, own, strangers):
    tiles, genes = inputs_of(strangers, 30)
    assert model.recognise(["P030"]).case_id == "P030"
    assert model.recognise(["P003"], tiles).case_id == "P003"  # The training patient has no slide.
    assert model.recognise(["P030"], tiles) is None
    assert model.recognise(["P030"], genes=genes) is None
    assert model.recognise(["P031"], *inputs_of(own, 30)).case_id == "P030"
    with pytest.raises(FlowSurvError, match="P030, P031"):
        model.recognise(["A"], inputs_of(own, 30)[0], inputs_of(own, 31)[1])


def test_a_barcode_decides_whatever_the_data():
    model = load_checkpoint("tcga-luad")
    genes = np.random.default_rng(0).normal(size=len(model.card.layout.genes))
    assert model.recognise(["TCGA-05-4249-01A"], genes=genes).case_id == "TCGA-05-4249"


def test_a_model_without_fingerprints_knows_patients_by_their_risks(model, own, strangers):
    old = replace(model, fingerprints=None)
    known = old.recognise_all([f"X{number}" for number in range(120)], own.inputs)
    assert [found.case_id for found in known.values()] == list(own.patients.index[20:])  # These have both inputs.
    assert len(old.recognise_all(list(own.patients.index), own.inputs)) == 120
    assert old.recognise_all(list(strangers.patients.index), strangers.inputs) == {}


@pytest.mark.parametrize(
    ("genes_as", "tiles_as"),
    [
        (lambda genes: genes.astype(np.float16), lambda tiles: tiles.astype(np.float16)),
        (lambda genes: genes.round(1), lambda tiles: tiles[::-1].round(2)),
        (lambda genes: np.where(np.arange(600) % 4, np.nan, genes), lambda tiles: tiles[:25]),
    ],
)
def test_fingerprints_survive_what_users_do_to_files(genes_as, tiles_as):
    rng = np.random.default_rng(0)
    genes = rng.normal(size=(160, 3)) @ rng.normal(size=(3, 600)) / 2 + rng.normal(size=(160, 600))
    bags = rng.normal(size=(160, 50, 96)) + rng.normal(size=(160, 1, 96)) / 2
    prints = Fingerprints.of(genes[:80], np.stack([extremes(bag) for bag in bags[:80]]))
    for row in range(160):
        for likeness in prints.compare(genes_as(genes[row]), extremes(tiles_as(bags[row]))):
            assert list(np.flatnonzero(likeness.same)) == [row] * (row < 80)


def test_strangers_with_the_same_few_mutations_are_not_taken_for_one_another():
    mutations = (np.random.default_rng(0).random((400, 60)) < 0.02).astype(float)
    assert pd.DataFrame(mutations).duplicated().sum() > 100
    prints = Fingerprints.of(mutations[:200], np.empty((200, 0)))
    assert prints.duplicates == []
    assert not any(prints.compare(row, np.empty(0))[0].same.any() for row in mutations[200:])


def test_ids_with_the_same_data_share_a_fold_or_are_refused(small_cohort, tmp_path):
    folder = shutil.copytree(small_cohort, tmp_path / "cohort")
    for first in range(20, 40, 2):
        shutil.copyfile(folder / "bags" / f"P0{first}.h5", folder / "bags" / f"P0{first + 1}.h5")
    data = Dataset.of(load_cohort(folder))
    with pytest.raises(FlowSurvError, match="P020, P021 have the same"):
        splits(data, seed=0)
    dealt = splits(replace(data, patients=data.patients.drop(columns="fold")), seed=0)
    folds = pd.concat(scored.patients["fold"] for _, _, scored in dealt).sort_index().to_numpy()
    assert (folds[20:40:2] == folds[21:40:2]).all()


def test_other_weights_are_another_model(model, small_model):
    other = load_checkpoint(small_model)
    other.folds[0].readout.baseline += 0.1
    assert load_checkpoint(small_model).identity == model.identity != other.identity
