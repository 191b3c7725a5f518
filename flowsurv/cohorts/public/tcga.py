"""Build a TCGA cohort folder from the public tables, folds and slide features."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.cohorts.public import tcga_sources as sources
from flowsurv.cohorts.public.tcga_tables import clinical_resource, published_folds, study_table
from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.download import fetch, fetch_existing
from flowsurv.genes.groups import write_gmt
from flowsurv.genes.names import split_feature
from flowsurv.identifiers import barcode
from flowsurv.runtime.progress import Progress
from flowsurv.slides.bags import Bag, read_bag, write_bag
from flowsurv.slides.embed import embed_tile_files
from flowsurv.slides.encoders.presets import HIPT_RECIPE
from flowsurv.slides.tile_files import list_tiles


def build_tcga(study: sources.Study, folder: Path, tiles: Path | None, progress: Progress) -> CohortDescription:
    """Fill `folder`. A study without published bags takes its slides from `tiles`, and gets folds of its own."""
    tiles_of = {} if study.hipt_bags else _tiles_by_patient(tiles)
    table = study_table(study)
    outcomes, covariates = clinical_resource("os")
    notes = [*study.notes, *_disagreements(table.outcomes, outcomes)]
    everyone = table.outcomes.index.union(list(tiles_of))
    patients = table.outcomes.combine_first(outcomes).reindex(everyone).dropna()[["time", "event"]]
    notes += _without_outcome(everyone.difference(patients.index))
    patients["fold"] = deal_folds(patients["event"].to_numpy(), FOLDS, seed=0) if tiles_of else published_folds(study)
    patients = patients.astype({"event": int}).join(covariates)
    patients.update(table.oncotree[table.oncotree.isin(study.own_types)].rename("type"))
    patients.to_csv(folder / "patients.csv", index_label="case_id")

    table.genes[table.genes.index.isin(patients.index)].to_csv(folder / "genes.csv")
    _write_families(table.genes, folder / "gene_sets.gmt")
    credits = [*sources.CREDITS]
    if study.rna_scales:
        shutil.copyfile(fetch(sources.HALLMARKS), folder / "programmes.gmt")
        credits.append(sources.HALLMARK_CREDIT)

    if tiles_of:
        encoded = patients.index.intersection(list(tiles_of))
        for done, case_id in enumerate(encoded, start=1):
            write_bag(embed_tile_files(tiles_of[case_id]), folder / "bags" / f"{case_id}.h5")
            progress("Encoding patients' tiles", done, len(encoded))
        credits.append(sources.KATHER_CREDIT)
    else:
        wanted = [sources.hipt_bag(name) for name in table.slides]
        for path in fetch_existing(wanted, study.hipt_bags, "Fetching slide features", progress):
            if barcode(path.name) in patients.index:
                write_bag(published_bag(path), folder / "bags" / f"{path.stem}.h5")
        notes.append("The slide encoder saw TCGA slides, without outcomes, when it was trained.")
        credits.append(sources.HIPT_CREDIT)
    return CohortDescription(
        title=study.title, tumour_tiles_only=bool(tiles_of), sources=credits, terms=sources.TERMS, notes=notes
    )


def published_bag(path: Path) -> Bag:
    """One of HIPT's bags, which are bare tensors, with the recipe that made them."""
    return replace(read_bag(path, "hipt"), recipe=HIPT_RECIPE)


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


def _without_outcome(ids: Iterable[str]) -> list[str]:
    if not (ids := list(ids)):
        return []
    who = ", ".join(ids) if len(ids) <= 5 else f"{len(ids)} patients"
    return [f"No outcome is known for {who}, who {'are' if len(ids) > 1 else 'is'} left out."]


def _disagreements(porpoise: pd.DataFrame, cdr: pd.DataFrame) -> list[str]:
    apart = (porpoise - cdr.reindex(porpoise.index)).abs()
    ids = porpoise.index[~((apart["event"] == 0) & (apart["time"] <= 1))]
    text = f"TCGA-CDR gives another outcome than PORPOISE, or none, for {', '.join(ids)}. PORPOISE's is used."
    return [text] if len(ids) else []
