"""An output folder that exists already is the user's own: it may be a mounted volume, or where their shell stands."""

import os
import stat
from pathlib import Path

import pytest

from flowsurv import FlowSurvError
from flowsurv.files.atomic import new_file, new_folder
from flowsurv.files.scratch import Scratch


def fill(folder, text):
    (folder / "inner").mkdir()
    for name in ("a", "b", "inner/c"):
        (folder / name).write_text(text)


def content(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def whole(text):
    return dict.fromkeys(("a", "b", "inner/c"), text)


def test_an_empty_folder_is_filled_without_touching_its_parent(tmp_path):
    (target := tmp_path / "out").mkdir()
    os.utime(tmp_path, (0, 0))
    before = target.stat().st_ino
    with pytest.raises(KeyboardInterrupt), new_folder(target) as folder:
        fill(folder, "broken off")
        raise KeyboardInterrupt
    assert not list(target.iterdir())
    with new_folder(target) as folder:
        fill(folder, "new")
    assert content(target) == whole("new") and target.stat().st_ino == before and tmp_path.stat().st_mtime == 0


def test_the_working_folder_is_filled_and_replaced_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in ("first", "second"):
        with new_folder(Path(), ("a", "b", "inner")) as folder:
            fill(folder, text)
        assert content(Path()) == whole(text) and len(list(Path().iterdir())) == 3


def test_the_entry_by_which_a_folder_is_known_arrives_last(tmp_path, monkeypatch):
    arrived, rename = [], Path.rename
    monkeypatch.setattr(Path, "rename", lambda path, target: arrived.append(target.name) or rename(path, target))
    for last in "ab":
        (tmp_path / last).mkdir()
        with new_folder(tmp_path / last, last=last) as folder:
            fill(folder, "new")
        assert arrived[-1] == last


def test_two_runs_into_one_empty_folder_do_not_mix(tmp_path):
    with pytest.raises(FlowSurvError, match="-new-"), new_folder(tmp_path) as slow:
        fill(slow, "slow")
        with new_folder(tmp_path) as fast:
            fill(fast, "fast")
    (spare,) = tmp_path.glob("*-new-*")
    assert content(spare) == whole("slow") and content(tmp_path).items() >= whole("fast").items()


def test_a_file_is_staged_wherever_it_goes(tmp_path):
    with Scratch(tmp_path) as work:
        with pytest.raises(KeyboardInterrupt), new_file(work / "a") as partial:
            partial.write_text("half")
            raise KeyboardInterrupt
        assert not list(work.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, from which Windows derives its access lists")
def test_outputs_are_not_made_in_a_private_folder_but_uploads_are(tmp_path):
    (tmp_path / "plain").mkdir()
    with new_folder(tmp_path / "out") as folder, Scratch(tmp_path) as private:
        modes = {path.stat().st_mode for path in (folder, *folder.parents[:2])}
        assert modes == {(tmp_path / "plain").stat().st_mode} and stat.S_IMODE(private.parent.stat().st_mode) == 0o700
