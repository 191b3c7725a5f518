"""Checkpoints on disk."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from flowsurv import FlowSurvError
from flowsurv.checkpoint.store import FILES, load_checkpoint


@pytest.fixture
def folder(small_model, tmp_path):
    return shutil.copytree(small_model, tmp_path / "model")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_checkpoint_is_three_files_and_survives_a_round_trip(folder, tmp_path):
    assert sorted(contents(folder)) == sorted(FILES)
    load_checkpoint(folder).save(tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(folder)


def test_nothing_is_overwritten_unasked_and_other_files_never(folder):
    checkpoint = load_checkpoint(folder)
    with pytest.raises(FlowSurvError, match="overwrite="):
        checkpoint.save(folder)
    checkpoint.save(folder, overwrite=True)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(FlowSurvError, match="other files"):
        checkpoint.save(folder, overwrite=True)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_the_old_model_whole(folder, monkeypatch):
    before, checkpoint = contents(folder), load_checkpoint(folder)

    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", full_disk)
    with pytest.raises(FlowSurvError, match="disk is full"):
        checkpoint.save(folder, overwrite=True)
    assert contents(folder) == before and list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", FILES)
def test_a_cut_off_file_is_refused(folder, name):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(FlowSurvError, match="damaged"):
        load_checkpoint(folder)


def test_a_newer_format_is_refused_by_name(folder):
    card = json.loads((folder / "card.json").read_text(encoding="utf-8"))
    (folder / "card.json").write_text(json.dumps(card | {"format_version": 99}))
    with pytest.raises(FlowSurvError, match="format version 99"):
        load_checkpoint(folder)


def test_ids_stay_text(folder, tmp_path):
    checkpoint = load_checkpoint(folder)
    names = {"P000": "=1+1", "P001": "007", "P002": "NA", "P003": "'quoted"}
    replace(checkpoint, heldout=checkpoint.heldout.replace(names)).save(tmp_path / "copy")
    assert "\n=" not in (tmp_path / "copy" / "heldout.csv").read_text()
    assert set(names.values()) <= set(load_checkpoint(tmp_path / "copy").patients.index)
