"""What the tests of the pages about cohorts and models share."""

import pandas as pd
from playwright.sync_api import expect

from tests.support import write_cohort


def tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()
    return page.get_by_role("tabpanel", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name).filter(visible=True)


def box(page, label):
    return page.get_by_role("combobox", name=label, exact=True)


def bring(page, *paths):
    """Give files to the page "Your data"."""
    page.locator(".st-key-upload-cohort input[type=file][aria-label]").set_input_files(paths)


def save_cohort(page, name):
    page.get_by_role("textbox", name="Name of the cohort").fill(name)
    button(page, "Save the cohort").click()
    expect(box(page, "Cohort")).to_have_value(name)


def click_cell(page, row):
    """The first cell of a row of the one sortable table, which is drawn on a canvas."""
    page.get_by_test_id("stDataFrame").click(position={"x": 30, "y": 35 * (row + 1) + 17})


def clinic(folder, patients=60, seed=5):
    """A cohort folder, and the same patients as a clinic would keep them: a workbook with its own words, and genes."""
    clean = write_cohort(folder / "clean", patients=patients, seed=seed)
    rows = pd.read_csv(clean / "patients.csv")
    sheet = pd.DataFrame(
        {
            "MRN": rows["case_id"],
            "Age": rows["age"],
            "Tobacco": ["never", "former", "current"] * (patients // 3),
            "FU": rows["time"] / 12,
            "Outcome": rows["event"].map({1: "yes", 0: "no"}),
            "Fold": rows.index % 2,
        }
    )
    sheet.to_excel(folder / "Lung clinical 2024.xlsx", index=False)
    pd.read_csv(clean / "genes.csv", index_col=0).T.to_csv(folder / "expression.csv", index_label="gene")
    return clean, sheet, folder / "Lung clinical 2024.xlsx", folder / "expression.csv"
