"""Downloads, against a server on loopback."""

import hashlib
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from flowsurv import FlowSurvError
from flowsurv.cohorts.public.tcga_sources import hipt_bag
from flowsurv.files.download import Pinned, fetch, fetch_existing
from flowsurv.runtime.progress import silent


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    state = SimpleNamespace(files={f"/repo/{name}": name.encode() * 100 for name in "abc"}, cut=set(), asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            body = state.files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:10] if self.path in state.cut else body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("FLOWSURV_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path))
        yield state
        server.shutdown()


def test_a_file_is_fetched_once_and_again_if_its_copy_is_damaged(mirror):
    file = Pinned("repo/a", hashlib.sha256(b"a" * 100).hexdigest())
    assert fetch(file).read_bytes() == fetch(file).read_bytes() == b"a" * 100 and mirror.asked == ["/repo/a"]
    file.cached.write_bytes(b"damaged")
    assert fetch(file).read_bytes() == b"a" * 100


def test_a_wrong_hash_is_refused_and_not_kept(mirror):
    file = Pinned("repo/a", "0" * 64)
    with pytest.raises(FlowSurvError, match="SHA-256"):
        fetch(file)
    assert not file.cached.exists()


def test_a_cut_off_download_leaves_nothing_broken_and_resumes(mirror):
    files = [Pinned(f"repo/{name}") for name in ("a", "absent", "b", "c")]
    mirror.cut.add("/repo/c")
    with pytest.raises(FlowSurvError, match=r"repo/c.*cut off"):
        fetch_existing(files, 3, "Fetching", silent)
    assert sorted(path.name for path in files[0].cached.parent.iterdir()) == ["a", "b"]
    mirror.cut.clear()
    mirror.asked.clear()
    assert [path.read_bytes() for path in fetch_existing(files, 3, "Fetching", silent)] == list(mirror.files.values())
    assert sorted(mirror.asked) == ["/repo/absent", "/repo/c"]
    mirror.asked.clear()
    assert len(fetch_existing(files, 3, "Fetching", silent)) == 3 and not mirror.asked


def test_an_incomplete_mirror_is_refused(mirror):
    with pytest.raises(FlowSurvError, match="1 of the 2 files"):
        fetch_existing([Pinned("repo/a"), Pinned("repo/absent")], 2, "Fetching", silent)


@pytest.mark.parametrize("name", ["a", "absent"])
def test_a_file_can_be_saved_by_hand_as_the_message_says(mirror, name):
    file = Pinned(f"repo/{name}", hashlib.sha256(b"a" * 100).hexdigest())
    mirror.cut.add("/repo/a")
    with pytest.raises(FlowSurvError) as raised:
        fetch(file)
    place = Path(re.search(rf"save https://\S+/repo/{name} as (.+?)\.( |$)", str(raised.value))[1])
    place.write_bytes(b"a web page")
    with pytest.raises(FlowSurvError, match="there now is damaged"):
        fetch(file)
    place.write_bytes(b"a" * 100)
    mirror.asked.clear()
    assert fetch(file) == place and not mirror.asked


def test_a_set_can_be_carried_over_from_another_machine_as_the_message_says(mirror, tmp_path, monkeypatch):
    files = [Pinned(f"repo/{name}") for name in ("absent", "a", "b", "c")]
    with monkeypatch.context() as connected:
        connected.setenv("FLOWSURV_CACHE", str(tmp_path / "connected"))
        fetch_existing(files, 3, "Fetching", silent)
    mirror.cut.update(mirror.files)
    with pytest.raises(FlowSurvError) as raised:
        fetch_existing(files, 3, "Fetching", silent)
    place = re.search(r"`downloads` into (.+)\.$", str(raised.value))[1]
    shutil.copytree(tmp_path / "connected" / "downloads", place, dirs_exist_ok=True)
    mirror.asked.clear()
    assert len(fetch_existing(files, 3, "Fetching", silent)) == 3 and not mirror.asked


def test_a_slides_file_fits_the_path_limit_of_windows(monkeypatch):
    monkeypatch.setenv("FLOWSURV_CACHE", f"C:/Users/{'u' * 40}/AppData/Local/flowsurv/flowsurv/Cache")
    assert len(str(hipt_bag("TCGA-05-4398-01Z-00-DX1.269bc75f-492e-48b1-87ee-85924aa80e74").cached)) < 260
