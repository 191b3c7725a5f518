"""What a cohort's files are taken for, and which comparison a model is given."""

import shutil

import numpy as np
import pandas as pd
import pytest

import flowsurv
from flowsurv.comparison.tables import load_comparison
from flowsurv.dashboard import library_edits
from flowsurv.dashboard.cohort_files import kind_of
from flowsurv.dashboard.stored_comparisons import comparison_folder, comparisons_of, find_comparison
from flowsurv.runtime.paths import CHECKPOINTS

GENES = ["TP53", "EGFR", "KRAS", "MYC", "PTEN", "BRAF", "CDK4", "MDM2", "ALK", "RET", "MET", "NF1"]
IDS = [f"{100 + number}" for number in range(20)]
VALUES = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 12)), pd.Index(IDS, name="MRN"), GENES)
CLINICAL = pd.DataFrame({"Monate": range(20), "Tot": ["ja", "nein"] * 10}, VALUES.index)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (CLINICAL, "clinical"),
        (CLINICAL.assign(age=60, ER=1, PR=0, HER2=1), "clinical"),
        (CLINICAL.set_axis([f"P{number}" for number in range(10, 30)]), "clinical"),
        (CLINICAL.assign(Monate="2015-03-04"), "clinical"),
        (CLINICAL.join(VALUES), "both"),
        (VALUES.assign(os_months=3, os_status=1), "both"),
        (VALUES, "genes"),
        (VALUES[GENES[:3]], "genes"),
        (VALUES.T, "genes"),
        (VALUES.T.iloc[:, :1], "genes"),
        (VALUES.T.set_axis([f"ENSG{number:011d}" for number in range(12)]), "genes"),
        (
            pd.DataFrame({"Hugo_Symbol": GENES, "Tumor_Sample_Barcode": "A", "Variant_Classification": "Silent"}),
            "mutations",
        ),
        (pd.DataFrame({"File Name": ["a.tsv"], "Sample ID": ["A"]}), "sample_sheet"),
    ],
)
def test_a_table_is_known_by_its_content_under_any_name(tmp_path, table, kind):
    table.to_csv(tmp_path / "patients.txt", sep="\t")
    assert kind_of(tmp_path / "patients.txt") == (kind, "")


def test_a_file_that_holds_no_table_is_not_used_and_says_why(tmp_path):
    (tmp_path / "protocol.pdf").write_bytes(b"%PDF-1.7\n" + bytes(range(256)))
    kind, reason = kind_of(tmp_path / "protocol.pdf")
    assert kind == "unused" and "protocol.pdf" in reason


def test_a_comparison_follows_its_model_and_is_not_inherited_with_the_name(tmp_path, monkeypatch, small_model):
    monkeypatch.setenv("FLOWSURV_DATA", str(tmp_path))
    folder = shutil.copytree(CHECKPOINTS / "simulated", tmp_path / "models" / "first")
    model, other = flowsurv.load(folder).checkpoint, flowsurv.load(small_model).checkpoint
    load_comparison("simulated").save(comparison_folder(folder, model))
    load_comparison("simulated").save(comparisons_of(folder))  # Where `flowsurv compare` may have put one.
    assert find_comparison(folder, model) and not find_comparison(folder, other)
    folder = library_edits.rename(folder, "second", "owner", ["first"])
    assert find_comparison(folder, model)
    library_edits.delete(folder, "owner")
    assert not list((tmp_path / "models").rglob("*.csv"))
