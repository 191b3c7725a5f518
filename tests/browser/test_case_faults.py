"""The Case page with bad files and values, several slides, things left out, and a slide that is still encoding."""

import json
import os
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import flowsurv
from flowsurv.cohorts.public.histology import write_pyramid
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import read_bag, write_bag
from flowsurv.slides.encoders.weights import HIPT_FILES
from flowsurv.slides.slide import Slide
from tests.browser.driving import choose, curve, export, switch, trace, type_into, upload

SLIDE, BAG, GENES = (EXAMPLE / f"simulated.{suffix}" for suffix in ("tiff", "h5", "csv"))
# The model must be on the server before the shared tab lists the models.
pytestmark = pytest.mark.usefixtures("progression")


def made_from(page):
    return json.loads(export(page, "Predictions (JSON)"))[-1]["made_from"]


def test_the_fields_and_labels_follow_the_card_and_an_impossible_age_leaves_no_result(empty_case, progression):
    page = empty_case("progression")
    expect(page.locator(".fs-facts")).to_contain_text(f"{progression.card.deaths} progressions")
    expect(page.locator(".fs-facts")).not_to_contain_text(re.compile("1 groups|deaths"))
    choose(page, "smoking", "current")
    by_smoking = curve(page, "Clinical only")
    type_into(page, "Age", "70")
    expected = progression.predict(progression.read(clinical={"age": 70, "smoking": "current"}))[0]
    assert curve(page, "Clinical only", other_than=by_smoking) == pytest.approx(expected.survival)
    expect(page.get_by_role("heading", name="Unnamed patient")).to_be_visible()
    expect(page.locator(".fs-curves .shown")).to_contain_text("Progression-free interval")
    expect(page.locator(".fs-figures")).not_to_contain_text("survival")
    expect(page.locator(".fs-case")).not_to_contain_text("overall survival", ignore_case=True)

    page.locator(".st-key-patient-category-smoking").get_by_role("button", name="Clear").click()
    type_into(page, "Age", "200")
    expect(page.get_by_role("alert")).to_contain_text(["The age '200' is not understood"])
    expect(page.locator(".fs-figures")).to_have_count(0)


def test_inputs_that_tell_nothing_lead_the_page_and_get_no_risk_group(empty_case, progression, progression_cohort):
    assert progression.card.scores["slide"].c_index.lower < 0.5
    page = empty_case("progression")
    upload(page, "slide", progression_cohort / "bags" / "P050.h5")
    expect(page.locator(".fs-headline > :first-child")).to_contain_text("These inputs tell nothing")
    expect(page.locator(".fs-figures")).not_to_contain_text(re.compile("(Low|Middle|High) risk"))
    expect(page.locator(".fs-figure", has_text="Risk group")).to_contain_text("None")


def test_a_refused_file_costs_only_its_own_input_and_is_recorded(empty_case, tmp_path):
    (tmp_path / "few.csv").write_text("gene,value\nNOSUCHGENE,1\n")
    bag, page, model = read_bag(BAG), empty_case("Simulated"), flowsurv.load("simulated")
    upload(page, "slide", BAG)
    upload(page, "genes", tmp_path / "few.csv")
    expect(page.get_by_role("alert")).to_contain_text(["few.csv"])
    assert curve(page, "Slide only") == pytest.approx(model.predict(model.read(BAG))[0].survival)
    (refusal,) = made_from(page)["refused"]
    assert "few.csv" in refusal and "uploads" not in refusal

    bag.features[3, 5] = 65504
    write_bag(bag, tmp_path / "extreme.h5")
    upload(page, "genes", GENES)
    upload(page, "slide", tmp_path / "extreme.h5")
    expect(page.get_by_role("alert")).to_contain_text(["extreme.h5"])
    assert curve(page, "Genes only") == pytest.approx(model.predict(model.read(genes=GENES))[0].survival)
    assert "extreme.h5" in made_from(page)["refused"][0]

    content = bytearray(BAG.read_bytes())
    content[content.index(b"GCOL") + 25] ^= 1  # HDF5 never returns from reading this text.
    (tmp_path / "spins.h5").write_bytes(content)
    upload(page, "slide", tmp_path / "spins.h5")
    expect(page.get_by_role("alert")).to_contain_text(["spins.h5 cannot be read"])
    curve(page, "Genes only")


def test_a_bag_that_does_not_name_its_encoder_raises_the_question(empty_case, tmp_path):
    torch.save(torch.tensor(read_bag(BAG).features), tmp_path / "bare.pt")
    page = empty_case("Simulated")
    upload(page, "slide", tmp_path / "bare.pt")
    expect(page.get_by_role("alert")).to_have_text([re.compile(r"does not say which encoder made it\.$")])
    page.get_by_text("This bag was made with the model's encoder").click()
    curve(page, "Slide only")


def test_each_of_several_slides_has_its_own_region_and_messages_name_what_was_seen(empty_case, tmp_path):
    files = [shutil.copyfile(path, tmp_path / f"block {part}{path.suffix}") for part in "12" for path in (BAG, SLIDE)]
    page, tiles = empty_case("Simulated"), len(read_bag(BAG).features)
    upload(page, "slide", *files)
    whole = curve(page, "Slide only")
    trace(page, 2300, 780, 3330, 2040)
    curve(page, "Slide only", other_than=whole)
    assert [slide["tiles"] for slide in made_from(page)["slides"]] == [20, tiles]
    (region := tmp_path / "mine.geojson").write_bytes(export(page, "Tumour region, slide 1"))

    choose(page, "Slide to show", "block 2")
    expect(page.locator(".fs-viewer .top")).to_contain_text(f"of {tiles} tiles")
    trace(page, 40, 40, 240, 240)
    expect(page.get_by_role("alert")).to_contain_text(["No tissue tile of block 2.tiff lies in the drawn region"])
    page.get_by_role("button", name="Clear region").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    upload(page, "region1", region)
    expect(page.locator(".fs-viewer .top")).to_contain_text("of 20 tiles")
    assert [slide["tiles"] for slide in made_from(page)["slides"]] == [20, 20]


def test_leaving_out_shows_beside_the_figures_survives_a_reload_and_ends_with_the_slide(empty_case, tmp_path):
    page, groups = empty_case("Simulated"), flowsurv.load("simulated").card.layout.groups
    upload(page, "slide", BAG)
    upload(page, "genes", GENES)
    whole = curve(page, "Slide + genes")
    page.get_by_role("button", name="Leave out").click()
    for count, name in enumerate(groups, start=1):
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.get_by_role("note")).to_contain_text(f"Left out as unknown: {', '.join([*groups][:count])}.")
    panel, figures = (page.locator(part).bounding_box() for part in (".st-key-leaving-out", ".fs-figures"))
    assert panel["y"] + panel["height"] <= figures["y"] < figures["y"] + figures["height"] < 900
    switch(page, "Slide")
    expect(page.get_by_text("Every measured gene is left out")).to_be_visible()

    expect(page.get_by_role("button", name="Export")).to_be_disabled()
    page.reload()
    expect(page.get_by_text("Every measured gene is left out")).to_be_visible()
    expect(page.get_by_role("button", name="Leaving out")).to_be_visible()
    upload(page, "slide", shutil.copyfile(BAG, tmp_path / "again.h5"))
    assert curve(page, "Slide + genes") == whole
    expect(page.get_by_role("button", name="Leave out")).to_be_visible()


def test_a_file_past_the_limit_is_not_sent_and_its_message_goes_with_the_case(empty_case, tmp_path):
    (huge := tmp_path / "huge.csv").touch()
    os.truncate(huge, 10**10 + 1)
    page, methods = empty_case("Simulated"), set()
    upload(page, "slide", BAG)
    page.on("request", lambda sent: methods.add(sent.method))
    page.locator(".st-key-upload-genes input[aria-label]").set_input_files(huge)
    expect(page.get_by_role("alert")).to_have_text([re.compile("past the limit of 10 GB")])
    huge.unlink()
    assert "PUT" not in methods
    page.get_by_role("button", name="Clear case").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_weights_are_fetched_only_once_accepted_and_can_be_handed_over_instead(empty_case, weights_host, tmp_path):
    page, asked = empty_case("Lung adenocarcinoma"), len(weights_host.asked)
    choose(page, "Or pick a slide", "ward/picked.tiff")
    expect(page.get_by_text(re.compile(r"1\.1 GB of weights.*non-commercial"))).to_be_visible()
    assert len(weights_host.asked) == asked
    page.get_by_role("button", name="Accept and download").click()
    expect(page.get_by_role("alert")).to_contain_text(["weights could not be fetched"])
    assert len(weights_host.asked) > asked
    links = page.get_by_role("alert").get_by_role("link").all()
    assert [link.get_attribute("href") for link in links] == [file.link for file in HIPT_FILES]
    expect(page.get_by_role("alert")).not_to_contain_text(re.compile("/|FLOWSURV"))

    (tmp_path / "cut-off.pth").write_bytes(b"weights")
    page.locator(".st-key-upload-weights input[aria-label]").set_input_files(tmp_path / "cut-off.pth")
    expect(page.get_by_text("cut-off.pth is not one of the published hipt files")).to_be_visible()


def test_the_viewer_stays_still_while_a_slide_encodes_and_no_tile_is_encoded_twice(empty_case, encoder, tmp_path):
    with Slide(SLIDE) as slide:
        write_pyramid(Image.fromarray(np.tile(np.asarray(slide.overview(1)), (3, 3, 1))), tmp_path / "large.tiff")
    page, counts = empty_case("Simulated"), []
    upload(page, "slide", tmp_path / "large.tiff")
    expect(page.get_by_text("A provisional result follows")).to_be_visible()
    page.evaluate("""() => {
        window.places = new Set();
        setInterval(() => places.add(JSON.stringify(document.querySelector('.marks')?.getBoundingClientRect())), 20);
    }""")

    def count(pattern):
        return int(re.search(pattern, page.get_by_text(re.compile(pattern)).inner_text())[1])

    def await_a_provisional_result():
        counts.append(count(r"So far: (\d+) of"))
        expect(page.get_by_role("button", name="Export")).to_be_disabled()

    trace(page, 1000, 1000, 2000, 2000, await_a_provisional_result)
    expect(page.get_by_role("button", name="Export")).to_be_enabled()
    (ring,) = made_from(page)["slides"][0]["region"]["outline"]["coordinates"][0]
    assert np.abs(np.array(ring[:4]) - [(1000, 1000), (2000, 1000), (2000, 2000), (1000, 2000)]).max() < 40

    page.get_by_role("button", name="Clear region").click()
    assert count(r"Encoding tiles: (\d+) of") >= counts[0]
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Encoding was cancelled")).to_be_visible()
    expect(page.locator(".fs-figures")).to_have_count(0)
    assert page.evaluate("places.size") == 1
