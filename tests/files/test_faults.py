"""Kills, races, full disks, changed bytes and newer formats."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count

import h5py
import numpy as np
import pytest

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.checkpoint.store import FILES, load_checkpoint
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.files import scratch
from flowsurv.files.atomic import new_file, new_folder
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import Bag, read_bag, write_bag
from flowsurv.slides.cache import TileCache
from flowsurv.slides.embed_many import Order, embed_all
from flowsurv.slides.geometry import Geometry
from tests.support import RECIPE

# Dies without any clean-up just before its nth change to the disk.
REPLACE_AND_DIE = """
import os, sys
from pathlib import Path
from flowsurv.files.atomic import new_folder

def count(event, _, left=[int(sys.argv[2])]):
    if event in ("os.mkdir", "os.rename", "os.rmdir", "os.remove"):
        left[0] -= 1
        left[0] or os._exit(9)

sys.addaudithook(count)
with new_folder(Path(sys.argv[1]), ("a", "b")) as folder:
    for name in "ab":
        (folder / name).write_text("new")
"""


def fill(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    for name in "ab":
        (folder / name).write_text(text)


def visible(parent):
    return {path.name: sorted(file.read_text() for file in path.iterdir()) for path in parent.glob("[!.]*")}


def test_a_kill_at_any_step_of_a_replacement_leaves_a_whole_folder_in_sight(tmp_path):
    seen = set()
    for step in count(1):
        fill(target := tmp_path / str(step) / "model", "old")
        done = subprocess.run([sys.executable, "-c", REPLACE_AND_DIE, target, str(step)], check=False)
        found = visible(target.parent)
        assert found and all(files in (["old"] * 2, ["new"] * 2) for files in found.values())
        seen.add(found.get("model", [None])[0])
        with new_file(target.parent / "other") as partial:
            partial.touch()
        assert not [path for path in target.parent.glob(".*/**/*") if path.name != "lock"]
        if done.returncode != 9:
            break
    assert seen == {"old", None, "new"} and found == {"model": ["new"] * 2}


@pytest.mark.parametrize("unnoticed", [False, True])
def test_of_two_runs_to_one_folder_both_results_are_kept(tmp_path, monkeypatch, unnoticed):
    if unnoticed:  # The other run finishes between the last check and the rename.
        monkeypatch.setattr("flowsurv.files.atomic.check_free", lambda *_: None)
    with pytest.raises(FlowSurvError, match="model-new-"), new_folder(tmp_path / "model") as slow:
        fill(slow, "slow")
        with new_folder(tmp_path / "model") as fast:
            fill(fast, "fast")
    found = visible(tmp_path)
    assert found.pop("model") == ["fast"] * 2 and list(found.values()) == [["slow"] * 2]


def test_another_machines_work_is_left_alone_for_a_week(tmp_path):
    fill(theirs := tmp_path / ".partial-bag-0123abcd-x" / "work", "theirs")
    scratch.remove_abandoned(tmp_path)
    assert theirs.exists()
    os.utime(theirs.parent, (0, 0))
    scratch.remove_abandoned(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_ends_embedding_with_one_line(command, encoder, tmp_path):
    resource = pytest.importorskip("resource")
    slides = [shutil.copy(EXAMPLE / "simulated.tiff", tmp_path / f"{name}.tiff") for name in "ab"]

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = command("embed", *slides, "--out", tmp_path / "bags", preexec_fn=limit, env=variables)
    assert done.returncode == 1 and not list((tmp_path / "bags").iterdir())
    device, refusal = done.stderr.splitlines()
    assert device.startswith("Computing on") and refusal.startswith(f"Cannot write in {tmp_path / 'bags'}")


def changed(path, places):
    """Leaves the file with one bit changed at each of the places in turn."""
    whole = path.read_bytes()
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 3]) + whole[place + 1 :])
        yield place


@pytest.mark.parametrize("name", FILES)
def test_a_changed_bit_in_a_checkpoint_is_refused(small_model, tmp_path, name):
    path = shutil.copytree(small_model, tmp_path / "model") / name
    start = path.read_bytes().index(b'"seed"') if name == "card.json" else 200
    for _ in changed(path, np.random.default_rng(0).integers(start, path.stat().st_size, 20).tolist()):
        with pytest.raises(FlowSurvError, match=r"damaged|not valid"):
            load_checkpoint(path.parent)


def test_a_checkpoint_may_get_another_title_and_other_line_ends(small_model, tmp_path):
    folder = shutil.copytree(small_model, tmp_path / "model")
    card = json.loads((folder / "card.json").read_text(encoding="utf-8"))
    card["cohort"]["title"] = "Renamed"
    (folder / "card.json").write_text(json.dumps(card, indent=4))
    (folder / "heldout.csv").write_text((folder / "heldout.csv").read_text(), newline="\r\n")
    assert load_checkpoint(folder).card.cohort.title == "Renamed"


def test_a_changed_bit_in_a_bag_is_refused_or_changes_nothing(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "bag.h5"
    bag = Bag(rng.random((40, 12), np.float32), RECIPE, Geometry(rng.integers(0, 9999, (40, 2)), 512, 0.5))
    write_bag(bag, path)
    whole, refused = path.read_bytes(), set()
    data = [whole.index(values.tobytes()) + at for values in (bag.features, bag.coords) for at in range(0, 640, 33)]
    for place in changed(path, [*data, *range(0, whole.index(b"GCOL"), 3)]):  # HDF5 does not check its heap of texts.
        try:
            read = read_bag(path)
        except FlowSurvError:
            refused.add(place)
        else:
            assert (read.features == bag.features).all() and (read.coords == bag.coords).all()
            assert (read.recipe, read.side, read.mpp) == (RECIPE, 512, 0.5)
    assert refused >= set(data)


def test_a_changed_bit_in_the_tile_cache_is_never_handed_on(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path))
    cache, features = TileCache([], "slide"), np.random.default_rng(0).random((77, 770), np.float32)
    cache.add(np.arange(77), features)
    cache.save()
    (path,) = tmp_path.rglob("*.npz")
    shape = path.read_bytes().index(b"(77, 770)")
    for _ in changed(path, range(shape - 60, shape + 200)):
        assert all(np.array_equal(stored, features) for _, stored in cache.stored())


def test_a_newer_or_damaged_bag_is_refused_on_every_path(small_cohort, small_model, tmp_path):
    cohort = shutil.copytree(small_cohort, tmp_path / "cohort")
    bag, slide = cohort / "bags" / "P020.h5", shutil.copy(EXAMPLE / "simulated.tiff", tmp_path / "P020.tiff")
    order = Order(bag.parent, RECIPE.model_copy(update={"encoder": "resnet50"}))
    for version, cause in ((1, "damaged"), (2, "bag format 2")):
        with h5py.File(bag, "r+") as file:
            file["features"][0, 0] += 1
            file.attrs["flowsurv_format"] = version
        (resumed,) = embed_all([slide], order)
        assert cause in resumed.reason
        for read in (lambda: load_cohort(cohort), lambda: flowsurv.load(small_model).read(bag)):
            with pytest.raises(FlowSurvError, match=cause):
                read()


def test_a_newer_cohort_is_refused_by_name(small_cohort, small_model, tmp_path):
    from flowsurv.comparison.run import compare
    from flowsurv.evaluate import evaluate

    cohort = shutil.copytree(small_cohort, tmp_path / "cohort")
    (cohort / "cohort.json").write_text('{"format_version": 3}')
    for use in (flowsurv.train, compare, lambda cohort, _: evaluate(small_model, cohort)):
        with pytest.raises(FlowSurvError, match=r"cohort\.json has format version 3"):
            use(cohort, tmp_path / "out")
