"""A few of a TCGA model's own patients, fetched from a loopback server."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.prediction.public_patients import fetch_public_patients, has_public_patients


@pytest.fixture
def asked(data, tmp_path, monkeypatch):
    """The paths that a loopback mirror was asked for. The cache starts empty."""
    paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=data / "mirror")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("FLOWSURV_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path / "cache"))
        yield paths
        server.shutdown()


def test_only_the_table_and_the_patients_bags_are_fetched_and_they_get_their_held_out_risks(asked, tmp_path):
    model, out = flowsurv.load("tcga-luad"), tmp_path / "few"
    patients = fetch_public_patients(model.checkpoint, out, count=3)
    assert asked[0].endswith("tcga_luad_all_clean.csv.zip")
    assert {path.rpartition("/")[2][:12] for path in asked[1:]} == set(patients.index)

    heldout = model.checkpoint.heldout.query("inputs == 'slide+genes'").set_index("case_id").loc[patients.index]
    assert patients[["time", "event"]].equals(heldout[["time", "event"]])
    assert heldout["percentile"].iloc[0] < 35 and heldout["percentile"].iloc[-1] > 65
    for case_id, risk in heldout["risk"].items():
        cases = model.read(sorted(out.glob(f"bags/{case_id}*")), out / "genes.csv", case_id=case_id)
        assert model.predict(cases)[0].risk == pytest.approx(risk, abs=2e-3)


def test_a_cohort_whose_slides_have_no_download_gives_genes(asked, tmp_path):
    patients = fetch_public_patients(flowsurv.load("tcga-coadread").checkpoint, tmp_path / "few")
    assert len(patients) == 5 and len(asked) == 1 and not (tmp_path / "few" / "bags").exists()


def test_other_models_have_no_public_patients(small_model, tmp_path):
    model = flowsurv.load(small_model).checkpoint
    assert not has_public_patients(model)
    with pytest.raises(FlowSurvError, match="not a public cohort"):
        fetch_public_patients(model, tmp_path / "few")
