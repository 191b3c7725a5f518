"""Many slides: reruns, bad slides, kills, and a real Dask cluster on the loopback interface."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
from distributed import LocalCluster

from flowsurv import FlowSurvError
from flowsurv.cluster import run_all
from flowsurv.slides.bags import read_bag
from flowsurv.slides.embed import embed
from flowsurv.slides.embed_many import Order, collect, embed_all
from flowsurv.slides.recipe import Recipe
from tests.slides.support import colours, tissue_grid, write_grid

RAW = Recipe(encoder="resnet50", tile_um=256, stain="none")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def collection(folder, count, shape=(2, 3)):
    folder.mkdir()
    for seed in range(count):
        write_grid(folder / f"s{seed}.tiff", tissue_grid(*shape, seed))
    return folder


def statuses(paths, order):
    return {outcome.slide.name: outcome.reason or outcome.status for outcome in embed_all(collect(paths, order), order)}


@contextmanager
def embedding(*arguments):
    line = [sys.executable, "-m", "flowsurv", "embed", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def while_running(process, find):
    while not (found := find()):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return found


def test_a_rerun_skips_what_is_done_and_replaces_nothing(counter, tmp_path):
    slides, order = collection(tmp_path / "slides", 3), Order(tmp_path / "slides" / "bags", RAW, pictures=True)
    assert set(statuses([slides], order).values()) == {"encoded"}
    np.testing.assert_allclose(colours(read_bag(order.out / "s1.h5")), tissue_grid(2, 3, 1).reshape(-1, 3), atol=3)
    assert len(list(order.out.glob("tissue/*.jpg"))) == 3

    os.utime(slides / "s0.tiff")
    write_grid(slides / "s1.tiff", tissue_grid(2, 3, seed=9))
    (order.out / "s2.h5").write_bytes(b"someone else's")
    before = {path: path.read_bytes() for path in order.out.glob("*.h5")}
    second = statuses([slides], order)
    assert len(second) == 3
    assert second["s0.tiff"] == "skipped" and "another slide" in second["s1.tiff"] and "damaged" in second["s2.tiff"]
    assert "not made with" in statuses([slides], Order(order.out, RAW.model_copy(update={"tile_um": 128})))["s0.tiff"]
    assert "made at 2 µm/px" in statuses([slides], Order(order.out, RAW, mpp=1.0))["s0.tiff"]
    assert before == {path: path.read_bytes() for path in order.out.glob("*.h5")}


def test_slides_of_one_name_and_empty_folders_fail_alone(counter, tmp_path):
    slides = collection(tmp_path / "slides", 2)
    shutil.copy(slides / "s0.tiff", slides / "S0.svs")
    (tmp_path / "empty").mkdir()
    found = statuses([slides, tmp_path / "empty", tmp_path / "absent.svs"], Order(tmp_path / "bags", RAW))
    assert found["s1.tiff"] == "encoded" and "Rename" in found["s0.tiff"] and "Rename" in found["S0.svs"]
    assert "holds no slide" in found["empty"] and "There is no slide" in found["absent.svs"]


def test_a_killed_run_leaves_no_partial_bag_and_the_next_finishes_past_a_bad_slide(command, encoder, tmp_path):
    slides, out = collection(tmp_path / "slides", 2, (4, 6)), tmp_path / "bags"
    (slides / "broken.svs").write_bytes(b"not a slide")
    with embedding(slides, "--out", out) as process:
        while_running(process, lambda: (out / "s0.h5").exists() and list(out.glob(".partial-*/*")))
    assert [path.name for path in out.rglob("*.h5")] == ["s0.h5"]

    done = command("embed", slides, "--out", out)
    assert done.returncode == 1 and "1 encoded, 1 skipped, 1 failed" in done.stdout
    assert "broken.svs cannot be read" in done.stderr and "Traceback" not in done.stderr
    assert sorted(path.name for path in out.iterdir()) == ["s0.h5", "s1.h5"]


def test_a_cluster_finishes_though_a_worker_is_killed_mid_slide(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSURV_CACHE_GB", "0")
    slides, out = collection(tmp_path / "slides", 3, (4, 6)), tmp_path / "bags"
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}}),  # Or Dask would change this process's too.
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **LOOPBACK) as cluster,
    ):
        workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]

        def writing():
            return [worker for worker in workers if any(str(out) in file.path for file in worker.open_files())]

        with embedding(slides, "--out", out, "--scheduler", cluster.scheduler_address) as process:
            while_running(process, writing)[0].kill()
            printed, _ = process.communicate(timeout=300)
    assert process.returncode == 0 and "3 encoded, 0 skipped, 0 failed" in printed
    assert sorted(path.name for path in out.iterdir()) == ["s0.h5", "s1.h5", "s2.h5"]
    for seed in range(3):
        expected = embed(slides / f"s{seed}.tiff").features
        np.testing.assert_allclose(read_bag(out / f"s{seed}.h5").features, expected, atol=0.02)


def test_local_workers_report_errors_and_crashes_item_by_item():
    def work(item):
        if item == "crash":
            os._exit(1)
        if item == "refuse":
            raise FlowSurvError("refused")
        listening = psutil.Process().net_connections() + psutil.Process().parent().net_connections()
        return os.getpid(), {link.laddr.ip for link in listening if link.status == psutil.CONN_LISTEN}

    results = dict(run_all(work, ["crash", "refuse", (len, "a"), *range(4)], workers=2))
    assert "died" in str(results.pop("crash")) and str(results.pop("refuse")) == "refused"
    assert len(results) == 5
    assert all(pid != os.getpid() and hosts == {"127.0.0.1"} for pid, hosts in results.values())


def test_without_workers_items_run_here_and_errors_are_handed_back():
    (_, first), (_, second) = run_all(lambda item: 1 / item, [0, 2])
    assert isinstance(first, ZeroDivisionError) and second == 0.5


def test_a_scheduler_that_does_not_answer_is_named():
    with socket.socket() as reserved, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(FlowSurvError, match="No Dask scheduler answers"):
            list(run_all(Path, ["a"], scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}"))


def test_a_scheduler_that_goes_away_ends_the_run_with_one_line(tmp_path):
    slides = collection(tmp_path / "slides", 1)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        embedding(slides, "--out", tmp_path / "bags", "--scheduler", cluster.scheduler_address) as process,
    ):
        assert "no workers" in process.stderr.readline()
        cluster.close()
        rest = process.stderr.read()
        assert process.wait() == 1 and len(rest.splitlines()) == 1 and "scheduler was lost" in rest
