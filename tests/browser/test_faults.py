"""The dashboard with many users, unreadable models, too much data, a full disk and a kill."""

import io
import json
import re
import shutil
import time

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect
from scipy.spatial.distance import pdist

import flowsurv
from flowsurv.runtime.paths import EXAMPLE
from tests.browser.driving import choose, curve, dashboard, export, upload

GENES = EXAMPLE / "simulated.csv"


def see_example(page):
    curve(page, "Slide + genes")
    expect(page.locator(".fs-viewer[data-view]")).to_be_visible()


def test_ten_users_at_once_each_get_their_own_answer(new_user, server, home, small_model, small_cohort, tmp_path):
    model = flowsurv.load(shutil.copytree(small_model, home / "data" / "models" / "shared"))
    genes, users = pd.read_csv(small_cohort / "genes.csv", index_col=0), {}
    for number in range(20, 30):
        slide = shutil.copyfile(small_cohort / "bags" / f"P0{number}.h5", tmp_path / f"user{number}.h5")
        genes.loc[[f"P0{number}"]].set_axis([slide.stem]).to_csv(slide.with_suffix(".csv"), index_label="case_id")
        users[page := new_user()] = slide, slide.with_suffix(".csv")
        page.goto(f"{server}/?model=shared", wait_until="commit")
    for index, slot in enumerate(("slide", "genes")):
        for page, files in users.items():
            page.locator(f".st-key-upload-{slot} input[aria-label]").set_input_files(files[index])
    answers = []
    for page, files in users.items():
        (expected,) = model.predict(model.read(*files))
        expect(page.get_by_role("heading", name=files[0].stem)).to_be_visible()
        assert curve(page, "Slide + genes") == pytest.approx(expected.survival, abs=1e-4)
        answers.append(expected.survival)
    assert pdist(answers, "chebyshev").min() > 2e-4  # So no answer could pass for another.
    shutil.rmtree(home / "data" / "models" / "shared")


@pytest.mark.parametrize("name", ["=1+1", "<b>x</b> *y*"])
def test_a_cases_name_stays_text(empty_case, page, tmp_path, name):
    pd.read_csv(GENES, index_col=0).set_axis([name]).to_csv(tmp_path / "named.csv", index_label="case_id")
    blank, page = page, empty_case("Simulated")
    upload(page, "genes", tmp_path / "named.csv")
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    curves, report = (export(page, kind) for kind in ("Curves", "Report"))
    assert set(pd.read_csv(io.BytesIO(curves))["case_id"]) == {"'=1+1" if name == "=1+1" else name}
    blank.set_content(report.decode())
    expect(blank.get_by_role("heading").filter(has_text=name).first).to_be_visible()


def test_a_newer_or_damaged_model_or_cohort_spoils_only_itself(page, server, home, small_model):
    models = home / "data" / "models"
    folders = [shutil.copytree(small_model, models / name) for name in ("newer", "broken")]
    folders.append(shutil.copytree(home / "cohorts" / "small", home / "cohorts" / "later"))
    try:
        (models / "newer" / "card.json").write_text(json.dumps({"format_version": 7}))
        (models / "broken" / "card.json").write_bytes(b"\xff\x00")
        (folders[2] / "cohort.json").write_text(json.dumps({"format_version": 8}))
        page.goto(server)
        see_example(page)
        page.get_by_role("link", name="Train").click()
        expect(page.get_by_role("heading", name="Train a model")).to_be_visible()
        choose(page, "Cohort", "later")
        expect(page.get_by_text("cohort.json has format version 8")).to_be_visible()
        page.get_by_role("link", name="Models").click()
        expect(page.get_by_role("alert")).to_contain_text(["is damaged", "format version 7"])
        page.goto(f"{server}/?model=newer")
        expect(page.get_by_role("alert")).to_have_text([re.compile("format version 7")])
        choose(page, "Model", "Simulated")
        see_example(page)
    finally:
        for folder in folders:
            shutil.rmtree(folder)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs to limit another process's files")
def test_a_full_disk_gets_one_message_and_a_kill_leaves_nothing_for_good(page, small_cohort, tmp_path):
    models = tmp_path / "data" / "models"
    with dashboard(tmp_path, "--cohorts", small_cohort, PYTHONDONTWRITEBYTECODE="1") as running:
        server = psutil.Process(running.pid)
        page.goto(f"{running.address}/data")
        page.locator(".st-key-upload-cohort").wait_for()
        server.rlimit(psutil.RLIMIT_FSIZE, (1000, psutil.RLIM_INFINITY))
        page.locator(".st-key-upload-cohort input[aria-label]").set_input_files(small_cohort / "genes.csv")
        expect(page.get_by_role("alert")).to_have_text([re.compile(r"genes\.csv could not be stored")])
        assert not list(tmp_path.rglob("genes.csv"))
        server.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        page.get_by_role("link", name="Train").first.click()
        choose(page, "Cohort", "cohort")
        page.get_by_role("button", name="Train").click()
        expect(page.get_by_text(re.compile(r"Training folds: \d"))).to_be_visible()
        page.goto("about:blank")
    assert [path.name[:9] for path in models.iterdir()] == [".partial-"]
    with dashboard(tmp_path) as running:
        page.request.get(running.address)
        deadline = time.monotonic() + 60
        while list(models.iterdir()) and time.monotonic() < deadline:
            time.sleep(0.05)
    assert not list(models.iterdir())


def test_named_folders_need_the_printed_token_and_an_export_needs_its_owner(new_user, home, tmp_path):
    owner, other = new_user(), new_user()
    opens = "url => new Promise(done => Object.assign(new WebSocket(url), {onopen: () => done(true), onerror: () => done(false)}))"  # noqa: E501
    with dashboard(tmp_path, "--slides", home / "slides", FLOWSURV_TOKEN="") as running:
        link = next(line for line in running.output if running.address in line).split()[-1]
        stream = f"{running.address.replace('http', 'ws')}/_stcore/stream"
        for path in ("/", "/cohort", "/?token=wrong", "/_stcore/health", "/api/static/case.js", "/api/uploads/slide/1"):
            assert other.request.get(running.address + path).status == 403
        other.goto(running.address)
        assert not other.evaluate(opens, stream)
        other.get_by_label("Token").fill(link.partition("token=")[2])
        other.get_by_role("button", name="Open").click()
        expect(other).to_have_url(f"{running.address}/")
        assert other.evaluate(opens, stream)
        other.goto("about:blank")

        owner.goto(link)
        see_example(owner)
        assert "token" not in owner.url
        owner.get_by_role("button", name="Export").click()
        with owner.expect_download() as arriving:
            owner.get_by_role("button", name="Curves").click()
        assert arriving.value.suggested_filename == "Simulated_example-curves.csv"
        assert [user.request.get(arriving.value.url).status for user in (owner, other)] == [200, 404]
