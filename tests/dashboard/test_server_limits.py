"""What one server takes on, with its limits made small."""

import threading

import anyio.from_thread
import numpy as np
import pytest

from flowsurv import FlowSurvError
from flowsurv.dashboard import open_case, uploads, workspaces
from flowsurv.runtime.jobs import AT_ONCE, WAITING, Job
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import Bag
from tests.support import RECIPE


@pytest.fixture
def everyone(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path))
    monkeypatch.setattr(uploads, "WORKSPACES", spaces := workspaces.Workspaces())
    yield spaces
    spaces.close()


def send(space, batch, *sizes):
    """A body that does not state its size."""

    async def chunks():
        for size in sizes:
            yield bytes(size)

    folder = space.batch_folder("genes", batch)
    name = f"{len(list(folder.glob('*')))}.csv"
    # In a thread, as the browser tests leave an event loop running in this one.
    with anyio.from_thread.start_blocking_portal() as portal:
        portal.call(uploads.store, space, "genes", folder, name, 0, chunks())
    return folder


def test_uploads_stop_at_the_limit_of_a_batch_and_of_the_server(everyone, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_OTHER_BYTES", 100)
    monkeypatch.setattr(uploads, "MAX_SERVER_BYTES", 150)
    first, second = everyone.of("first"), everyone.of("second")
    folder = send(first, 1, 60)
    with pytest.raises(FlowSurvError, match="for one upload"):
        send(first, 1, 30, 30)
    assert not folder.exists()
    first.case.accept("genes", send(first, 2, 50, 50))
    with pytest.raises(FlowSurvError, match="finished"):
        send(first, 2, 1)
    with pytest.raises(FlowSurvError, match="on this server"):
        send(second, 1, 30, 30)
    assert first.case.files("genes")[0].stat().st_size == 100
    first.clear_case()
    assert (send(second, 1, 30, 30) / "0.csv").stat().st_size == 60


def test_a_full_server_gives_away_only_the_places_of_those_who_are_gone(everyone, monkeypatch):
    monkeypatch.setattr(workspaces, "MAX_WORKSPACES", 2)
    first = everyone.of("first")
    first.case.accept("genes", folder := send(first, 1, 10))
    everyone.of("only looked")
    everyone.of("second").case.choices["patient.age"] = 60
    with pytest.raises(FlowSurvError, match="limit of 2 users"):
        everyone.of("third")
    first.used -= workspaces.AWAY_SECONDS + 1
    everyone.of("third")
    assert not folder.exists() and everyone.of("second").case.choices


def test_memory_is_taken_back_from_those_who_are_away_and_their_files_stay(everyone, monkeypatch):
    monkeypatch.setattr(workspaces, "MAX_HELD_BYTES", 1000)
    space = everyone.of("first")
    space.case.accept("genes", folder := send(space, 1, 10))
    space.case.reading = ((), Job("Reading", lambda job: [Bag(np.zeros((100, 10)), RECIPE)], "bags"))
    space.case.reading[1].wait()
    everyone.hold(space.case.reading[1].result)
    with pytest.raises(FlowSurvError, match="fill its limit"):
        everyone.make_room()
    space.used -= workspaces.AWAY_SECONDS + 1
    everyone.make_room()
    assert not space.case.reading and folder.exists()


def test_the_slide_that_was_shown_longest_ago_is_closed(everyone):
    space, path = everyone.of("user").case, EXAMPLE / "simulated.tiff"
    first, second, *_ = (space.deep_zoom(path, 1 + number) for number in range(open_case.MAX_OPEN_SLIDES))
    assert space.deep_zoom(path, 1) is first
    space.deep_zoom(path, 0.5)
    assert len(space.slides) == open_case.MAX_OPEN_SLIDES and first.tile(0, 0, 0)
    with pytest.raises(FlowSurvError, match="cleared"):
        second.tile(0, 0, 0)


def test_work_waits_for_its_turn_and_can_be_cancelled_meanwhile():
    started, finish = threading.Barrier(AT_ONCE + 1), threading.Event()
    running = [Job("Long", lambda job: (started.wait(), finish.wait()), "test") for _ in range(AT_ONCE)]
    started.wait()
    waiting, cancelled, other = (Job("Short", lambda job: "done", kind) for kind in ("test", "test", "other"))
    other.wait()
    assert other.result == "done" and waiting.task == WAITING and waiting.running
    cancelled.cancel()
    finish.set()
    for job in (*running, waiting, cancelled):
        job.wait()
    assert waiting.result == "done" and cancelled.result is None
