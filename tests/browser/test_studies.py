"""The Cohort, Missing modalities and Models pages, as a user drives them."""

import io
import re
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import logrank_test
from PIL import Image
from playwright.sync_api import expect

import flowsurv
from flowsurv.checkpoint.store import shipped_names
from flowsurv.comparison.paper import PAPER
from flowsurv.comparison.tables import load_comparison
from flowsurv.dashboard.stored_comparisons import comparison_folder
from flowsurv.evaluate import evaluate
from tests.browser.driving import choose, download, settle
from tests.browser.studying import box, button, click_cell, tab
from tests.support import rewrite, write_cohort


def test_held_out_groups_match_lifelines_and_downloads_say_what_they_show(page, server):
    heldout = flowsurv.load("tcga-luad").heldout
    rows = heldout.query("inputs == 'slide+genes'").assign(high=lambda table: table["percentile"] >= 50)
    high, low = rows[rows["high"]], rows[~rows["high"]]
    p = logrank_test(high["time"], low["time"], high["event"], low["event"]).p_value
    page.goto(f"{server}/cohort?model=tcga-luad")
    expect(page.get_by_text(f"High risk (n = {len(high)})")).to_be_visible()
    expect(page.locator(".fs-figures")).to_contain_text("< 0.0001" if p < 1e-4 else f"{p:.2g}")
    for adjust in ([], ["age", "sex", "stage"]):
        table = rows[["time", "event", "high", *adjust]].dropna()
        table = pd.get_dummies(table, columns=["stage"] if adjust else [], drop_first=True)
        fit = CoxPHFitter().fit(table, "time", "event")
        expect(page.locator(".fs-ratios")).to_contain_text(f"{fit.hazard_ratios_['high']:.2f} (")
    last = page.locator(".st-key-kaplan-meier .js-plotly-plot").evaluate("plot => plot.layout.xaxis.range[1]") / 1.03
    assert (rows["time"] >= last - 1e-3).sum() == 10 and last > 60

    choose(page, "Subgroup", "Stage III")
    high = high[high["stage"] == 3]
    expect(page.get_by_text(f"High risk (n = {len(high)})")).to_be_visible()
    files = page.locator(".st-key-files-kaplan-meier")
    with page.expect_download() as arriving:
        button(files, "SVG").click()
    assert arriving.value.suggested_filename == "kaplan-meier-slide+genes-stage-iii.svg"
    assert all(
        text in arriving.value.path().read_text("utf-8") for text in ("Slide + genes. Stage III", "Number at risk")
    )
    assert Image.open(io.BytesIO(download(page, button(files, "PNG")))).width > 1500
    listed = pd.read_csv(io.BytesIO(download(page, button(files, "CSV"))))
    assert set(listed.query("group == 'High risk'")["case_id"]) == set(high["case_id"])
    assert set(listed["subgroup"]) == {"Stage III"}
    expect(tab(page, "Calibration").get_by_text("Observed 3-year overall survival")).to_be_visible()

    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    forest = tab(page, "Subgroups").locator(".js-plotly-plot").first
    expect(forest.get_by_text(f"All patients ({rows['event'].sum()}/{len(rows)})")).to_be_visible()
    edges = forest.locator(".annotation-text, .errorbar").evaluate_all(
        "marks => marks.map(mark => mark.getBoundingClientRect()).flatMap(box => [box.left, box.right])"
    )
    assert len(edges) > 20 and min(edges) >= 0 and max(edges) <= 390


def test_strangers_are_validated_and_recalibrated_on_and_never_taken_for_their_namesakes(
    page, server, home, copied_model, small_model
):
    folder = write_cohort(home / "cohorts" / "strangers", patients=60, seed=5)
    rewrite(folder / "patients.csv", lambda rows: rows.assign(time=rows["time"] / 2, grade=["III", "IV"] * 30))
    rows, expected = pd.read_csv(folder / "patients.csv"), evaluate(small_model, folder).measures["slide+genes"]
    observed = KaplanMeierFitter().fit(rows["time"], rows["event"]).predict(36)
    page.goto(f"{server}/cohort?model={copied_model}")
    choose(page, "Patients", "strangers")
    expect(page.get_by_text(f"and {observed:.0%} (")).to_contain_text("too hopeful")
    expect(page.locator(".fs-figures")).to_contain_text(f"{expected.c_index.value:.3f}")
    expect(tab(page, "Added value")).to_contain_text(f"hazard ratio of {expected.added_value.hazard_ratio.value:.2f}")
    expect(tab(page, "Subgroups").get_by_text(re.compile(r"Grade [34] \(\d+/30\)"))).to_have_count(4)
    report = download(page, button(page, "Study report")).decode()
    assert f"{expected.c_index.value:.3f}" in report and "strangers" in report

    tab(page, "Recalibrate").get_by_role("textbox").fill("Local")
    button(page, "Save it and use it").click()
    expect(page.get_by_role("heading", name="strangers, scored by Local")).to_be_visible()
    expect(tab(page, "Validation").get_by_text(f"and {observed:.0%} (")).not_to_contain_text("too hopeful")
    expect(page.get_by_text("recalibrated on 60 of these patients")).to_be_visible()

    (home / "cohorts" / "small").rename(home / "small")  # Only the strangers, who share the ids, are now at hand.
    try:
        page.goto(f"{server}/cohort?model={copied_model}")
        choose(page, "Patients", "held out")
        expect(page.get_by_text("Number at risk")).to_be_visible()
        expect(page.get_by_role("tab", name="Patients")).to_have_count(1)
        expect(button(tab(page, "Patients"), "Open as a case")).to_be_disabled()
    finally:
        (home / "small").rename(home / "cohorts" / "small")
        shutil.rmtree(folder)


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
    scores = tables.scores.query("inputs == 'slide+genes'").set_index(["experiment", "method"])
    for name, method in {"Baselines": "Ridge Cox", "Ablations": "No transformer"}.items():
        row = scores.loc[name.lower(), method]
        expect(tab(page, name)).to_contain_text(f"{row['c_index']:.3f} ({row['lower']:.3f} to {row['upper']:.3f})")


def test_a_comparison_plots_its_programmes_runs_again_and_shows_under_its_model_alone(page, server, home, copied_model):
    measured, noise = np.random.default_rng(0).normal(size=(2, 50))
    recovered = {"Vague": noise, "Clear": measured + noise / 2}
    ids = [f"P{number:03d}" for number in range(50)]
    points = pd.concat(
        pd.DataFrame({"case_id": ids, "programme": name, "recovered": values, "measured": measured})
        for name, values in recovered.items()
    )
    folder = home / "data" / "models" / copied_model
    stored = comparison_folder(folder, flowsurv.load(folder).checkpoint)
    replace(load_comparison("simulated"), programmes=points).save(stored)
    page.goto(f"{server}/missing?model={copied_model}")
    panel = tab(page, "Recovery")
    expect(panel).to_contain_text(f"Clear: correlation {np.corrcoef(measured, recovered['Clear'])[0, 1]:.2f}")
    click_cell(page, 1)
    expect(panel).to_contain_text("Vague: correlation")
    settle(page)
    expect(panel.locator(".js-plotly-plot")).to_have_count(1)
    drawn = panel.locator(".js-plotly-plot").evaluate("plot => plot.data.at(-1).y")
    assert drawn == pytest.approx(noise, abs=1e-4)

    button(page, "Run the comparison again").click()
    expect(button(page, "Cancel")).to_be_visible()
    choose(page, "Model", "Simulated")
    expect(page.get_by_role("heading", name="Simulated")).to_be_visible()
    expect(button(page, "Cancel")).to_have_count(0)
    choose(page, "Model", copied_model)
    button(page, "Cancel").click()
    expect(button(page, "Run the comparison again")).to_be_visible()
    assert len(load_comparison(stored).programmes) == 100
    shutil.rmtree(stored)


def test_the_models_table_and_a_model_that_is_downloaded_uploaded_renamed_and_deleted(page, server, tmp_path):
    card = flowsurv.load("tcga-luad").card
    page.goto(f"{server}/models")
    for name in shipped_names():
        expect(page.locator(f"tr[data-row='{name}']")).to_be_in_viewport()
    row = page.locator("tr[data-row='tcga-luad']")
    expect(row).to_contain_text(f"{card.scores['slide+genes'].c_index.value:.2f}")
    row.click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(card.cohort.terms)
    expect(button(dialog, "Delete")).to_have_count(0)
    (tmp_path / "lung.zip").write_bytes(download(page, button(dialog, "Download")))
    page.keyboard.press("Escape")

    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    give = page.locator(".st-key-upload-model input[type=file][aria-label]").set_input_files
    give(tmp_path / "empty.zip")
    expect(page.get_by_role("alert")).to_contain_text("not a model")
    give(tmp_path / "lung.zip")
    expect(page.locator("tr[data-row='lung']")).to_contain_text("In use")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.locator("tr[data-row='lung']").click()
    button(dialog, "Rename").click()
    page.get_by_role("textbox", name="New name").fill("My lung")
    button(page, "Save the name").click()
    expect(box(page, "Model")).to_have_value(re.compile("My lung"))
    page.locator("tr[data-row='My lung']").click()
    button(dialog, "Delete").click()
    button(page, "Delete for good").click()
    expect(page.locator("tr[data-row='My lung']")).to_have_count(0)
