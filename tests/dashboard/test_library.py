"""The models, cohorts and slides that the dashboard offers, and to whom."""

import pytest

from flowsurv.dashboard import library
from flowsurv.errors import FlowSurvError


def test_only_the_named_folder_is_listed_and_private_models_stay_private(tmp_path, monkeypatch):
    (tmp_path / "named" / "deep").mkdir(parents=True)
    for name in ("named/deep/a.svs", "named/notes.txt", "outside.svs"):
        (tmp_path / name).touch()
    monkeypatch.setenv("FLOWSURV_SLIDES", str(tmp_path / "named"))
    monkeypatch.setenv("FLOWSURV_DATA", str(tmp_path / "data"))
    assert list(library.slides()) == ["deep/a.svs"]

    (folder := library.new_model("mine", "first", private=True)).mkdir(parents=True)
    (folder / "card.json").touch()
    assert "mine" in library.models("first") and "mine" not in library.models("second")
    for name in ("mine", "tcga-luad", "../up", ""):
        with pytest.raises(FlowSurvError, match="Choose another"):
            library.new_model(name, "first", private=False)
