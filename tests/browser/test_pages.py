"""The pages, as a user drives them."""

import re
import socket
from urllib.parse import urlparse

import pandas as pd
import pytest
from lifelines.statistics import logrank_test
from playwright.sync_api import expect

import flowsurv
from tests.browser.conftest import dashboard


def choose_model(page, title):
    page.get_by_role("combobox", name="Model").click()
    page.get_by_role("option", name=title).click()
    expect(page.get_by_role("heading", name=title)).to_be_visible()


def upload(page, slot, path):
    page.locator(f".st-key-upload-{slot} input[type=file]").set_input_files(path)


def switch(page, name):
    page.get_by_test_id("stMain").get_by_text(name, exact=True).click()


def curve(page, label):
    """The values of the bold line, once it is the one for these inputs."""
    script = """label => document.querySelector('.st-key-curves .js-plotly-plot')?.data
        ?.find(trace => trace.line.width > 3 && trace.name === label)?.y"""
    return page.wait_for_function(script, arg=label).json_value()


def test_the_example_is_predicted_on_arrival_and_nothing_leaves_the_machine(page, server):
    hosts = set()
    page.on("request", lambda request: hosts.add(urlparse(request.url).hostname))
    page.goto(server)
    expect(page.get_by_role("heading", name="Simulated example")).to_be_visible()
    survival = curve(page, "Slide + genes")
    assert survival[0] == 1 and survival == sorted(survival, reverse=True)
    expect(page.locator(".st-key-heatmap img")).to_be_visible()
    expect(page.locator(".st-key-top-tiles img")).to_have_count(5)
    assert hosts - {None} == {"127.0.0.1"}


def test_the_server_listens_on_loopback_alone(server):
    with socket.socket() as probe:
        # Every 127.x address reaches a server that listens on all interfaces.
        assert probe.connect_ex(("127.0.0.2", urlparse(server).port)) != 0


def test_an_uploaded_slide_and_gene_row_with_each_switched_off(page, server, data, encoder, tcga, tmp_path):
    slide, genes = data / "slides" / "CMU-1-Small-Region.svs", tmp_path / "genes.csv"
    pd.read_csv(tcga("tcga-coadread") / "genes.csv", nrows=1).assign(case_id="<b>new</b> *case*").to_csv(
        genes, index=False
    )
    page.goto(server)
    choose_model(page, "Colorectal")
    upload(page, "slide", slide)
    curve(page, "Slide only")
    upload(page, "genes", genes)
    both = curve(page, "Slide + genes")
    expect(page.get_by_role("heading", name="<b>new</b> *case*")).to_be_visible()
    expect(page.get_by_text("saw only tumour tiles")).to_be_visible()

    switch(page, "Genes")
    slide_only = curve(page, "Slide only")
    switch(page, "Slide")
    expect(page.get_by_text("Every input is switched off")).to_be_visible()
    switch(page, "Genes")
    genes_only = curve(page, "Genes only")
    expect(page.locator(".st-key-heatmap")).to_have_count(0)
    assert both != slide_only != genes_only != both

    model = flowsurv.load("tcga-coadread")
    cases = model.read(slide, genes)
    for inputs, drawn in {"slide+genes": both, "slide": slide_only, "genes": genes_only}.items():
        assert drawn == pytest.approx(model.predict(cases, inputs)[0].survival, abs=2e-3)

    page.get_by_role("link", name="Cohort").click()
    expect(page.get_by_text("Log-rank p")).to_be_visible()
    page.get_by_role("link", name="Case").click()
    assert curve(page, "Slide + genes") == both
    expect(page.locator(".st-key-top-tiles img")).to_have_count(5)


def test_a_bad_file_gets_one_message_and_can_be_removed(page, server, tmp_path):
    (tmp_path / "broken.svs").write_bytes(b"not a slide")
    page.goto(server)
    upload(page, "slide", tmp_path / "broken.svs")
    expect(page.get_by_role("alert")).to_have_text([re.compile(r"broken\.svs cannot be read as a slide")])
    page.get_by_role("button", name="Remove slide").click()
    expect(page.get_by_role("heading", name="Simulated example")).to_be_visible()


def test_the_cohort_page_by_deep_link_on_a_fresh_server(page):
    rows = flowsurv.load("tcga-luad").heldout.query("inputs == 'slide+genes'")
    high, low = rows[rows["percentile"] >= 50], rows[rows["percentile"] < 50]
    p = logrank_test(high["time"], low["time"], high["event"], low["event"]).p_value
    with dashboard() as address:
        page.goto(f"{address}/cohort")
        expect(page.get_by_text("Overall survival (simulated)")).to_be_visible()
        choose_model(page, "Lung")
        expect(page.get_by_text(f"High risk (n = {len(high)})")).to_be_visible()
        shown = page.get_by_test_id("stMetric").filter(has_text="Log-rank p")
        expect(shown).to_contain_text("< 0.0001" if p < 1e-4 else f"{p:.2g}")
