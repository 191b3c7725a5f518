"""A cohort folder, read and checked."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.cohorts.clinical import FACTS
from flowsurv.cohorts.facts import CohortFacts
from flowsurv.cohorts.patients import read_patients
from flowsurv.errors import FlowSurvError
from flowsurv.genes.groups import OTHER, group_features, read_gmt
from flowsurv.genes.read import read_profiles
from flowsurv.identifiers import Roster
from flowsurv.slides.bags import BAG_SUFFIXES, read_bag
from flowsurv.slides.recipe import Recipe
from flowsurv.versioned import read_versioned

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Cohort:
    """Patients sorted by id. `genes` and `bags` hold only those who have them."""

    facts: CohortFacts
    patients: pd.DataFrame
    genes: pd.DataFrame
    groups: dict[str, list[int]]
    bags: dict[str, np.ndarray]
    recipe: Recipe | None
    notes: list[str]

    @property
    def clinical(self) -> pd.DataFrame:
        return self.patients.filter(FACTS)

    def summary(self) -> str:
        deaths = int(self.patients["event"].sum())
        slides, genes = set(self.bags), set(self.genes.index)
        return (
            f"{self.facts.title}: {len(self.patients)} patients, {deaths} deaths, "
            f"{len(self.patients) - deaths} censored. Slide and genes: {len(slides & genes)}; "
            f"slide only: {len(slides - genes)}; genes only: {len(genes - slides)}."
        )


def load_cohort(folder: Path, encoder: str | None = None) -> Cohort:
    """`encoder` names what made the bags, where they do not say."""
    if not (folder / "patients.csv").is_file():
        raise FlowSurvError(f"{folder} is not a cohort folder: it has no patients.csv.")
    facts = CohortFacts(title=folder.resolve().name)
    if (folder / "cohort.json").exists():
        facts = read_versioned(folder / "cohort.json", CohortFacts, FORMAT_VERSION)
    patients, notes = read_patients(folder / "patients.csv")
    roster = Roster(patients.index)
    genes, groups = _genes(folder, roster, notes)
    bags, recipe = _bags(folder, roster, encoder, notes)
    usable = patients.index.isin([*genes.index, *bags])
    if not usable.any():
        raise FlowSurvError(f"No patient in {folder} has both an outcome and a row in genes.csv or a file in bags/.")
    notes += [f"{case_id} is left out: no genes and no bag." for case_id in patients.index[~usable]]
    return Cohort(facts, patients[usable], genes, groups, bags, recipe, notes)


def _genes(folder: Path, roster: Roster, notes: list[str]) -> tuple[pd.DataFrame, dict[str, list[int]]]:
    if not (folder / "genes.csv").exists():
        return pd.DataFrame(), {}
    genes = read_profiles(folder / "genes.csv").dropna(how="all").sort_index(axis=1)
    owners = pd.Series([roster.find(name) for name in genes.index], index=genes.index)
    if owners.isna().all():
        raise FlowSurvError("No row of genes.csv is named after a patient in patients.csv. It needs one row a patient.")
    notes += [
        f"The genes of {name} are left out: no such patient with an outcome." for name in owners.index[owners.isna()]
    ]
    owners = owners.dropna()
    if not owners.is_unique:
        raise FlowSurvError(f"genes.csv has several samples of {owners[owners.duplicated()].iloc[0]}. Keep one.")
    sets = read_gmt(folder / "gene_sets.gmt") if (folder / "gene_sets.gmt").exists() else {}
    groups = group_features(list(genes.columns), sets)
    if sets and list(groups) == [OTHER]:
        raise FlowSurvError("gene_sets.gmt names none of the genes in genes.csv. Both must use the same symbols.")
    return genes.loc[owners.index].set_axis(owners.to_numpy()).sort_index(), groups


def _bags(
    folder: Path, roster: Roster, encoder: str | None, notes: list[str]
) -> tuple[dict[str, np.ndarray], Recipe | None]:
    files = sorted(path for path in folder.glob("bags/[!.]*") if path.suffix.lower() in BAG_SUFFIXES)
    if not files and any(folder.glob("slides/*")):
        raise FlowSurvError(
            f"The slides of {folder} are not encoded yet. "
            f"Run: flowsurv embed {folder / 'slides'}/* --out {folder / 'bags'}"
        )
    parts, first = defaultdict(list), None
    for path in files:
        if (owner := roster.find(path.stem)) is None:
            notes.append(f"The bag {path.name} is left out: no such patient with an outcome.")
            continue
        bag = read_bag(path, encoder)
        first = first or bag
        if (bag.recipe, bag.features.shape[1]) != (first.recipe, first.features.shape[1]):
            raise FlowSurvError(
                f"The bags were not all made alike: {path.name} has {bag.recipe} and {bag.features.shape[1]} values a "
                f"tile, where others have {first.recipe} and {first.features.shape[1]}."
            )
        parts[owner].append(bag.features)
    if files and first is None:
        raise FlowSurvError(
            f"No file in bags/ is named after a patient in patients.csv (the first is {files[0].name})."
        )
    return {owner: np.concatenate(parts[owner]) for owner in sorted(parts)}, first.recipe if first else None
