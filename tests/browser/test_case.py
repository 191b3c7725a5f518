"""The Case page, as a user drives it."""

import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import flowsurv
from flowsurv.genes.groups import write_gmt
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import Bag, read_bag, write_bag
from tests.browser.driving import choose, curve, export, switch, trace, upload, view
from tests.support import QUICK, RECIPE, write_cohort

SLIDE, BAG, GENES = (EXAMPLE / f"simulated.{suffix}" for suffix in ("tiff", "h5", "csv"))


def go_to_top_tile(page, centre, side):
    """Click the first of the top tiles, and wait until the viewer shows a tile of that side at that place."""
    page.get_by_role("button", name="Top tile 1").click()
    arrived = """([x, y, side]) => {
        const [left, top, width, height] = document.querySelector('.fs-viewer').dataset.view.split(',').map(Number);
        return Math.hypot(left + width / 2 - x, top + height / 2 - y, Math.min(width, height) - 1.5 * side) < 2;
    }"""
    page.wait_for_function(arrived, arg=[*centre.tolist(), side])


def test_the_example_is_predicted_on_arrival_and_a_switch_keeps_the_view(shared_tab):
    model = flowsurv.load("simulated")
    page, (case,) = shared_tab, model.read(BAG, GENES)
    expect(page.get_by_role("heading", name="Simulated example")).to_be_visible()
    assert curve(page, "Slide + genes") == pytest.approx(model.predict([case])[0].survival)
    expect(page.locator(".fs-viewer .top img")).to_have_count(5)
    expect(page.locator(".fs-basis")).to_contain_text(f"{model.card.scores['slide+genes'].c_index.value:.2f}")

    bag, whole = case.slide.bags[0], page.locator(".fs-viewer").get_attribute("data-view")
    centre = bag.coords[model.explain(case).top_tiles()["tile"].iloc[0]] + bag.side / 2
    go_to_top_tile(page, centre, bag.side)
    before = view(page)
    microns, bar = page.locator(".scale span").inner_text().split()[0], page.locator(".scale i").bounding_box()
    microns_across = float(microns) * page.locator(".marks").bounding_box()["width"] / bar["width"]
    assert microns_across == pytest.approx(before[2] * bag.mpp, rel=0.02)

    switch(page, "Genes")
    assert curve(page, "Slide only") == pytest.approx(model.predict([case], "slide")[0].survival)
    expect(page.locator(".fs-basis")).to_contain_text("genes recovered")
    switch(page, "Slide")
    expect(page.get_by_text("Every input is switched off")).to_be_visible()
    switch(page, "Genes")
    assert curve(page, "Genes only") == pytest.approx(model.predict([case], "genes")[0].survival)
    expect(page.locator(".fs-viewer .top img")).to_have_count(0)
    switch(page, "Slide")
    expect(page.locator(".fs-viewer .top img")).to_have_count(5)
    assert view(page) == pytest.approx(before, abs=3)

    for layer, words in {"Risk": "Lowers risk", "Tissue": "Tissue"}.items():
        with page.expect_response(lambda answer: answer.headers.get("content-type") == "image/png"):
            page.get_by_role("radio", name=layer).click()
        expect(page.locator(".fs-viewer .legend")).to_contain_text(words)
    page.get_by_role("radio", name="Attention").click()
    page.get_by_role("button", name="Whole slide").click()
    expect(page.locator(".fs-viewer")).to_have_attribute("data-view", whole)


def test_a_drawn_region_and_leaving_out_change_the_result_and_the_exports_follow(empty_case, page, tmp_path):
    report, page = page, empty_case("Simulated")
    whole = curve(page, "Slide + genes")
    expect(page.locator(".fs-viewer .top img")).to_have_count(5)
    trace(page, 2300, 780, 3330, 2040)
    expect(page.locator(".fs-viewer .top")).to_contain_text("of 20 tiles")
    inside = curve(page, "Slide + genes", other_than=whole)

    (tmp_path / "region.geojson").write_bytes(export(page, "Tumour region (GeoJSON)"))
    model = flowsurv.load("simulated")
    cases = model.read([BAG, SLIDE], GENES, region=tmp_path / "region.geojson")
    assert inside == pytest.approx(model.predict(cases)[0].survival)
    assert json.loads(export(page, "Predictions (JSON)"))[-1]["survival"] == inside
    assert len(json.loads(export(page, "Tiles for QuPath"))["features"]) == 20
    (tmp_path / "report.html").write_bytes(export(page, "Report"))
    page.get_by_role("button", name="Clear region").click()
    assert curve(page, "Slide + genes", other_than=inside) == whole

    page.get_by_role("button", name="Leave out").click()
    page.get_by_role("button", name="Proliferation").click()
    fewer_genes = curve(page, "Slide + genes", other_than=whole)
    expect(page.get_by_role("note")).to_contain_text("200 of 240 gene features remain")
    page.get_by_role("slider", name="Share of tiles").press("End")
    curve(page, "Slide + genes", other_than=fewer_genes)
    expect(page.locator(".fs-viewer .top")).to_contain_text("of 6 tiles")

    report.goto((tmp_path / "report.html").as_uri())
    expect(report.get_by_text("simulated.tiff: 20 tiles")).to_be_visible()
    assert report.evaluate("document.images.length == 8 && [...document.images].every(image => image.naturalWidth)")


def test_an_uploaded_slide_and_gene_row_with_each_switched_off(empty_case, data, encoder, tcga, tmp_path):
    slide, genes = data / "slides" / "CMU-1-Small-Region.svs", tmp_path / "genes.csv"
    row = pd.read_csv(tcga("tcga-coadread") / "genes.csv", nrows=1)
    row.assign(case_id="<b>new</b> *case*").to_csv(genes, index=False)
    page = empty_case(flowsurv.load("tcga-coadread").card.cohort.title)
    upload(page, "slide", slide)
    upload(page, "genes", genes)
    expect(page.get_by_role("heading", name="<b>new</b> *case*")).to_be_visible()
    expect(page.get_by_role("button", name="Export")).to_be_enabled()
    expect(page.locator(".fs-case:not(.waiting) .fs-headline")).not_to_contain_text("Provisional")
    both = curve(page, "Slide + genes")
    expect(page.get_by_text("saw only tumour tiles")).to_be_visible()

    switch(page, "Genes")
    slide_only = curve(page, "Slide only")
    switch(page, "Slide")
    switch(page, "Genes")
    genes_only = curve(page, "Genes only")
    assert both != slide_only != genes_only != both
    switch(page, "Slide")
    choose(page, "Stage", "IV")
    with_stage = curve(page, "Slide + genes + clinical")

    model = flowsurv.load("tcga-coadread")
    cases = model.read(slide, genes, {"stage": "IV"})
    drawn = {"slide+genes": both, "slide": slide_only, "genes": genes_only, "slide+genes+clinical": with_stage}
    for inputs, survival in drawn.items():
        assert survival == pytest.approx(model.predict(cases, inputs)[0].survival, abs=2e-3)

    page.get_by_role("link", name="Cohort").click()
    expect(page.get_by_text("Number at risk")).to_be_visible()
    page.get_by_role("link", name="Case").click()
    assert curve(page, "Slide + genes + clinical") == with_stage
    page.reload()
    assert curve(page, "Slide + genes + clinical") == with_stage
    expect(page.locator(".fs-viewer .top img")).to_have_count(5)


def test_raw_glioma_rna_asks_for_its_type_and_shows_how_it_was_read(empty_case, data):
    counts = data / "gene-files" / "gbm_TCGA-06-5856.htseq.counts.gz"
    model = flowsurv.load("tcga-gbmlgg")
    page = empty_case(model.card.cohort.title)
    upload(page, "genes", counts)
    expect(page.get_by_role("alert")).to_contain_text("“Cancer type”")
    choose(page, "Cancer type", "GBM")
    (case,) = model.read(genes=counts, cancer_type="GBM")
    assert curve(page, "Genes only") == pytest.approx(model.predict([case])[0].survival)
    expect(page.locator(".fs-details .fs-facts")).to_contain_text(case.genes.reference)
    expect(page.locator(".fs-basis")).to_contain_text("Within GBM")


def test_a_cohorts_patient_is_placed_among_those_of_their_type_as_in_the_cohorts_study(page, server, home, data):
    table = pd.read_csv(data / "external" / "freije_glioma.csv.gz")
    table["type"] = np.where(table["Histology"] == "GBM", "GBM", "LGG")
    flowsurv.make_cohort(table, folder := home / "cohorts" / "gliomas", genes=table, outcomes=False)
    scored = flowsurv.load("tcga-gbmlgg").predict_many(folder / "patients.csv", folder / "genes.csv")
    page.goto(f"{server}/cohort?model=tcga-gbmlgg")
    choose(page, "Patients", "gliomas")
    patient = page.get_by_role("heading", name="GSM").inner_text()
    page.get_by_role("button", name="Open as a case").click()
    assert curve(page, "Genes + clinical") == pytest.approx(next(p.survival for p in scored if p.case_id == patient))
    shutil.rmtree(folder)


def test_real_rna_on_the_simulated_model_is_offered_the_cancer_that_it_resembles(empty_case, data):
    page, model = empty_case("Simulated"), flowsurv.load("tcga-luad")
    upload(page, "genes", rna := data / "gene-files" / "luad_TCGA-55-6970.FPKM.txt.gz")
    expect(page.get_by_role("alert")).to_have_text([re.compile(r"most like lung adenocarcinoma\.$")])
    page.get_by_role("button", name=f"Use the model {model.card.cohort.title}").click()
    assert curve(page, "Genes only") == pytest.approx(model.predict(model.read(genes=rna))[0].survival)


@pytest.fixture
def with_programmes(home, shared_tab, tmp_path):
    """A model whose slides show the programme Driver. The server offers it as `driven`."""
    folder = write_cohort(tmp_path / "driven")
    sets = {"Driver": range(0, 10, 2), "Brake": range(1, 10, 2), "Quiet": range(10, 30)}
    write_gmt({name: [f"G{gene}" for gene in genes] for name, genes in sets.items()}, "", folder / "gene_sets.gmt")
    flowsurv.train(folder, out := home / "data" / "models" / "driven", settings=QUICK)
    shared_tab.reload()
    yield flowsurv.load(out)
    shutil.rmtree(out)


def test_programmes_are_listed_and_are_layers_on_the_cells_of_a_bag(empty_case, with_programmes, tmp_path):
    rng, tiles, model = np.random.default_rng(2), read_bag(BAG).geometry, with_programmes
    tiles = replace(tiles, coords=1024 * np.argwhere(np.ones((3, 3))), side=1024, mpp=0.25)
    windows = rng.normal(size=(9, 4, 4, 12)).astype(np.float32)
    windows[4, 1, 2, :4] = 6  # These features go with the programme Driver.
    write_bag(Bag(windows.mean((1, 2)), RECIPE, tiles, windows=windows), bag := tmp_path / "simulated.h5")
    genes = pd.DataFrame(rng.normal(size=(1, 30)), ["simulated"], [f"G{number}" for number in range(30)])
    genes.to_csv(tmp_path / "genes.csv", index_label="case_id")
    empty_case("Simulated").reload()  # The list of models is drawn with the page.
    page = empty_case("driven")
    upload(page, "slide", bag, SLIDE)
    upload(page, "genes", tmp_path / "genes.csv")
    (case,) = model.read([bag, SLIDE], tmp_path / "genes.csv")
    assert curve(page, "Slide + genes") == pytest.approx(model.predict([case])[0].survival)
    expect(page.locator(".fs-viewer .top")).to_contain_text("of 144 tiles")

    row, found = page.locator("[data-programme=Driver]"), model.explain(case).programmes.loc["Driver"]
    cells = [float(number) for number in re.findall(r"-?\d\.\d+", row.inner_text().replace("−", "-"))]
    assert cells == pytest.approx(found[["recovered", "lower", "upper", "measured", "correlation"]].tolist(), abs=0.06)
    exported = pd.read_csv(io.BytesIO(export(page, "Gene programmes")), index_col="programme")
    assert exported.loc["Driver"].tolist() == pytest.approx(found.tolist(), abs=1e-3)
    row.click()
    expect(page.locator(".fs-viewer .note")).to_contain_text("not validated on real tissue")
    expect(page.get_by_label("Gene programme").locator(":checked")).to_have_text("Driver")
    go_to_top_tile(page, tiles.coords[4] + np.array([2.5, 1.5]) * tiles.side / 4, tiles.side / 4)
    switch(page, "Genes")
    expect(page.locator(".fs-programmes th")).to_have_count(4)
    expect(page.locator(".fs-programmes")).not_to_contain_text("Measured")


def test_a_picked_bag_is_drawn_on_its_slide_and_one_without_positions_gets_a_list(empty_case, tmp_path):
    page = empty_case("Simulated")
    choose(page, "Or pick a slide", "ward/picked.h5")
    curve(page, "Slide only")
    expect(page.locator(".fs-viewer .top img")).to_have_count(5)

    bag = read_bag(BAG)
    write_bag(Bag(bag.features, bag.recipe), tmp_path / "unplaced.h5")
    model = flowsurv.load("simulated")
    best = model.explain(model.read(tmp_path / "unplaced.h5")[0]).top_tiles()["tile"].iloc[0]
    upload(page, "slide", tmp_path / "unplaced.h5")
    expect(page.locator(".fs-ranked td").nth(1)).to_have_text(str(best))
    expect(page.locator(".fs-viewer")).to_be_hidden()


def test_a_bad_file_gets_one_message_and_can_be_removed(empty_case, tmp_path):
    (tmp_path / "broken.svs").write_bytes(b"not a slide")
    page = empty_case("Simulated")
    upload(page, "slide", tmp_path / "broken.svs")
    expect(page.get_by_role("alert")).to_have_text([re.compile(r"broken\.svs cannot be read as a slide")])
    upload(page, "genes", BAG.with_suffix(".csv"))
    curve(page, "Genes only")
    page.get_by_role("button", name="Remove slide").click()
    expect(page.get_by_text("cannot be read as a slide")).to_have_count(0)
    page.get_by_role("button", name="Clear case").click()
    curve(page, "Slide + genes")


def test_two_users_at_once_see_only_their_own_and_clearing_deletes_the_files(new_user, server, home, tmp_path):
    files = [shutil.copyfile(path, tmp_path / f"private{path.suffix}") for path in (BAG, SLIDE)]
    first, second, tiles = new_user(), new_user(), []
    first.goto(server)
    second.goto(server)
    upload(first, "slide", *files)
    expect(first.get_by_role("heading", name="private")).to_be_visible()
    curve(first, "Slide only")
    first.on("request", lambda sent: re.search("/api/(slides|resources)/", sent.url) and tiles.append(sent.url))
    first.reload()
    curve(first, "Slide only")
    expect(first.locator(".fs-viewer[data-loaded]")).to_be_visible()
    second.reload()
    curve(second, "Slide + genes")
    expect(second.get_by_text("private")).to_have_count(0)

    assert {url.split("/")[4] for url in tiles} == {"slides", "resources"}
    assert {first.request.get(url).status for url in tiles} == {200}
    assert {second.request.get(url).status for url in tiles} == {404}
    assert len(list(home.rglob("private.*"))) == 2
    first.get_by_role("button", name="Clear case").click()
    expect(first.get_by_role("heading", name="Simulated example")).to_be_visible()
    assert not list(home.rglob("private.*"))
    assert first.request.get(next(url for url in tiles if "/slides/" in url)).status == 404


def test_a_failure_that_comes_before_the_viewers_script_is_shown_and_the_slide_follows(page, server):
    held = []
    page.route("**/openseadragon.min.js", lambda route: held.append(route))
    page.route("**/api/resources/*", lambda route: route.abort())
    page.goto(server)
    expect(page.get_by_text("FlowSurv does not answer")).to_be_visible()
    held.pop().continue_()
    expect(page.locator(".fs-viewer[data-loaded]")).to_be_visible()


def test_a_script_that_does_not_arrive_is_reported(page, server):
    page.route("**/openseadragon.min.js", lambda route: route.abort())
    page.goto(server)
    expect(page.get_by_text("FlowSurv does not answer")).to_be_visible()
