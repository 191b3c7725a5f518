"""Cohorts from users' own clinical tables and gene files."""

import numpy as np
import pandas as pd
import pytest

from flowsurv import FlowSurvError
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.folder import read_clinical
from flowsurv.cohorts.make import make_cohort
from flowsurv.cohorts.patients import read_patients
from flowsurv.files.tables import Table

EXPECTED = {"time": [12.0, 48.0, 0.0], "event": [True, False, True]}


def read(tmp_path, content, **options):
    (tmp_path / "patients.csv").write_text(content, encoding="utf-8")
    _, patients = read_clinical(tmp_path, **options)
    return patients.rows, patients.notes


@pytest.mark.parametrize(
    "content",
    [
        "case_id,time,event\n007,12,1\n08,48,0\n9,0,1",
        ",case_id,survival_months,censorship\n0,007,12,0\n1,007,12,0\n2,08,48,1\n3,9,0,0",
        "\ufeffStudy\r\n;;\r\nPatient ID;Follow-up (days);Vital status\r\n9;0;DEAD\r\n;;\r\n"
        "007;365,25;Dead\r\n08;1461;Alive",
        "#Id\tStatus\tTime\n#1\t1\t1\nPATIENT_ID\tOS_STATUS\tOS_MONTHS\n007\t1:DECEASED\t12\n08\t0:LIVING\t48\n9\t1:DECEASED\t0",
        "id;os_days;event\n007;365,25;1E+00\n08;1\u00a0461;0,0\n9;0;1",
        "MRN,Follow-up (months),Status\n007,12,DOD\n08,48,AWD\n9,0,DOC",
        "id,os_months,Status (alive = 1: dead = 0)\n007,12,0\n08,48,1\n9,0,0",
        "id,os_years,dead,censored\n007,1,yes,no\n08,4,no,yes\n9,0,TRUE,FALSE",
        "cases.case_id\tcases.submitter_id\tdemographic.days_to_death\tdemographic.vital_status\t"
        "diagnoses.days_to_last_follow_up\tdemographic.year_of_death\n"
        "a\t007\t365.25\tDead\t20\t2009\na\t007\t365.25\tDead\t20\t2009\n"
        "b\t08\t'--\tAlive\t1461\nc\t9\t0\tDead\t'--\t2001",
    ],
    ids=["plain", "MCAT", "spreadsheet", "cBioPortal", "formatted", "case series", "legend", "years", "GDC"],
)
def test_one_cohort_however_it_is_written(tmp_path, content):
    patients, _ = read(tmp_path, content)
    assert list(patients.index) == ["007", "08", "9"] and patients.to_dict("list") == EXPECTED


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
def test_follow_up_from_dates(tmp_path, spelling):
    start, death, last = pd.to_datetime(["2016-02-03", "2017-02-03", "2020-02-23"]).strftime(spelling)
    content = (
        f"id,diagnosis date,date of death,last contact date,status\na,{start},{death},,dead\nb,{start},,{last},alive"
    )
    assert read(tmp_path, content)[0]["time"].tolist() == pytest.approx([366 / 30.4375, 1481 / 30.4375])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("case_id,time,event,censorship\na,1,1,0\nb,2,1,1", "contradict each other for patient b"),
        ("case_id,os_days,os_months,event\na,300,10,1\nb,300,30,1", "contradict each other for patient b"),
        ("case_id,OS.time,OS\na,100,1\nb,200,0", "days, months or years"),
        ("X_ID,OS,Censor (alive=0; dead=1)\na,300,1\nb,600,1\nc,900,0\nd,1800,0", "OS holds .* look like days"),
        ("case_id,os_months,vital_status\na,1,\nb,2,", "vital_status is empty"),
        ("case_id,time,event\na,1,1\nb,2000,0", "time_unit="),
        ("case_id,os_days,event\na,1.234,1\nb,200,0", "decimals or thousands"),
        ("case_id,time,status\na,1,1\nb,2,2", "patient b has '2'"),
        ("case_id,time,event\na,1,1\nA,2,1", "disagree"),
        ("case_id,time,censor\na,1,1\nb,2,0", "columns={'event'"),
        ("id,dx_date,last_seen_date,event\na,01/02/2020,03/04/2021,1\nb,01/02/2020,05/04/2021,1", "day or the month"),
    ],
)
def test_an_unclear_outcome_is_a_question_not_a_guess(tmp_path, content, cause):
    with pytest.raises(FlowSurvError, match=cause):
        read(tmp_path, content)


def test_options_name_what_headers_do_not(tmp_path):
    columns = {"id": "Nr", "time": "Dauer", "censored": "lebt"}
    patients, _ = read(tmp_path, "Nr,Dauer,lebt,status\n1,1,0,0\n2,4,1,0\n3,0,0,0", columns=columns, time_unit="years")
    assert patients.to_dict("list") == EXPECTED


def test_a_date_of_death_stands_for_the_status_only_if_the_user_says_so(tmp_path):
    content = "id,days_to_death,days_to_last_contact\n007,365.25,3\n08,,1461\n9,0,"
    with pytest.raises(FlowSurvError, match="Give none"):
        read(tmp_path, content)
    assert read(tmp_path, content, columns={"event": "none"})[0].to_dict("list") == EXPECTED


@pytest.mark.parametrize("content", [",a,b\n0,P1,P3\n1,P2,007", "id,a,b\nP1,II,G2\nP2,3,G1\nP3,I,G3\nP4,IV,G1"])
def test_a_stray_number_does_not_make_a_title_of_the_header(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert Table(tmp_path / "a.csv").header[1:] == ["a", "b"]


def test_each_dropped_row_has_its_reason(tmp_path):
    patients, notes = read(
        tmp_path, "case_id,time,event,stage\na,1,1,IIB\nb,,0,I\nc,3,,I\nd,-1,0,I\n,2,1,I\ne,2,0,Stage 0"
    )
    assert patients["stage"].fillna(0).to_dict() == {"a": 2, "e": 0}
    for line in (
        "b is left out: no follow-up",
        "c is left out: no outcome",
        "d is left out: a negative",
        "row 5",
        "Stage 0",
    ):
        assert line in " ".join(map(str, notes))


def test_tcga_cdr_gives_its_own_overall_survival(cdr, tmp_path):
    cdr.to_excel(tmp_path / "cdr.xlsx")
    patients = read_patients(tmp_path / "cdr.xlsx").rows
    cdr = cdr[cdr["OS.time"].ge(0) & cdr["OS"].notna()].sort_index()
    np.testing.assert_allclose(patients["time"] * 30.4375, cdr["OS.time"], atol=1e-3)
    assert patients["event"].sum() == cdr["OS"].sum()


@pytest.fixture
def files(tmp_path):
    (tmp_path / "clinical.txt").write_text(
        "PATIENT_ID\tOS_MONTHS\tOS_STATUS\tSEX\n"
        + "".join(f"TCGA-AA-000{n}\t{n}\t{'1:DECEASED' if n < 3 else '0:LIVING'}\tMale\n" for n in range(1, 5))
    )
    (tmp_path / "rna.txt").write_text(
        "sample\tTCGA-AA-0001-11\tTCGA-AA-0001-01\tTCGA-AA-0002-06\tTCGA-AA-0002-01\tTCGA-ZZ-0009-01\n"
        "ENSG00000141510.17\t9\t-1.5\t9\t0.5\t9\nEGFR\t9\t0.25\t9\t-2\t9\n"
    )
    (tmp_path / "all.maf").write_text(
        "Hugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\n"
        "PTEN\tNonsense_Mutation\tTCGA-AA-0003-01A-11D\nPTEN\tSilent\tTCGA-AA-0001-01A-11D\n"
    )
    (tmp_path / "sets.gmt").write_text("Guardians\thttp\t7157\tMMAC1\n")
    return tmp_path


def test_barcodes_join_samples_to_patients_without_normal_tissue(files, command):
    done = command(
        *("data", "make", "--clinical", files / "clinical.txt", "--genes", files / "rna.txt", "--unit", "z-scores"),
        *("--mutations", files / "all.maf", "--gene-sets", files / "sets.gmt", "--out", files / "cohort"),
    )
    cohort = load_cohort(files / "cohort")
    assert list(cohort.genes) == ["EGFR_rnaseq", "PTEN_mut", "TP53_rnaseq"]
    np.testing.assert_array_equal(cohort.genes, [[0.25, 0, -1.5], [-2, np.nan, 0.5], [np.nan, 1, np.nan]])
    assert 2 in cohort.groups["Guardians"] and 0 in cohort.groups["Other genes"]
    for line in (
        "2 deaths, 1 censored",
        "0001-11 is left out: its name marks normal",
        "0002-06 is",
        "0009-01 is",
        "0004 is left",
    ):
        assert line in done.stderr


def test_a_gdc_download_is_named_by_its_sample_sheet(files):
    for number in (1, 2):
        (files / "gdc" / f"f{number}").mkdir(parents=True)
        (files / "gdc" / f"f{number}" / f"u{number}.htseq.counts").write_text(
            f"ENSG00000141510.1\t{number}00\n__no_feature\t5\n"
        )
    (files / "sheet.tsv").write_text(
        "File Name\tSample ID\nu1.htseq.counts\tTCGA-AA-0002-01A\nu2.htseq.counts\tTCGA-AA-0001-01A\n"
    )
    cohort = make_cohort(
        files / "clinical.txt", files / "cohort", genes=files / "gdc", sample_sheet=files / "sheet.tsv"
    )
    assert cohort.genes.to_dict() == {"TP53_rnaseq": {"TCGA-AA-0001": 200, "TCGA-AA-0002": 100}}


def test_outcomes_beside_the_genes_never_become_features(tmp_path):
    for name in ("patients.csv", "genes.csv"):
        (tmp_path / name).write_text(
            "case_id,time,event,PFS_MONTHS,Relapse,TP53,EGFR\na,1,1,1,1,.5,-1\nb,2,0,2,0,-.5,1\n"
        )
    assert list(load_cohort(tmp_path).genes) == ["EGFR_rnaseq", "TP53_rnaseq"]
