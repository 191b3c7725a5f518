"""`import flowsurv`: its names, data in memory, and the examples of its manual page."""

import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import flowsurv
from flowsurv import FlowSurvError
from tests.conftest import ROOT
from tests.support import QUICK


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(flowsurv, "Estimator", partial(flowsurv.Estimator, settings=QUICK))
    page, names = (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF")
    assert names["predictions"][0].risk == pytest.approx(names["both"].risk, abs=1e-4)
    assert names["estimator"].score(names["X"][80:], names["y"][80:]) > 0.6
    assert names["survival"].shape == (5, 4) and (names["survival"].diff() < 0).all()


def test_every_name_is_there_and_none_is_imported_before_it_is_used():
    assert all(getattr(flowsurv, name) for name in dir(flowsurv))
    script = "import sys, flowsurv; print({'torch', 'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_data_in_memory_give_what_their_files_give(model, stranger):
    tiles, table = flowsurv.read_bag(stranger[0]).features, pd.read_csv(stranger[1], index_col=0)
    ordered = table.add_suffix("_rnaseq")[model.card.layout.genes].to_numpy()
    (expected,) = model.predict(model.read(*stranger, {"age": 70}))
    for given in (
        (tiles, table, pd.Series({"age": 70})),
        (torch.tensor(tiles, requires_grad=True), torch.tensor(ordered), pd.DataFrame({"age": [70]})),
        (pd.DataFrame(tiles), table.T, pd.DataFrame({"case_id": ["other", "new"], "age": [30, 70]})),
        ([tiles[:2], tiles[2:]], table.iloc[0], {"age": "70"}),
        (tiles.astype(float), ordered[0], {"age": 70.0}),
    ):
        (p,) = model.predict(model.read(*given))
        assert p.inputs == expected.inputs and p.risk == pytest.approx(expected.risk, abs=1e-4)


def test_one_case_and_several_stand_for_each_other(model, stranger, tmp_path):
    cases = model.read(*stranger)
    expected = model.predict(cases)
    assert model.predict(cases[0]) == model.predict(case for case in cases) == expected
    assert model.explain(cases).genes.equals(model.explain(cases[0]).genes)
    assert model.figure(cases) == model.figure(cases[0]) and "new.h5" in model.report(cases)
    for name, given in {"one": expected[0], "slice": expected[:1]}.items():
        model.write(tmp_path / name, given, cases)
        assert {"scores.csv", "tiles.csv"} <= {path.name for path in (tmp_path / name).iterdir()}


def test_an_argument_of_the_wrong_kind_is_refused_with_what_to_give(model, stranger, tmp_path):
    cases = model.read(*stranger)
    for wrong in (stranger[0], str(stranger[0]), [stranger[0]], pd.read_csv(stranger[1]), None, model.predict(cases)):
        for method in (model.predict, model.explain, model.figure, model.heatmap, model.report):
            with pytest.raises(FlowSurvError, match=r"model\.read"):
                method(wrong)
    for call, cause in (
        (partial(model.write, tmp_path / "out", cases), r"model\.predict"),
        (partial(model.explain, cases * 2), "one case"),
        (partial(model.predict, cases, ["slide", "genes"]), "one string"),
        (partial(model.heatmap, cases[0], slide=1), "1 slide, counted from 0"),
    ):
        with pytest.raises(FlowSurvError, match=cause):
            call()


def test_a_dictionary_is_not_taken_for_a_list_of_files(model):
    with pytest.raises(FlowSurvError, match="DataFrame or Series that has the genes' names"):
        model.read(genes={"MKI67": 1.0})
    with pytest.raises(FlowSurvError, match="DataFrame with one row a patient"):
        model.predict_many({"age": 61})


def test_one_patients_tile_scores_are_not_written_beside_anothers_prediction(model, others, tmp_path):
    cases = [model.read(others / "bags" / f"{name}.h5")[0] for name in ("P020", "P021")]
    with pytest.raises(FlowSurvError, match="P021 cannot be written beside the prediction for P020"):
        model.write(tmp_path / "out", model.predict(cases), cases[1])
    assert not (tmp_path / "out").exists()


def test_an_id_from_a_column_of_numbers_picks_its_patient(model, others):
    genes = pd.read_csv(others / "genes.csv", index_col=0).rename(lambda name: str(1000 + int(name[1:])))
    expected = model.predict(model.read(genes=genes, case_id="1021"))
    assert model.predict(model.read(genes=genes, case_id=np.int64(1021))) == expected


def test_the_models_are_listed_from_their_cards_alone(lung, run, monkeypatch):
    monkeypatch.setattr("flowsurv.checkpoint.store.safe_open", None)
    score, listed = lung.card.scores["slide+genes"].c_index.value, flowsurv.models()
    assert listed.at["tcga-luad", "slide+genes"] == score
    rows = {line.split()[0]: line for line in run("models").stdout.splitlines()}
    assert set(listed.index) <= set(rows) and f"{score:.3f}" in rows["tcga-luad"]


def test_a_figure_is_saved_by_its_suffix(model, stranger, tmp_path):
    figure = model.figure(model.read(*stranger)[0])
    flowsurv.save_figure(figure, str(tmp_path / "curves.PNG"))
    with Image.open(tmp_path / "curves.PNG") as image:
        assert image.format == "PNG"
    with pytest.raises(FlowSurvError, match="must end in"):
        flowsurv.save_figure(figure, tmp_path / "curves.docx")


def test_embedding_many_slides_reports_each_one(encoder, tmp_path):
    (tmp_path / "tiles").mkdir()
    (tmp_path / "broken.svs").write_bytes(b"not a slide")
    pixels = np.random.default_rng(0).normal((190, 110, 170), 25, (256, 256, 3)).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "tiles" / "one.png")
    table = flowsurv.embed_slides([tmp_path / "tiles", str(tmp_path / "broken.svs")], tmp_path / "bags")
    assert dict(zip(table["slide"].map(lambda path: path.name), table["status"], strict=True)) == {
        "tiles": "encoded",
        "broken.svs": "failed",
    }
    assert len(flowsurv.read_bag(tmp_path / "bags" / "tiles.h5").features) == 1


def test_the_names_of_the_first_release_keep_working(model, others):
    import flowsurv.evaluate
    from flowsurv.cluster import run_all

    assert flowsurv.Settings(steps=200, sizes={"width": 32}).sizes.width == 32
    assert dict(run_all(abs, [-2], None, None)) == {-2: 2}
    assert flowsurv.evaluate.evaluate(model, others).measures["genes"].patients == 20
