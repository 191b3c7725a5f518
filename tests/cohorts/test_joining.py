"""Samples, bags and folds reach the right patient."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowsurv import FlowSurvError
from flowsurv.cohorts.cohort import load_cohort, load_without_genes
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.folds import deal_folds
from flowsurv.cohorts.make import make_cohort
from flowsurv.cohorts.patients import read_patients
from flowsurv.cohorts.samples import owner_of
from flowsurv.cohorts.splits import with_splits
from flowsurv.errors import Option, as_lines
from flowsurv.files.tables import Table
from flowsurv.identifiers import Roster

IDS = ["P1", "P2", "P3", "P4"]
CLINICAL = pd.DataFrame({"patient_id": IDS, "os_months": [10, 20, 30, 40], "event": [1, 0, 1, 0]})
BAGS = {name: np.full((2, 3), place + 1.0) for place, name in enumerate(IDS)}


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "content",
    [
        '"","study_id","os_months","dead"\n"1",3,10,1\n"2",1,20,0\n"3",2,30,1\n',
        '"","record_id","os_months","dead"\n"3",2,30,1\n"1",3,10,1\n"2",1,20,0\n',
        ",patient,os_months,dead\n0,3,10,1\n1,1,20,0\n2,2,30,1\n",
        "id,study_id,os_months,dead\n1,3,10,1\n2,1,20,0\n3,2,30,1\n",
        '"patient_id" "os_months" "vital_status"\n"1" "3" 10 "Dead"\n"2" "1" 20 "Alive"\n"3" "2" 30 "Dead"\n',
        '"Patient ID","Grade","Survival months","Vital status"\n"3","Poorly differentiated; Grade III","0010","Dead"\n'
        '"1","Poorly differentiated; Grade III","0020","Alive"\n"2","Poorly differentiated; Grade III","0030","Dead"\n',
    ],
    ids=["R", "R, sorted", "pandas", "database", "write.table", "SEER"],
)
def test_row_numbers_are_never_the_ids(tmp_path, content):
    patients = read_patients(write(tmp_path / "clinical.csv", content))
    assert patients.rows["time"].to_dict() == {"1": 20, "2": 30, "3": 10}
    assert patients.rows["event"].tolist() == [False, True, True]
    assert "columns-read" in {note.kind for note in patients.notes}


@pytest.mark.parametrize("header", [",Nr", "id,Nr", "case_id,MRN", "study_id,record_id"])
def test_where_the_ids_are_in_doubt_the_user_is_asked(tmp_path, header):
    first = (7, 9, 8) if "study" in header else (1, 2, 3)
    rows = "".join(f"{number},{other},10,1\n" for number, other in zip(first, (3, 1, 2), strict=True))
    with pytest.raises(FlowSurvError) as question:
        read_patients(write(tmp_path / "clinical.csv", f"{header},os_months,dead\n{rows}"))
    assert question.value.note.option == Option("columns", "id")


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        *(("aligned/P1.sorted.bam", "P1"), ("aligned.P1.sorted.bam", "P1"), (r"D:\runs\P10\Aligned.out.bam", "P10")),
        *(("X12.AB", "12-AB"), ("7", "007"), ("X007", "007"), ("P1T", "P1"), ("P1_b", "P1"), ("4N_1.bam", "4N")),
        *(("P100", None), ("A.1", None), ("P1/P10/out.bam", None), ("P1-2", None)),
        *(("P1.N", None), ("P1N", None), ("P1_normal", None), ("P1-NAT", None), ("P1 adjacent", None)),
    ],
)
def test_a_rewritten_name_counts_where_it_can_be_only_one_patients_tumour(name, owner):
    roster, notes = Roster(["P1", "P10", "12-AB", "007", "A-1", "A_1", "4N"], others=["P1-2"]), []
    assert owner_of(name, "It", roster, notes) == owner and len(notes) == (owner is None)


def test_of_a_pair_the_tumour_is_used_and_normal_tissue_alone_is_left_out(tmp_path):
    genes = write(tmp_path / "genes.csv", "gene,P1.N,P1.T,P2,P3_Normal\nTP53,9,-1,1,9\nEGFR,9,.5,-.5,9\n")
    cohort = make_cohort(CLINICAL, tmp_path / "cohort", genes=genes)
    assert cohort.genes["TP53_rnaseq"].to_dict() == {"P1": -1, "P2": 1} and list(cohort.patients.index) == IDS[:2]


def test_the_sample_sheet_tells_the_tissue_and_the_patient(tmp_path):
    rows = ["P1\tP1-06\tNormal", "P1\tP1-01\tTumor", "P2\tP2-06\tNormal", "P3, P3\tB-7, T-8\tNormal, Tumor"]
    for number in range(len(rows)):
        write(tmp_path / "rna" / f"f{number}.tsv", f"gene_name\tunstranded\nTP53\t{number + 1}00\nEGFR\t700\n")
    lines = "".join(f"f{number}.tsv\t{row}\n" for number, row in enumerate(rows))
    sheet = write(tmp_path / "sheet.tsv", f"File Name\tCase ID\tSample ID\tTissue Type\n{lines}")
    cohort = make_cohort(CLINICAL, tmp_path / "cohort", genes=tmp_path / "rna", sample_sheet=sheet)
    assert cohort.genes["TP53_rnaseq"].to_dict() == {"P1": 200, "P3": 400}
    assert sum(note.kind == "normal-tissue-left-out" for note in cohort.notes) == 2


def test_a_row_of_normal_tissue_is_no_patient():
    table = CLINICAL.assign(sample_type=["Primary Tumor", "Solid Tissue Normal", "Primary Tumor", None])
    assert list(read_patients(table).rows.index) == ["P1", "P3", "P4"]


def test_the_unit_is_judged_from_the_samples_that_are_kept(tmp_path):
    genes = pd.DataFrame(np.random.default_rng(0).normal(6, 2, (60, 4)).clip(0), columns=IDS).add_prefix("G", axis=0)
    genes.assign(stranger=5e4, other=7e4).to_csv(tmp_path / "genes.csv", index_label="gene")
    assert "log2" in make_cohort(CLINICAL, tmp_path / "cohort", genes=tmp_path / "genes.csv").description.rna_unit


def test_one_table_may_hold_outcomes_covariates_and_genes(tmp_path):
    table = CLINICAL.assign(Dose=[1.5, 2, 0.5, 1], Age=50, A1=[1, -1, 0.5, 0], B2=[-1, 0.1, 0, 2])
    table.rename(columns={"os_months": "Dauer"}).to_csv(path := tmp_path / "all.csv", index=False)
    options = {"columns": {"time": "Dauer"}, "time_unit": "months", "covariates": ["dose"]}
    for cohort in (make_cohort(path, tmp_path / "c", genes=path, **options), load_cohort(path, genes=path, **options)):
        assert list(cohort.genes) == ["A1_rnaseq", "B2_rnaseq"] and list(cohort.clinical) == ["dose"]


def test_a_cohort_may_be_given_in_memory():
    bags = BAGS | {"P2": [BAGS["P2"], BAGS["P2"] + 1]}
    cohort = load_cohort(CLINICAL.set_index("patient_id"), "mine", bags=bags, hold_bags=False)
    assert cohort.patients["time"].tolist() == [10, 20, 30, 40] and cohort.bags["P2"][:, 0].tolist() == [2, 2, 3, 3]


def test_patients_without_outcomes_need_no_table_and_cannot_be_learned_from(tmp_path):
    genes = write(tmp_path / "genes.csv", "gene,P1,P2\nTP53,-1,1\nEGFR,.5,-.5\n")
    bags = {"P1_a": BAGS["P1"], "P3": BAGS["P3"]}
    cohort = make_cohort(None, tmp_path / "cohort", genes=genes, bags=bags, encoder="mine", outcomes=False)
    assert list(cohort.patients.index) == IDS[:3] and list(cohort.bags) == ["P1", "P3"]
    with pytest.raises(FlowSurvError, match="has no outcomes"):
        load_cohort(tmp_path / "cohort")


@pytest.mark.parametrize("value", [np.nan, 5000])
def test_a_bad_bag_stops_training_but_costs_a_validation_only_that_slide(value):
    bags = BAGS | {"P3": np.full((2, 3), value)}
    with pytest.raises(FlowSurvError, match="P3"):
        load_cohort(CLINICAL, "mine", bags=bags)
    cohort = load_without_genes(CLINICAL, "mine", bags=bags, for_model=CohortDescription(title="A model"))
    assert list(cohort.bags) == ["P1", "P2", "P4"] and "slide-left-out" in {note.kind for note in cohort.notes}


def test_a_large_table_gives_a_few_lines(tmp_path):
    ids = [f"P{number}" for number in range(1, 11_001)]
    table = pd.DataFrame({"case_id": ids, "os_months": [10, 20, 30, None] * 2750, "event": 1, "stage": "II"})
    table.loc[::10, "stage"] = "Stage 0"
    cohort = make_cohort(table, tmp_path / "cohort", bags=BAGS, encoder="mine")
    assert len(cohort.patients) == 3 and len(as_lines(cohort.notes)) <= 6


def test_the_first_rows_are_shown_as_they_are_written(tmp_path):
    path = write(tmp_path / "a.csv", "A title\nid;x;x\n007;1,50;\n\n8;NA;b\n9;1;2;too;many\n")
    assert Table(path).head(2).to_numpy().tolist() == [["007", "1,50", ""], ["8", "NA", "b"]]
    assert Table(CLINICAL).head(1).to_dict("records") == [{"patient_id": "P1", "os_months": "10", "event": "1"}]


@given(st.lists(st.booleans(), min_size=10, max_size=40), st.integers(0, 99))
def test_dealt_folds_share_the_events_and_keep_groups_whole(events, seed):
    folds = deal_folds(np.array(events), 5, seed)
    assert np.ptp(np.bincount(folds[np.array(events)], minlength=5)) <= 1
    assert len(set(deal_folds(np.array(events), 5, seed, groups=[[0, 3, 7]])[[0, 3, 7]])) == 1


def test_splits_give_the_folds_and_leave_out_whom_they_never_score(tmp_path):
    write(tmp_path / "splits" / "splits_0.csv", ",train,val\n0,P2,P1\n1,P3,P9\n2,P4,\n")
    write(tmp_path / "splits" / "splits_1.csv", ",train,val,test\n0,P4,P1,P2_slide\n1,,,P3\n")
    write(tmp_path / "splits" / "splits_0_bool.csv", ",train,val\nP1,False,True\n")
    cohort = make_cohort(CLINICAL.assign(fold=7), tmp_path / "c", bags=BAGS, encoder="mine", splits=tmp_path / "splits")
    assert load_cohort(tmp_path / "c").patients["fold"].to_dict() == {"P1": 0, "P2": 1, "P3": 1}
    assert all(name in " ".join(as_lines(cohort.notes)) for name in ("P4 is left out", "P9"))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"train": ["P3"], "val": ["P1"]}, "again in fold 1"),
        ({"train": ["P2_a"], "val": ["P2_b"]}, "both learns from and scores P2"),
        ({"train": ["P1"], "other": ["P2"]}, "no column val or test"),
    ],
)
def test_splits_that_would_leak_are_refused(second, cause):
    with pytest.raises(FlowSurvError, match=cause):
        with_splits(read_patients(CLINICAL), [pd.DataFrame({"train": ["P2"], "val": ["P1"]}), pd.DataFrame(second)])


def test_mcats_own_files_give_its_folds(data, cdr):
    folder = next(data.glob("mirror/mahmoodlab/MCAT/*/splits/5foldcv/tcga_blca"))
    rows = with_splits(read_patients(cdr), folder).rows
    for fold in range(5):
        assert set(rows.index[rows["fold"] == fold]) == set(pd.read_csv(folder / f"splits_{fold}.csv")["val"].dropna())
