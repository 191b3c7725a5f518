"""The public tables of a TCGA cohort: PORPOISE's genes and overall survival, and the clinical resource TCGA-CDR."""

from dataclasses import dataclass

import pandas as pd

from flowsurv.cohorts.folds import FOLDS
from flowsurv.cohorts.public import tcga_sources as sources
from flowsurv.files.download import fetch

_DAYS_A_MONTH = 365.25 / 12
_GRADES = {"G1": "1", "G2": "2", "G3": "3", "G4": "4", "Low Grade": "low", "High Grade": "high"}
_EVENTS = {"os": "OS", "dss": "DSS", "pfi": "PFI", "pfs": "PFS", "dfs": "DFI"}
"""TCGA-CDR's column for each endpoint. It has a disease-free interval, and no disease-free survival."""


@dataclass(frozen=True)
class StudyTable:
    """PORPOISE's table. Each member has a row for each patient, sorted by id, except `slides`."""

    outcomes: pd.DataFrame
    genes: pd.DataFrame
    oncotree: pd.Series
    slides: pd.Series
    """The names of the slides, by patient."""


def study_table(study: sources.Study) -> StudyTable:
    rows = pd.read_csv(fetch(study.table), index_col="case_id", low_memory=False)
    patients = rows[~rows.index.duplicated()].sort_index()
    return StudyTable(
        pd.DataFrame({"time": patients["survival_months"], "event": 1 - patients["censorship"]}),
        patients.filter(regex="_(rnaseq|cnv|mut)$"),
        patients["oncotree_code"],
        rows["slide_id"].str.removesuffix(".svs"),
    )


def published_folds(study: sources.Study) -> pd.Series:
    """For each patient, the fold in which they are scored."""
    scored = [pd.read_csv(fetch(study.split(fold)))["val"].dropna() for fold in range(FOLDS)]
    return pd.Series({case_id: fold for fold, ids in enumerate(scored) for case_id in ids})


def clinical_resource(endpoint: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From TCGA-CDR, this endpoint's outcomes where they are known, and what is known of a patient at diagnosis."""
    with pd.ExcelFile(fetch(sources.CDR)) as book:
        cdr = pd.read_excel(book, index_col="bcr_patient_barcode")
        event = _EVENTS[endpoint]
        ends = cdr if event in cdr else pd.read_excel(book, "ExtraEndpoints", index_col="bcr_patient_barcode")
    stage = cdr["ajcc_pathologic_tumor_stage"].mask(cdr["type"] == "UCEC", cdr["clinical_stage"])
    covariates = {
        "age": cdr["age_at_initial_pathologic_diagnosis"],
        "sex": cdr["gender"].str.lower(),
        "stage": stage.str.extract(r"^Stage (IV|I{1,3})", expand=False),
        "grade": cdr["histological_grade"].map(_GRADES).mask(cdr["type"] == "GBM", "4"),
        "type": cdr["type"],
    }
    outcomes = pd.DataFrame({"time": (ends[f"{event}.time"] / _DAYS_A_MONTH).round(2), "event": ends[event]})
    return outcomes.dropna(), pd.DataFrame(covariates)
