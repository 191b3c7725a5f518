"""Build a TCGA cohort folder from the public tables, folds and slide features."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.cohort_bags import Bags, take_bags
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.endpoints import Endpoint
from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.cohorts.public import tcga_sources as sources
from flowsurv.cohorts.public.tcga_tables import StudyTable, clinical_resource, published_folds, study_table
from flowsurv.errors import FlowSurvError, Note, Option, as_lines
from flowsurv.files.download import fetch, fetch_existing
from flowsurv.genes.groups import write_gmt
from flowsurv.genes.names import split_feature
from flowsurv.identifiers import Roster, barcode
from flowsurv.runtime.progress import Progress
from flowsurv.slides.bags import read_bag, write_bag
from flowsurv.slides.embed import embed_tile_files
from flowsurv.slides.encoders.presets import HIPT_RECIPE
from flowsurv.slides.tile_files import list_tiles

_DISEASE_FREE = (
    "The outcome is TCGA-CDR's disease-free interval. It exists only for patients who were free of disease after "
    "their first treatment, and a death without the tumour does not count as an event."
)


def build_tcga(
    study: sources.Study,
    folder: Path,
    endpoint: Endpoint,
    tiles: Path | None,
    bags: Bags | None,
    encoder: str | None,
    progress: Progress,
) -> CohortDescription:
    """Fill `folder`. Its slides are the user's `bags`, or else the published ones, or else are encoded from `tiles`."""
    tiles_of = {} if study.hipt_bags or bags is not None else _tiles_by_patient(tiles)
    table = study_table(study)
    patients, notes = _patients(study, table, endpoint, list(tiles_of))
    patients.to_csv(folder / "patients.csv", index_label="case_id")
    table.genes[table.genes.index.isin(patients.index)].to_csv(folder / "genes.csv")
    _write_families(table.genes, folder / "gene_sets.gmt")

    title, credits = study.title, [*sources.CREDITS]
    if bags is not None:
        title, left_out = f"{study.cancer} (TCGA-{study.code.upper()}, own features)", list[Note]()
        take_bags(bags, folder / "bags", Roster(patients.index), encoder, left_out, progress)
        notes += as_lines(left_out)
    elif tiles_of:
        encoded = patients.index.intersection(list(tiles_of))
        for done, case_id in enumerate(encoded, start=1):
            write_bag(embed_tile_files(tiles_of[case_id]), folder / "bags" / f"{case_id}.h5")
            progress("Encoding patients' tiles", done, len(encoded))
        credits.append(sources.KATHER_CREDIT)
    else:
        wanted = [sources.hipt_bag(name) for name in table.slides]
        for path in fetch_existing(wanted, study.hipt_bags, "Fetching slide features", progress):
            if barcode(path.name) in patients.index:
                take_published_bag(path, folder)
        notes.append("The slide encoder saw TCGA slides, without outcomes, when it was trained.")
        credits.append(sources.HIPT_CREDIT)
    return CohortDescription(
        title=title,
        tumour_tiles_only=bool(tiles_of),
        sources=credits,
        terms=sources.TERMS,
        notes=[*study.notes, *notes],
        endpoint=endpoint.name,
    )


def take_published_bag(path: Path, cohort: Path) -> None:
    """HIPT's bags are bare tensors, so they are written anew with the recipe that made them."""
    write_bag(replace(read_bag(path, "hipt"), recipe=HIPT_RECIPE), cohort / "bags" / f"{path.stem}.h5")


def _patients(
    study: sources.Study, table: StudyTable, endpoint: Endpoint, with_tiles: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The rows of patients.csv, and notes on their outcomes. The published folds leave out some who have tiles."""
    outcomes, covariates = clinical_resource(endpoint.name)
    notes = [_DISEASE_FREE] if endpoint.name == "dfs" else []
    if endpoint.name == "os":
        notes, outcomes = _disagreements(table.outcomes, outcomes), table.outcomes.combine_first(outcomes)
    everyone = table.outcomes.index.union(with_tiles)
    patients = outcomes.reindex(everyone).dropna().astype({"event": int})
    if not patients["event"].any():
        raise FlowSurvError(
            f"TCGA-CDR records no {endpoint.events} in {study.title}.",
            kind="no-endpoint",
            option=Option("endpoint"),
            remedy="Choose another endpoint with {option}.",
        )
    if len(absent := everyone.difference(patients.index)):
        who = ", ".join(absent) if len(absent) <= 5 else f"{len(absent)} patients"
        notes.append(f"No outcome is known for {who}, who {'are' if len(absent) > 1 else 'is'} left out.")
    patients["fold"] = deal_folds(patients["event"].to_numpy(), FOLDS, seed=0) if with_tiles else published_folds(study)
    patients = patients.join(covariates)
    patients.update(table.oncotree[table.oncotree.isin(study.own_types)].rename("type"))
    return patients, notes


def _write_families(genes: pd.DataFrame, path: Path) -> None:
    """As in MCAT, a family has those of its genes that the table spells the same way."""
    families, symbols = pd.read_csv(fetch(sources.FAMILIES)), {split_feature(name)[0] for name in genes}
    members = {name: [gene for gene in families[name].dropna() if gene.upper() in symbols] for name in families}
    write_gmt({name: found for name, found in members.items() if found}, "MCAT gene family", path)


def _tiles_by_patient(tiles: Path | None) -> dict[str, list[Path]]:
    if tiles is None or not tiles.is_dir():
        raise FlowSurvError(
            "tcga-coadread needs a folder of Kather's colorectal tiles (Zenodo record 2530835). "
            "tcga-coadread-hipt has the same cancer, and needs no such folder.",
            kind="no-tiles",
            option=Option("tiles"),
            remedy="Give the folder with {option}.",
        )
    by_patient = defaultdict(list)
    for path in list_tiles(tiles):
        if (code := barcode(path.name)) is None:
            raise FlowSurvError(f"The tile {path.name} has no TCGA barcode in its name, so its patient is unknown.")
        by_patient[code].append(path)
    return by_patient


def _disagreements(porpoise: pd.DataFrame, cdr: pd.DataFrame) -> list[str]:
    apart = (porpoise - cdr.reindex(porpoise.index)).abs()
    ids = porpoise.index[~((apart["event"] == 0) & (apart["time"] <= 1))]
    text = f"TCGA-CDR gives another outcome than PORPOISE, or none, for {', '.join(ids)}. PORPOISE's is used."
    return [text] if len(ids) else []
