"""The Cohort, Missing modalities, Train and Models pages, as a user drives them."""

import io
import re
import shutil

import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from PIL import Image
from playwright.sync_api import expect

import flowsurv
from flowsurv.comparison.paper import PAPER
from flowsurv.comparison.tables import load_comparison
from flowsurv.evaluate import evaluate
from tests.browser.driving import choose, curve, dashboard, download, upload
from tests.support import write_cohort


def tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel", name=name)


def test_the_cohort_page_by_deep_link_on_a_fresh_server(page, tmp_path):
    heldout = flowsurv.load("tcga-luad").heldout
    rows = heldout.query("inputs == 'slide+genes'").assign(high=lambda table: table["percentile"] >= 50)
    high, low = rows[rows["high"]], rows[~rows["high"]]
    p = logrank_test(high["time"], low["time"], high["event"], low["event"]).p_value
    with dashboard(tmp_path) as server:
        page.goto(f"{server.address}/cohort?model=tcga-luad")
        expect(page.get_by_text(f"High risk (n = {len(high)})")).to_be_visible()
        expect(page.locator(".fs-figures")).to_contain_text("< 0.0001" if p < 1e-4 else f"{p:.2g}")
        for adjust in ([], ["age", "stage"]):
            fit = CoxPHFitter().fit(rows[["time", "event", "high", *adjust]].dropna(), "time", "event")
            expect(page.locator(".fs-ratios")).to_contain_text(f"{fit.hazard_ratios_['high']:.2f} (")

        files = page.locator(".st-key-files-kaplan-meier")
        svg, png, csv = (download(page, files.get_by_role("button", name=kind)) for kind in ("SVG", "PNG", "CSV"))
        assert f"High risk (n = {len(high)})" in svg.decode() and "Number at risk" in svg.decode()
        assert Image.open(io.BytesIO(png)).width > 1500
        assert set(pd.read_csv(io.BytesIO(csv)).query("group == 'High risk'")["case_id"]) == set(high["case_id"])

        choose(page, "Subgroup", "Stage III–IV")
        expect(page.get_by_text(f"High risk (n = {(high['stage'] >= 3).sum()})")).to_be_visible()
        expect(tab(page, "Subgroups").get_by_text(f"All patients ({rows['event'].sum()}/{len(rows)})")).to_have_count(2)
        expect(tab(page, "Calibration").get_by_text("Observed 3-year survival")).to_be_visible()

        patient = rows.query("stage >= 3 and observed == 'slide+genes'").iloc[3]
        tab(page, "Patients").get_by_role("textbox", name="Find a patient").fill(patient["case_id"])
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name=patient["case_id"])).to_be_visible()
        expect(page.get_by_text(f"at {patient['time']:.1f} months")).to_be_visible()


def test_what_a_missing_modality_costs(page, server):
    model, tables = flowsurv.load("tcga-luad"), load_comparison("tcga-luad")
    page.goto(f"{server}/missing?model=tcga-luad")
    beside = page.locator(".fs-table tr").filter(has_text="Slide + genes")
    expect(beside).to_contain_text(str(model.card.scores["slide+genes"].c_index))
    expect(beside).to_contain_text(f"{PAPER['tcga-luad']['slide+genes']:.3f}")
    expect(page.get_by_text("not directly comparable")).to_be_visible()

    high = model.heldout.query("inputs == observed").pivot(index="case_id", columns="inputs", values="percentile")
    high = high[["slide", "slide+genes"]].dropna() >= 50
    moved = (high["slide"] != high["slide+genes"]).sum()
    expect(tab(page, "Patient by patient")).to_contain_text(f"{moved} of {len(high)} held-out patients")

    expect(tab(page, "Missing rate").get_by_text("Genes missing")).to_have_count(2)
    expect(tab(page, "Recovery").get_by_text("Died early")).to_have_count(2)
    scores = tables.scores.query("inputs == 'slide+genes'").set_index(["experiment", "method"])
    for name, method in {"Baselines": "Ridge Cox", "Ablations": "No flow"}.items():
        row = scores.loc[name.lower(), method]
        expect(tab(page, name)).to_contain_text(f"{row['c_index']:.3f} ({row['lower']:.3f} to {row['upper']:.3f})")


def test_training_can_be_cancelled_survives_a_reload_and_lists_its_model(page, server, home):
    page.goto(f"{server}/train")
    choose(page, "Cohort", "small")
    deaths = pd.read_csv(home / "cohorts" / "small" / "patients.csv")["event"].sum()
    expect(page.get_by_text(f"120 patients, {deaths} deaths")).to_be_visible()
    page.get_by_role("button", name="Train").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled. Nothing was saved.")).to_be_visible()

    page.get_by_role("button", name="Train").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    page.reload()
    expect(page.get_by_text("small-1 is trained")).to_be_visible(timeout=300_000)
    assert [path.name for path in (home / "data" / "models").iterdir()] == ["small-1"]
    page.get_by_role("button", name="Use this model").click()
    expect(page.get_by_role("combobox", name="Model")).to_have_value("small-1 (trained here)")

    model = flowsurv.load(home / "data" / "models" / "small-1")
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("heading", name="small-1 (trained here)")).to_be_visible()
    expect(page.get_by_role("cell", name=str(model.card.scores["genes"].c_index))).to_be_visible()

    page.get_by_role("link", name="Cohort").click()
    tab(page, "Patients").get_by_role("textbox", name="Find a patient").fill("P042")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="P042")).to_be_visible()
    page.get_by_role("button", name="Open as a case").click()
    held_out = model.heldout.query("case_id == 'P042' and inputs == 'slide+genes+clinical'").iloc[0]
    assert curve(page, "Slide + genes + clinical")[36] == pytest.approx(held_out["survival_3y"], abs=1e-3)
    expect(page.get_by_role("note")).to_contain_text(f"never saw them (fold {held_out['fold']})")
    expect(page.get_by_role("combobox", name="Stage")).to_have_count(0)


def test_an_uploaded_cohort_is_scored_for_its_owner_alone(new_user, server, home, small_model, tmp_path):
    shutil.copytree(small_model, home / "data" / "models" / "copied")
    cohort = write_cohort(tmp_path / "cohort", patients=40, seed=5)
    expected = evaluate(small_model, cohort).measures["slide+genes"].c_index
    owner, other = new_user(), new_user()
    owner.goto(f"{server}/cohort?model=copied")
    upload(owner, "cohort", *(path for path in cohort.rglob("*") if path.is_file()))
    expect(owner.get_by_role("heading", name=re.compile("Uploaded cohort, scored by"))).to_be_visible()
    expect(owner.locator(".fs-figures")).to_contain_text(f"{expected.value:.3f}")
    other.goto(f"{server}/cohort?model=copied")
    other.get_by_role("combobox", name="Patients").click()
    expect(other.get_by_role("option")).to_have_text(["The model's own, held out", "small"])
    shutil.rmtree(home / "data" / "models" / "copied")
