"""A small model, patients whom it has not seen, and the command in this process."""

import sys
from types import SimpleNamespace

import pandas as pd
import pytest

import flowsurv
from flowsurv.cli.main import main
from flowsurv.runtime import startup
from tests.support import write_cohort


@pytest.fixture(scope="package")
def model(small_model):
    return flowsurv.load(small_model)


@pytest.fixture(scope="package")
def lung():
    return flowsurv.load("tcga-luad")


@pytest.fixture(scope="package")
def others(tmp_path_factory):
    """Thirty other patients, who are numbered like the training cohort's."""
    return write_cohort(tmp_path_factory.mktemp("others") / "cohort", patients=30, seed=7)


@pytest.fixture
def stranger(others, tmp_path):
    """The bag and the genes of a patient named `new`."""
    (tmp_path / "new.h5").write_bytes((others / "bags" / "P020.h5").read_bytes())
    row = pd.read_csv(others / "genes.csv").query("case_id == 'P020'")
    row.assign(case_id="new").to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.h5", tmp_path / "new.csv"


@pytest.fixture
def run(monkeypatch, capsys):
    """Run `flowsurv`. A refusal's message is its `code`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["flowsurv", *map(str, arguments)])
        monkeypatch.setattr(startup, "prepare", lambda: None)
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code, stdout=printed.out, stderr=printed.err)

    return run
