"""Build a TCGA cohort folder from the public tables, folds and slide features."""

import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.cohorts.public import tcga_sources as sources
from flowsurv.cohorts.rna import REFERENCES, reference_name
from flowsurv.errors import FlowSurvError
from flowsurv.files.download import fetch, fetch_existing
from flowsurv.genes.groups import write_gmt
from flowsurv.genes.names import split_feature
from flowsurv.identifiers import barcode
from flowsurv.runtime.progress import Progress
from flowsurv.slides.bags import read_bag, write_bag
from flowsurv.slides.embed import embed_tile_files
from flowsurv.slides.encoders.presets import HIPT_RECIPE
from flowsurv.slides.tile_files import list_tiles

_DAYS_A_MONTH = 365.25 / 12
_GRADES = {"G1": "1", "G2": "2", "G3": "3", "G4": "4", "Low Grade": "low", "High Grade": "high"}


def build_tcga(study: sources.Study, folder: Path, tiles: Path | None, progress: Progress) -> CohortDescription:
    """Fill `folder`. The colorectal cohort's slides come from `tiles`; the others' are published bags."""
    by_patient = {} if study.hipt_bags else _tiles_by_patient(tiles)
    slides = pd.read_csv(fetch(study.table), low_memory=False)
    table = slides.drop_duplicates("case_id").set_index("case_id").sort_index()
    cdr = _clinical_resource()
    patients = pd.DataFrame({"time": table["survival_months"], "event": 1 - table["censorship"]})
    notes = [*study.notes, *_disagreements(patients, cdr)]

    if study.hipt_bags:
        scored = [pd.read_csv(fetch(study.split(fold)))["val"].dropna() for fold in range(FOLDS)]
        patients["fold"] = pd.Series({case_id: fold for fold, ids in enumerate(scored) for case_id in ids})
        wanted = [sources.hipt_bag(name.removesuffix(".svs")) for name in slides["slide_id"]]
        for path in fetch_existing(wanted, study.hipt_bags, "Fetching slide features", progress):
            write_bag(replace(read_bag(path, "hipt"), recipe=HIPT_RECIPE), folder / "bags" / f"{path.stem}.h5")
        notes.append("The slide encoder saw TCGA slides, without outcomes, when it was trained.")
    else:
        others = cdr[["time", "event"]].reindex(sorted(set(by_patient).difference(patients.index)))
        notes += [
            f"{case_id} has tiles but no outcome, and is left out."
            for case_id in others.index[others.isna().any(axis=1)]
        ]
        patients = pd.concat([patients, others.dropna()]).sort_index()
        patients["fold"] = deal_folds(patients["event"].to_numpy(), FOLDS, seed=0)
        encoded = patients.index.intersection(list(by_patient))
        for done, case_id in enumerate(encoded, start=1):
            write_bag(embed_tile_files(by_patient[case_id]), folder / "bags" / f"{case_id}.h5")
            progress("Encoding patients' tiles", done, len(encoded))

    patients = patients.astype({"event": int}).join(cdr[["age", "sex", "stage", "grade", "type"]])
    patients.to_csv(folder / "patients.csv", index_label="case_id")
    genes = table.filter(regex="_(rnaseq|cnv|mut)$")
    genes.to_csv(folder / "genes.csv")
    # As in MCAT, a family has those of its genes that the table spells the same way.
    families, symbols = pd.read_csv(fetch(sources.FAMILIES)), {split_feature(name)[0] for name in genes}
    members = {name: [gene for gene in families[name].dropna() if gene.upper() in symbols] for name in families}
    write_gmt({name: found for name, found in members.items() if found}, "MCAT gene family", folder / "gene_sets.gmt")
    return CohortDescription(
        title=study.title,
        tumour_tiles_only=not study.hipt_bags,
        sources=[*sources.CREDITS, sources.HIPT_CREDIT if study.hipt_bags else sources.KATHER_CREDIT],
        terms=sources.TERMS,
        notes=notes,
    )


def copy_references(study: sources.Study, source: Path, folder: Path) -> None:
    """Take the study's tables of raw RNA, named like `luad_tpm.csv.gz`, into its cohort folder."""
    for name in study.rna_scales:
        found = [path for path in sorted(source.glob("*")) if reference_name(path) == name]
        if len(found) != 1:
            raise FlowSurvError(f"{source} needs one table named like {name.lower()}_tpm.csv.gz; it has {len(found)}.")
        (folder / REFERENCES).mkdir(exist_ok=True)
        shutil.copyfile(found[0], folder / REFERENCES / found[0].name)


def _tiles_by_patient(tiles: Path | None) -> dict[str, list[Path]]:
    if tiles is None or not tiles.is_dir():
        raise FlowSurvError(
            "tcga-coadread needs a folder of Kather's colorectal tiles (Zenodo record 2530835). Give it with --tiles."
        )
    by_patient = defaultdict(list)
    for path in list_tiles(tiles):
        if (code := barcode(path.name)) is None:
            raise FlowSurvError(f"The tile {path.name} has no TCGA barcode in its name, so its patient is unknown.")
        by_patient[code].append(path)
    return by_patient


def _clinical_resource() -> pd.DataFrame:
    """From TCGA-CDR, the outcome and only those facts that are known at diagnosis."""
    cdr = pd.read_excel(fetch(sources.CDR), index_col="bcr_patient_barcode")
    stage = cdr["ajcc_pathologic_tumor_stage"].mask(cdr["type"] == "UCEC", cdr["clinical_stage"])
    return pd.DataFrame(
        {
            "time": (cdr["OS.time"] / _DAYS_A_MONTH).round(2),
            "event": cdr["OS"],
            "age": cdr["age_at_initial_pathologic_diagnosis"],
            "sex": cdr["gender"].str.lower(),
            "stage": stage.str.extract(r"^Stage (IV|I{1,3})", expand=False),
            "grade": cdr["histological_grade"].map(_GRADES).mask(cdr["type"] == "GBM", "4"),
            "type": cdr["type"],
        }
    )


def _disagreements(patients: pd.DataFrame, cdr: pd.DataFrame) -> list[str]:
    apart = (patients - cdr[["time", "event"]].reindex(patients.index)).abs()
    ids = list(patients.index[(apart["event"] > 0) | (apart["time"] > 1)])
    if not ids:
        return []
    return [f"PORPOISE and TCGA-CDR give different outcomes for {', '.join(ids)}. PORPOISE's are used."]
