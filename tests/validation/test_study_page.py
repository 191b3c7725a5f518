"""The examples of docs/study.md, on a tiny simulated hospital."""

import json
import re
import shlex
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from flowsurv.cli.main import cli
from flowsurv.training.settings import Descent, Settings
from tests.conftest import ROOT
from tests.support import QUICK, write_cohort

PAGE = (ROOT / "docs" / "study.md").read_text(encoding="utf-8")


def examples(language):
    return "".join(re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture(scope="module")
def study(small_model, tmp_path_factory):
    """The page's files, in the current folder. The small model stands in for the shipped one, and training is short."""
    folder = write_cohort(tmp_path_factory.mktemp("study") / "files", patients=70, seed=8)
    patients = pd.read_csv(folder / "patients.csv")
    clinical = {
        "Patient ID": patients["case_id"],
        "OS months": patients["time"],
        "Vital status": patients["event"].map({0: "Alive", 1: "Dead"}),
        "Age": patients["age"],
        "Smoking": np.resize(["never", "<b>ever</b>", "former"], 70),
        "Fold": np.arange(70) // 35,
    }
    pd.DataFrame(clinical).to_excel(folder / "clinical.xlsx", index=False)
    patients[["case_id"]].assign(risk=patients["age"]).to_csv(folder / "signature.csv", index=False)
    (folder / "genes.csv").rename(folder / "expression.csv")
    shutil.copytree(small_model, folder / "tcga-luad")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("flowsurv.training.presets.Settings", lambda **given: Settings(**given) if given else QUICK)
        patch.setattr(
            "flowsurv.comparison.network_baselines._DESCENT",
            Descent(steps=2, batch=32, learning_rate=2e-4, weight_decay=0),
        )
        for line in examples("sh").splitlines():
            result = CliRunner().invoke(cli, shlex.split(line)[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
        yield folder


def test_the_commands_agree_on_each_patients_risk(study):
    scores = pd.read_csv(study / "scores" / "scores.csv", index_col="case_id")
    rows = pd.read_csv(study / "validation" / "rows.csv", index_col="case_id").query("inputs == 'slide+genes+clinical'")
    assert len(rows) == 70 and scores["risk"].to_dict() == pytest.approx(rows["risk"].to_dict(), abs=1e-3)
    assert (pd.read_csv(study / "comparison" / "seeds.csv")["seeds"] == 2).all()


def test_the_report_leads_with_calibration_and_keeps_the_users_words_as_text(study):
    report = (study / "validation" / "report.html").read_text(encoding="utf-8")
    measures = json.loads((study / "validation" / "measures.json").read_text())["measures"]["slide+genes"]
    assert report.index(f"{measures['observed_expected']['value']:.2f}") < report.index("C-index")
    assert measures["added_value"]["adjusted_for"] == ["age", "smoking"]
    assert "&lt;b&gt;ever" in report and "<b>ever" not in report

    figures = study / "validation" / "figures"
    assert "Smoking: <b>ever</b>" in "".join(ElementTree.parse(figures / "subgroups-c-index.svg").getroot().itertext())
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in figures.glob("*.svg"))


def test_python_gives_what_the_commands_give(study, monkeypatch):
    monkeypatch.setattr("flowsurv.reporting.study_report.render", lambda *_: b"")  # The command drew these figures.
    exec(examples("python"), {})
    for name in ("validation/rows.csv", "validation/tables/measures.csv", "comparison/scores.csv"):
        assert (study / "study" / name).read_text() == (study / name).read_text()
