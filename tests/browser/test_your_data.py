"""Bringing a cohort in, keeping it, and training on it, as a user does."""

import io
import re
import shutil
import zipfile

import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from PIL import Image
from playwright.sync_api import expect

import flowsurv
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.runtime.paths import EXAMPLE
from tests.browser.driving import choose, download
from tests.browser.studying import box, bring, button, click_cell, clinic, save_cohort, tab
from tests.support import rewrite, write_cohort


def test_a_messy_spreadsheet_becomes_a_cohort_and_then_a_model(new_user, server, home, copied_model, tmp_path):
    clean, sheet, workbook, genes = clinic(tmp_path)
    page, events = new_user(), (sheet["Outcome"] == "yes").sum()
    page.goto(f"{server}/data")
    bring(page, workbook)
    expect(box(page, workbook.name)).to_have_value("Clinical table")
    expect(box(page, "Age")).to_have_value("Age")
    expect(page.get_by_role("alert")).to_contain_text("Choose the right column under “Event”")
    expect(box(page, "Patient id")).to_have_value("MRN")
    for label, option in {"Event": "Outcome", "Follow-up time": "FU"}.items():
        choose(page, label, option)
    expect(page.get_by_role("alert")).to_contain_text("days, months or years")
    choose(page, "Time unit", "years")
    choose(page, "Endpoint", "Progression-free interval")
    choose(page, "Further covariates", "Tobacco")
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("also needs genes, slides or both")

    bring(page, genes)
    expect(box(page, genes.name)).to_have_value("Genes")
    name = page.get_by_role("textbox", name="Name of the cohort")
    name.fill("Our lungs")
    name.press("Enter")
    bring(page, *(clean / "bags").iterdir())
    expect(page.get_by_text(f"60 patients, {events} progressions")).to_be_visible()
    expect(page.get_by_text("Number at risk")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(name).to_have_value("Our lungs")
    save_cohort(page, "Our lungs")
    (folder,) = home.glob("data/private-cohorts/*/Our lungs")
    saved, expected = load_cohort(folder), load_cohort(clean)
    assert saved.patients["time"].to_numpy() == pytest.approx(expected.patients["time"].to_numpy(), abs=1e-4)
    pd.testing.assert_frame_equal(saved.genes, expected.genes)
    assert saved.description.covariates.names == ["age", "tobacco"] and saved.bags.keys() == expected.bags.keys()
    assert not list(home.glob("cache/uploads/*/draft-*"))

    button(page, "Train on it").click()
    choose(page, "Start from", copied_model)
    page.get_by_role("textbox", name="Name of the new model").fill("Mine")
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"60 patients, {events} progressions")).to_be_visible()
    button(page, re.compile("Train$")).click()
    button(page, "Cancel").click()
    expect(page.get_by_text("Cancelled. Nothing was saved.")).to_be_visible()
    button(page, re.compile("Train$")).click()
    expect(page.get_by_text("This goes on if you leave the page")).to_be_visible()
    page.get_by_role("link", name="Your data").first.click()
    button(page, "Delete").click()
    button(page, "Delete for good").click()
    expect(page.get_by_role("alert")).to_contain_text("still running uses Our lungs")
    page.goto(f"{server}/train")
    expect(page.get_by_text("Mine is trained")).to_be_visible(timeout=300_000)

    button(page, "Use this model").click()
    expect(page.locator(".fs-figures")).to_contain_text(f"{events} progressions")
    expect(page.get_by_text("Progression-free interval")).to_be_visible()
    expect(page.get_by_test_id("stMain")).not_to_contain_text(re.compile("deaths|Overall survival", re.I))
    expect(tab(page, "Subgroups").get_by_text("Tobacco: never")).to_have_count(2)
    model = flowsurv.load(next(home.glob("data/private-models/*/Mine")))
    assert model.card.parent.identity == flowsurv.load(home / "data" / "models" / copied_model).checkpoint.identity
    tab(page, "Patients").get_by_role("textbox", name="Find a patient").fill("P042")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="P042")).to_be_visible()
    button(page, "Open as a case").click()
    expect(page.get_by_text(f"never saw them (fold {model.checkpoint.patients['fold']['P042']})")).to_be_visible()

    page.get_by_role("link", name="Your data").first.click()
    choose(page, "Cohort", "small")
    button(page, "Train on it").click()
    expect(button(page, re.compile("Train$"))).to_be_enabled()
    expect(box(page, "Cohort")).to_have_value("small")
    expect(box(page, "Start from")).to_have_value("")
    expect(page.get_by_text("Mine is trained")).to_have_count(0)

    other = new_user()
    other.goto(f"{server}/cohort")
    box(other, "Patients").click()
    expect(other.get_by_role("option", name="small")).to_be_visible()
    expect(other.get_by_role("option", name="Our lungs")).to_have_count(0)


def test_one_table_too_small_to_train_on_is_refused_at_its_check_up_and_can_be_looked_after(page, server, tmp_path):
    clean = write_cohort(tmp_path / "clean", patients=26)
    table = pd.read_csv(clean / "patients.csv").merge(pd.read_csv(clean / "genes.csv")).drop(columns="fold").head(6)
    table.rename(columns={"time": "os_months"}).to_csv(tmp_path / "all.csv.gz", index=False)
    page.goto(f"{server}/data")
    bring(page, tmp_path / "all.csv.gz")
    expect(box(page, "all.csv.gz")).to_have_value("Clinical table with genes")
    expect(page.get_by_role("alert")).to_contain_text("none can be trained on it")
    expect(page.locator(".fs-figures")).to_contain_text("30 features")
    expect(page.get_by_role("textbox", name="Name of the cohort")).to_have_attribute("placeholder", "all")
    save_cohort(page, "Few")

    button(page, "Rename").click()
    page.get_by_role("textbox", name="New name").fill("Six")
    button(page, "Save the name").click()
    expect(box(page, "Cohort")).to_have_value("Six")
    page.keyboard.press("Escape")
    (tmp_path / "Six.zip").write_bytes(download(page, button(page, "Download")))
    assert "Six/patients.csv" in zipfile.ZipFile(tmp_path / "Six.zip").namelist()
    button(page, "Delete").click()
    button(page, "Delete for good").click()
    expect(box(page, "Cohort")).not_to_have_value("Six")
    bring(page, tmp_path / "Six.zip")
    expect(box(page, "Cohort")).to_have_value("Six")

    button(page, "Train on it").click()
    expect(page.get_by_role("alert")).to_contain_text("none can be trained on it")
    expect(button(page, re.compile("Train$"))).to_be_disabled()
    choose(page, "Cohort", "small")
    expect(button(page, re.compile("Train$"))).to_be_enabled()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_slides_without_outcomes_are_encoded_and_scored_into_a_list_that_opens_cases(page, server, encoder, tmp_path):
    shutil.copyfile(EXAMPLE / "simulated.tiff", tmp_path / "A-1.tiff")
    (tmp_path / "B-2.svs").write_text("not a slide")
    Image.new("RGB", (900, 600), "pink").save(tmp_path / "C-3.png")
    page.goto(f"{server}/data")
    bring(page, tmp_path / "C-3.png")
    choose(page, "Encode the slides for", "Colorectal cancer (TCGA-COADREAD) (resnet50)")
    button(page, "Encode 1 slide").click()
    expect(page.get_by_text("The slide C-3.png is left out")).to_contain_text("Give them with “Microns per pixel”")
    expect(page.get_by_role("alert")).to_contain_text("None of the slides could be encoded")
    bring(page, tmp_path / "A-1.tiff", tmp_path / "B-2.svs")
    button(page, "Encode 3 slides").click()
    expect(page.get_by_text("Encoding the slides")).to_be_visible()
    expect(page.get_by_text("The slide B-2.svs is left out")).to_be_visible(timeout=300_000)
    save_cohort(page, "New slides")
    button(page, "Study it").click()
    expect(page.get_by_text("says nothing about real patients")).to_be_visible()
    choose(page, "Model", "Colorectal cancer (TCGA-COADREAD)")
    scores = pd.read_csv(io.BytesIO(download(page, button(page, "All scores"))))
    model = flowsurv.load("tcga-coadread")
    expected = model.predict(model.read(EXAMPLE / "simulated.h5"))[0]
    assert list(scores["case_id"]) == ["A-1"] and scores["risk"][0] == pytest.approx(expected.risk, abs=0.05)


def test_a_sorted_list_opens_the_patient_who_was_clicked(page, server, copied_model, small_model, tmp_path):
    clean, sheet, _, genes = clinic(tmp_path, patients=30)
    sheet[["MRN", "Age"]].rename(columns={"MRN": "patient"}).to_csv(tmp_path / "ward.csv", index=False)
    page.goto(f"{server}/data?model={copied_model}")
    bring(page, tmp_path / "ward.csv", genes, *(clean / "bags").iterdir())
    choose(page, "Endpoint", "No outcomes")
    save_cohort(page, "Ward")
    button(page, "Study it").click()
    expected = flowsurv.load(small_model).predict_many(clean / "patients.csv", clean / "genes.csv", clean / "bags")
    expected = expected.to_frame().set_index("case_id")
    scores = pd.read_csv(io.BytesIO(download(page, button(page, "All scores"))), index_col="case_id")
    pd.testing.assert_series_equal(scores["risk"], expected["risk"], atol=1e-3)
    click_cell(page, -1)  # The header, which sorts by id.
    click_cell(page, 2)
    expect(page.get_by_role("heading", name="P002")).to_be_visible()
    button(page, "Open as a case").click()
    expect(page.locator(".fs-case")).to_contain_text(f"{expected['survival_1y']['P002']:.0%}")
    expect(page.get_by_text("never saw them (fold")).to_have_count(0)


def test_how_a_folder_is_read_is_said_once_for_every_page(page, server, home, copied_model):
    folder = write_cohort(home / "cohorts" / "in years", patients=40, seed=7)
    rewrite(folder / "patients.csv", lambda rows: rows.assign(FU=rows["time"] / 12).drop(columns="time"))
    page.goto(f"{server}/cohort?model={copied_model}")
    choose(page, "Patients", "in years")
    expect(page.get_by_role("alert")).to_contain_text("“Follow-up time”, in “How it is read”")
    page.get_by_role("link", name="Your data").first.click()
    choose(page, "Cohort", "in years")
    page.get_by_text("How it is read", exact=True).click()
    choose(page, "Follow-up time", "FU")
    choose(page, "Time unit", "years")
    expect(page.get_by_text("Number at risk")).to_be_visible()
    button(page, "Keep this reading").click()
    expect(box(page, "Time unit")).to_have_count(0)
    button(page, "Study it").click()
    expect(page.get_by_text("Predicted 3-year overall survival is")).to_be_visible()
    assert load_cohort(folder).patients["time"].max() == pytest.approx(
        12 * pd.read_csv(folder / "patients.csv")["FU"].max()
    )
    shutil.rmtree(folder)


def test_a_sheet_that_gives_only_dates_in_a_zip_with_a_stray_file(page, server, tmp_path):
    _, sheet, _, genes = clinic(tmp_path, patients=30)
    died, days = sheet["Outcome"] == "yes", pd.to_timedelta((365 * sheet["FU"]).round(), "D")
    start = pd.Timestamp("2015-03-04")
    dates = {"Operated": start, "Deceased on": (start + days).where(died), "Clinic": (start + days).where(~died)}
    with zipfile.ZipFile(tmp_path / "study.zip", "w") as archive:
        archive.writestr("tables/sheet.csv", sheet[["MRN"]].assign(**dates).to_csv(index=False))
        archive.write(genes, "rna/values.csv")
        archive.writestr("protocol.pdf", b"%PDF-1.7\n" + bytes(range(256)))
    page.goto(f"{server}/data")
    bring(page, tmp_path / "study.zip")
    expect(box(page, "study/protocol.pdf")).to_have_value("Not used")
    choose(page, "Follow-up is given as", "Start and end")
    roles = {"Start date": "Operated", "Time of the event": "Deceased on", "Last contact": "Clinic"}
    for label, option in (roles | {"Event": "Deceased on"}).items():
        choose(page, label, option)
    has_genes = sheet["MRN"].isin(pd.read_csv(genes).columns)
    median = KaplanMeierFitter().fit(days[has_genes].dt.days * 12 / 365.25, died[has_genes]).median_survival_time_
    expect(page.locator(".fs-figures")).to_contain_text(f"{median:.0f} months")
    choose(page, "study/rna/values.csv", "Not used")
    expect(page.get_by_role("alert")).to_contain_text("also needs genes")
    button(page, "Start again").click()
    expect(page.get_by_role("alert")).to_have_count(0)
