"""One case is one patient: nothing of an earlier patient, another model or an outdated tab reaches a result."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import flowsurv
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import Bag, write_bag
from tests.browser.driving import choose, curve, export, settle, trace, type_into, upload
from tests.support import RECIPE

# The model must be on the server before the shared tab lists the models.
pytestmark = pytest.mark.usefixtures("progression")


@pytest.fixture
def files(tmp_path, progression):
    """A matrix of the patients N1 to N3, a gene file and a bag for each, and files that name nobody."""
    rng = np.random.default_rng(5)
    genes = pd.DataFrame(rng.normal(size=(3, 30)), ["N1", "N2", "N3"], [f"G{number}" for number in range(30)])
    genes.to_csv(tmp_path / "matrix.csv", index_label="case_id")
    for name in genes.index:
        genes.loc[[name]].to_csv(tmp_path / f"{name}.csv", index_label="case_id")
    for name in (*genes.index, "slide"):
        write_bag(Bag(rng.normal(size=(5, 12)).astype(np.float32), RECIPE), tmp_path / f"{name}.h5")
    (tmp_path / "mutations.txt").write_text("TP53\nKRAS\n")
    return tmp_path


def survival(model, *inputs, **options):
    return pytest.approx(model.predict(model.read(*inputs, **options))[0].survival, abs=1e-4)


def see_no_result(page):
    expect(page.locator(".fs-figures")).to_have_count(0)


def test_one_patients_sample_and_anothers_slide_are_joined_only_when_the_user_says_so(empty_case, progression, files):
    page = empty_case("progression")
    upload(page, "genes", files / "matrix.csv")
    choose(page, "Gene sample", "N2")
    expect(page.get_by_role("heading", name="N2")).to_be_visible()
    upload(page, "slide", files / "N3.h5")
    expect(page.get_by_role("alert")).to_contain_text(["N2 and N3 are named after different patients"])
    see_no_result(page)

    page.get_by_text("These are one patient's", exact=True).click()
    assert curve(page, "Slide + genes") == survival(progression, files / "N3.h5", files / "N2.csv", same_patient=True)
    expect(page.get_by_role("note")).to_contain_text("you said that they are one")
    choose(page, "Gene sample", "N1")
    expect(page.get_by_role("alert")).to_contain_text(["N1 and N3 are named after different patients"])
    see_no_result(page)


def test_new_rna_inherits_neither_the_mutations_nor_the_covariates(empty_case, progression, files):
    page = empty_case("progression")
    upload(page, "genes", files / "N1.csv")
    page.get_by_text("Gene options").click()
    upload(page, "mutations", files / "mutations.txt")
    type_into(page, "Age", "70")
    first = survival(progression, None, files / "N1.csv", {"age": 70}, mutations=files / "mutations.txt")
    assert curve(page, "Genes + clinical") == first

    upload(page, "genes", files / "N2.csv")
    expect(page.get_by_role("heading", name="N2")).to_be_visible()
    assert curve(page, "Genes only") == survival(progression, None, files / "N2.csv")
    expect(page.get_by_label("Age", exact=True)).to_have_value("")
    expect(page.get_by_text("mutations.txt")).to_have_count(0)


def test_the_next_sample_does_not_inherit_the_last_ones_covariates(empty_case, progression, files):
    page = empty_case("progression")
    upload(page, "genes", files / "matrix.csv")
    curve(page, "Genes only")
    choose(page, "smoking", "former")
    curve(page, "Genes + clinical")
    choose(page, "Gene sample", "N3")
    assert curve(page, "Genes only") == survival(progression, None, files / "N3.csv")
    expect(page.get_by_role("combobox", name="smoking")).to_have_value("")


def test_a_slide_that_names_nobody_does_not_pass_to_the_next_patient(empty_case, progression, files):
    page = empty_case("progression")
    upload(page, "slide", files / "slide.h5")
    upload(page, "genes", files / "N1.csv")
    curve(page, "Slide + genes")
    upload(page, "genes", files / "N2.csv")
    expect(page.get_by_role("alert")).to_contain_text(["The slide was given together with N1, but the case now has N2"])
    see_no_result(page)
    upload(page, "slide", files / "N2.h5")
    assert curve(page, "Slide + genes") == survival(progression, files / "N2.h5", files / "N2.csv")


def test_a_real_patient_opens_with_their_outcome_and_is_not_carried_to_another_model(empty_case, server, data):
    page, model = empty_case("Lung adenocarcinoma"), flowsurv.load("tcga-luad")
    page.get_by_role("button", name="Open a real patient").click()
    case_id = page.get_by_role("heading", name="TCGA-").filter(has_not_text="LUAD").inner_text()
    held_out = model.heldout.query("case_id == @case_id and inputs == 'slide+genes+clinical'").iloc[0]
    assert curve(page, "Slide + genes + clinical")[36] == pytest.approx(held_out["survival_3y"], abs=2e-3)
    what = "died at" if held_out["event"] else "was alive when last seen, at"
    expect(page.locator(".outcome")).to_contain_text(f"{what} {held_out['time']:.1f} months")

    # These patients are now at hand, so the page is drawn twice in quick succession.
    empty_case("Simulated").get_by_role("button", name="Open a real lung cancer patient").click()
    curve(page, "Slide + genes + clinical")
    for name in ("Slide", "Genes", "Clinical"):
        expect(page.get_by_test_id("stCheckbox").get_by_label(name, exact=True)).to_be_checked()

    page.goto(f"{server}/?model=tcga-brca")
    expect(page.get_by_text("The open case was given to another model: Lung")).to_be_visible()
    see_no_result(page)
    page.get_by_role("button", name="This patient has this cancer").click()
    expect(page.get_by_text(f"{case_id} is a patient of TCGA's LUAD study")).to_be_visible()
    see_no_result(page)


def test_the_legend_of_seven_input_sets_leaves_room_for_the_curves_on_a_small_screen(page, server, data):
    page.set_viewport_size({"width": 1024, "height": 640})
    page.goto(f"{server}/?model=tcga-luad")
    page.get_by_role("button", name="Open a real patient").click()
    curve(page, "Slide + genes + clinical")
    plot = page.locator(".fs-curves .shown .nsewdrag").bounding_box()
    assert plot["height"] > 150 and plot["y"] + plot["height"] < 640


def test_lung_rna_gets_no_breast_result_and_is_still_there_on_going_back(empty_case, data):
    page = empty_case("Lung adenocarcinoma")
    upload(page, "genes", data / "gene-files" / "luad_TCGA-55-6970.FPKM.txt.gz")
    lung = curve(page, "Genes only")
    choose(page, "Model", "Breast")
    expect(page.get_by_text("The open case was given to another model: Lung")).to_be_visible()
    see_no_result(page)
    page.get_by_role("button", name="Go back to that model").click()
    assert curve(page, "Genes only") == lung


def test_a_second_tab_follows_the_case_and_cannot_reach_one_that_was_replaced(empty_case, server, tmp_path):
    first, second = (
        [shutil.copyfile(EXAMPLE / f"simulated.{kind}", tmp_path / f"{name}.{kind}") for kind in ("h5", "tiff")]
        for name in ("first", "second")
    )
    page = empty_case("Simulated")
    with page.context.new_page() as other:
        other.goto(server)
        curve(other, "Slide + genes")
        upload(page, "slide", *first)
        expect(other.get_by_role("heading", name="first")).to_be_visible()
        curve(other, "Slide only")
        settle(other)
        other.get_by_role("button", name="Export").click()
        with other.expect_download() as arriving:
            other.get_by_role("button", name="Curves").click()
        other.keyboard.press("Escape")
        assert other.request.get(arriving.value.url).status == 200

        # As when a tab was asleep, the other one now hears nothing of the change.
        page.evaluate("BroadcastChannel.prototype.postMessage = () => {}")
        upload(page, "slide", *second)
        expect(page.get_by_role("heading", name="second")).to_be_visible()
        assert other.request.get(arriving.value.url).status == 404
        trace(other, 2300, 780, 3330, 2040)
        expect(other.get_by_role("heading", name="second")).to_be_visible()
        assert json.loads(export(other, "Predictions"))[0]["made_from"]["slides"][0]["region"] is None

        other.get_by_role("button", name="Clear case").click()
        expect(page.get_by_role("heading", name="Simulated example")).to_be_visible()
    page.reload()
