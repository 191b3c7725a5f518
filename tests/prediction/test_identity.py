"""One case is one patient, of the model's cancer, and a training patient is known by their data."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.prediction.identity import clash

UUID = "0b1c7d52-3f9e-4a86-9c41-7e2d5a90b6f3"


@pytest.mark.parametrize(
    "names",
    [
        "P1 P2",
        "P1 P10",
        "rna_P1 P2_HE",
        "patient_1 Patient2",
        "P1 patient-2",
        "1041 1042_slide1",
        "S23-4411-A1 S23-4412-A1",
        "log2_hg38_P1 hg38_P2",
        "colon-A colon-B",
        "patientA patientB_rna",
        "TCGA-05-4398-01A TCGA-05-4402-01Z-00-DX1",
        "slide P1 expression P2",
    ],
)
def test_names_of_different_patients_clash(names):
    assert clash(names.split())


@pytest.mark.parametrize(
    "names",
    [
        "slide expression",
        "case sample.rna_seq.augmented_star_gene_counts sample",
        f"P1 {UUID}.rna_seq",
        "P1 P001",
        "P1_a P1_b",
        "P1 P1-1 P1-2",
        "P7_slide1 P7_slide2 p7_tpm",
        "slide1 slide2 P7",
        "a b",
        "slide_A slide_B",
        "S23-4411-A1 S23-4411-B2",
        "P1 tumour_40x",
        "H&E patient_A",
        f"luad_TCGA-05-4398.FPKM TCGA-05-4398-01Z-00-DX1.{UUID}",
    ],
)
def test_names_of_one_patient_or_of_nobody_do_not(names):
    assert not clash(names.split())


@given(st.sampled_from(["P{}", "MRN{:06d}", "patient_{}", "{}", "S24-{}"]), st.integers(0, 5000), st.integers(0, 5000))
def test_within_a_scheme_the_number_alone_decides(scheme, first, second):
    assert bool(clash([f"{scheme.format(first)}_HE", f"rna_{scheme.format(second)}"])) == (first != second)


def renamed(stranger, slide, sample):
    pd.read_csv(stranger[1]).assign(case_id=sample).to_csv(stranger[1], index=False)
    return stranger[0].rename(stranger[0].with_stem(slide)), stranger[1]


def test_two_patients_inputs_are_joined_only_on_the_users_word(run, small_model, stranger):
    bag, genes = renamed(stranger, "P2", "P1")
    line = ("predict", small_model, "--slide", bag, "--genes", genes, "--json")
    refused = run(*line)
    assert "P1 and P2 are named after different patients" in refused.code and "--same-patient" in refused.code
    (joined,) = json.loads(run(*line, "--same-patient").stdout)
    assert joined["inputs"] == "slide+genes" and "joined-patients" in [note["kind"] for note in joined["notes"]]


def test_names_that_cannot_be_compared_are_joined_and_named(model, stranger):
    (prediction,) = model.predict(model.read(*renamed(stranger, "S23-4411", "RNA0042")))
    assert any("RNA0042 and S23-4411 are taken as one" in line for line in prediction.warnings)


def test_a_slide_of_another_sample_in_the_table_is_refused(model, others, stranger):
    table = pd.read_csv(others / "genes.csv").head(2).assign(case_id=["left", "right"])
    table.to_csv(stranger[1], index=False)
    bag = stranger[0].rename(stranger[0].with_stem("right"))
    assert model.read(bag, stranger[1])[0].case_id == "right"
    with pytest.raises(FlowSurvError, match=r"different patients.*same_patient="):
        model.read(bag, stranger[1], case_id="left")


def test_python_is_asked_for_the_sample_in_its_own_words(model, others, stranger):
    with pytest.raises(FlowSurvError, match=r"20 samples.*case_id=") as refusal:
        model.read(stranger[0], others / "genes.csv")
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize(("first", "second"), [("P1", "P2"), ("TCGA-05-4398-01", "TCGA-05-4402-01")])
def test_one_patients_rna_is_not_joined_to_anothers_mutations(lung, tmp_path, first, second):
    symbols = [name.removesuffix("_rnaseq") for name in lung.card.layout.genes if name.endswith("_rnaseq")]
    rna = pd.DataFrame({"gene": symbols, first: [(row % 7 - 3) / 2.5 for row in range(len(symbols))]})
    rna.to_csv(tmp_path / "rna.csv", index=False)
    maf = f"Hugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\nTP53\tMissense_Mutation\t{second}\n"
    (tmp_path / "calls.maf").write_text(maf)
    with pytest.raises(FlowSurvError, match="different patients"):
        lung.read(genes=tmp_path / "rna.csv", mutations=tmp_path / "calls.maf")


def test_a_lung_patient_gets_no_result_from_the_breast_model(lung):
    breast, patient = flowsurv.load("tcga-brca"), {"clinical": {"age": 60}, "case_id": "TCGA-05-4398"}
    with pytest.raises(FlowSurvError, match=r"LUAD study.*BRCA"):
        breast.read(**patient)
    (forced,) = breast.predict(breast.read(**patient, other_cancer=True))
    assert forced.group is None and forced.notes[0].kind == "other-cancer"
    assert lung.predict(lung.read(**patient))[0].group


def test_a_training_patient_is_known_by_their_data_and_a_namesake_is_not(model, small_cohort, others, tmp_path):
    (tmp_path / "renamed.h5").write_bytes((small_cohort / "bags" / "P022.h5").read_bytes())
    (own,) = model.predict(model.read(tmp_path / "renamed.h5"))
    row = model.heldout.set_index(["case_id", "inputs"]).loc["P022", "slide"]
    assert (own.case_id, own.fold) == ("renamed", row["fold"]) and own.risk == pytest.approx(row["risk"], abs=1e-4)
    assert model.read(others / "bags" / "P022.h5", others / "genes.csv")[0].fold is None
