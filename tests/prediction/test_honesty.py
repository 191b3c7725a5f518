"""A result says what it was made from, what it is of, and when it must not be relied on."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.metrics.concordance import Estimate
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.geometry import Geometry


def with_card(model, **changes):
    return flowsurv.Model(replace(model.checkpoint, card=model.card.model_copy(update=changes)))


def words(report):
    return " ".join(re.sub(r"<style.*?</style>|<[^>]*>", " ", report, flags=re.DOTALL).split())


def test_inputs_that_tell_nothing_get_no_risk_group_and_say_so_first(model, stranger, run, tmp_path):
    weak = model.card.scores["slide"].model_copy(update={"c_index": Estimate(value=0.55, lower=0.49, upper=0.61)})
    model = with_card(model, scores=model.card.scores | {"slide": weak})
    (case,) = model.read(*stranger)
    assert model.predict([case], "slide")[0].group is None and model.predict([case], "genes")[0].group
    report = words(model.report(case, "slide"))
    assert report.index("tell nothing") < report.index("Risk group None")
    assert not re.search("(High|Low|Middle|Intermediate) risk", report)
    model.save(tmp_path / "weak")
    lines = run("predict", tmp_path / "weak", "--slide", stranger[0]).stdout.splitlines()
    assert "tell nothing" in lines[1] and "no risk group" in lines[2]


def test_every_label_follows_the_endpoint(model, stranger, run, tmp_path):
    model = with_card(model, cohort=model.card.cohort.model_copy(update={"endpoint": "pfi"}))
    model.save(tmp_path / "pfi")
    printed = run("predict", tmp_path / "pfi", "--slide", stranger[0], "--out", tmp_path / "out").stdout
    (case,) = model.read(*stranger)
    files = [(tmp_path / "out" / name).read_text() for name in ("scores.csv", "curves.csv", "predictions.json")]
    for text in (printed, words(model.report(case)), model.figure(case).layout.yaxis.title.text, *files):
        assert "progression-free interval" in text.lower()
        assert not re.search("overall survival|deaths|year survival|median survival", text.lower())
    assert json.loads(files[2])[0]["endpoint"] == "pfi"


def test_covariates_are_given_by_name(run, small_model, model):
    by_flag, by_name = (run("predict", small_model, *o, "--json") for o in (("--age", 71), ("--covariate", "Age=71")))
    assert by_flag.stdout == by_name.stdout and json.loads(by_name.stdout)[0]["made_from"]["covariates"] == {
        "age": "71"
    }
    assert "no covariate 'smoker'. It takes age" in run("predict", small_model, "--covariate", "smoker=yes").code
    with pytest.raises(FlowSurvError, match=r"no covariate 'agee'.*clinical=") as refusal:
        model.read(clinical={"agee": 60})
    assert "--" not in str(refusal.value)


def test_a_refused_gene_file_leaves_the_slides_result(run, small_model, model, stranger, tmp_path):
    bag, genes = stranger
    pd.read_csv(genes).rename(columns=lambda name: name.replace("G", "OTHER")).to_csv(genes, index=False)
    done = run("predict", small_model, "--slide", bag, "--genes", genes, "--json")
    (result,) = json.loads(done.stdout)
    assert result["risk"] == model.predict(model.read(bag))[0].risk and "new.csv" in result["made_from"]["refused"][0]
    assert "new.csv" in done.code and "from slide alone" in done.code
    assert "new.csv" in words(model.report(model.read(bag, genes, skip_refused=True)[0]))
    with pytest.raises(FlowSurvError, match=r"new\.csv"):
        model.read(bag, genes)
    assert not run("predict", small_model, "--slide", bag, "--genes", tmp_path / "mistyped.csv").stdout


def test_a_refused_slide_still_says_whose_sample_is_meant(model, others, tmp_path):
    (tmp_path / "P025.h5").write_bytes(b"not a bag")
    (case,) = model.read(tmp_path / "P025.h5", others / "genes.csv", skip_refused=True)
    assert (case.case_id, case.inputs) == ("P025", "genes") and "P025.h5" in case.refused[0].text


def test_values_too_extreme_to_score_give_a_refusal_and_never_nan(model, stranger):
    (case,) = model.read(stranger[0])
    bag = replace(case.slide.bags[0], features=np.full_like(case.slide.features, 3e38))
    with pytest.raises(FlowSurvError, match="too extreme"):
        model.predict([replace(case, slide=replace(case.slide, bags=[bag]))])


def test_the_region_and_a_typed_resolution_are_recorded():
    model, square = flowsurv.load("simulated"), [[0, 0], [2500, 0], [2500, 2600], [0, 2600], [0, 0]]
    slide, region = [EXAMPLE / "simulated.h5", EXAMPLE / "simulated.tiff"], {"type": "Polygon", "coordinates": [square]}
    (case,) = model.read(slide, region=region)
    (record,) = model.predict([case])[0].made_from["slides"]
    assert record["region"]["outline"]["coordinates"] == [[square]] and record["tiles"] == len(case.slide.features)
    typed = replace(case.slide.records[0], mpp=0.25, typed_mpp=0.25, file_mpp=0.5)
    report = model.report(replace(case, slide=replace(case.slide, records=[typed])))
    assert "M0,0 2500,0 2500,2600 0,2600 0,0Z" in report and "0.25 µm/px, as typed; the file states 0.5" in words(
        report
    )


def test_maps_show_the_cells_of_a_tile_while_the_risk_rests_on_the_tiles(model, stranger, tmp_path):
    plain = flowsurv.read_bag(stranger[0])
    count, width = plain.features.shape
    cells = np.random.default_rng(0).normal(size=(count, 2, 2, width)).astype(np.float32)
    place = Geometry(np.c_[np.arange(count) * 512, np.zeros(count, int)], 512)
    (case,) = model.read(replace(plain, geometry=place, windows=cells))
    predictions = model.predict([case])
    model.write(tmp_path / "out", predictions, case)
    drawn = json.loads((tmp_path / "out" / "tiles-1.geojson").read_text())["features"]
    assert len(drawn) == 4 * count and len(pd.read_csv(tmp_path / "out" / "tiles.csv")) == count
    assert predictions[0].risk == model.predict(model.read(plain))[0].risk
    assert f"({count} tiles)" in model.report(case) and model.heatmap(case).width
