"""A cohort folder, read and checked."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.cohorts.clinical import FACTS
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.patients import read_patients
from flowsurv.cohorts.rna import scale_rna
from flowsurv.cohorts.samples import genes_by_patient, owner_of
from flowsurv.cohorts.stored_bag import StoredBag
from flowsurv.errors import FlowSurvError
from flowsurv.files.versioned import read_versioned
from flowsurv.genes.groups import OTHER, group_features, read_gmt
from flowsurv.genes.names import KIND_NAMES, RNA
from flowsurv.genes.profiles import some
from flowsurv.genes.read import read_profiles
from flowsurv.genes.rna_scale import AS_GIVEN, RnaScale
from flowsurv.genes.units import Unit
from flowsurv.identifiers import Roster
from flowsurv.slides.bags import is_bag, read_bag
from flowsurv.slides.recipe import Recipe

FORMAT_VERSION = 1
BYTES_IN_MEMORY = 500_000_000
"""Bags beyond this stay on disk."""


@dataclass(frozen=True)
class Cohort:
    """Patients sorted by id. `genes` and `bags` hold only those who have them."""

    description: CohortDescription
    patients: pd.DataFrame
    genes: pd.DataFrame
    groups: dict[str, list[int]]
    bags: dict[str, np.ndarray | StoredBag]
    recipe: Recipe | None
    notes: list[str]
    rna: RnaScale = field(default_factory=RnaScale)
    """The scale of the RNA in `genes`, and the references for new samples."""

    @property
    def clinical(self) -> pd.DataFrame:
        return self.patients.filter(FACTS)

    def summary(self) -> str:
        """Deaths, and who has which modality."""
        deaths = int(self.patients["event"].sum())
        slides, genes = set(self.bags), set(self.genes.index)
        lines = [
            f"{self.description.title}: {len(self.patients)} patients, {deaths} deaths, "
            f"{len(self.patients) - deaths} censored. Slide and genes: {len(slides & genes)}; "
            f"slide only: {len(slides - genes)}; genes only: {len(genes - slides)}."
        ]
        lacking = {"No slide": genes - slides, "No genes": slides - genes} if slides and genes else {}
        lines += [f"{label}: {some(sorted(ids), 20)}." for label, ids in lacking.items() if ids]
        for kind, label in KIND_NAMES.items():
            if not (part := self.genes.filter(regex=f"_{kind}$")).empty:
                unit = self.rna.unit if self.rna.unit == AS_GIVEN else f"as {Unit.parse(self.rna.unit)}"
                read = f", read {unit}" * (kind == RNA)
                lines.append(f"With {label}: {part.notna().any(axis=1).sum()} patients, {part.shape[1]} genes{read}.")
        if not self.clinical.empty:
            lines.append(f"With {', '.join(f'{name}: {count}' for name, count in self.clinical.count().items())}.")
        return "\n".join(lines)


def cohort_table(folder: Path, stem: str) -> Path | None:
    """`patients.csv` or `genes.csv`, or that table in another format."""
    found = sorted(folder.glob(f"{stem}.csv")) or sorted(folder.glob(f"{stem}.*"))
    if len(found) > 1:
        raise FlowSurvError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None


def description_of(folder: Path) -> CohortDescription:
    """What a cohort is, without reading its patients."""
    if (folder / "cohort.json").exists():
        return read_versioned(folder / "cohort.json", CohortDescription, FORMAT_VERSION)
    return CohortDescription(title=folder.resolve().name)


def bag_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if is_bag(path))


def load_cohort(
    folder: Path,
    encoder: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    unit: str | None = None,
    genes_from: Callable[[Path, Roster, list[str]], pd.DataFrame] | None = None,
    hold_bags: bool = True,
) -> Cohort:
    """`encoder` names what made the bags, `columns` a role's column, and `unit` the RNA's, if the files do not say.

    `genes_from(table, patients, notes)` reads the genes on a model's scale, where they are not to set their own.
    """
    if not (table := cohort_table(folder, "patients")):
        raise FlowSurvError(f"{folder} is not a cohort folder: it has no patients.csv.")
    description = description_of(folder)
    patients, notes = read_patients(table, columns, time_unit)
    roster = Roster(patients.index)
    genes, groups, rna = pd.DataFrame(), dict[str, list[int]](), RnaScale()
    if (table := cohort_table(folder, "genes")) and genes_from:
        genes = genes_from(table, roster, notes)
    elif table:
        genes, groups = _genes(table, roster, notes)
        genes, rna = scale_rna(genes, patients, folder, unit or description.rna_unit)
    bags, recipe = _bags(folder, roster, encoder, BYTES_IN_MEMORY * hold_bags, notes)
    usable = patients.index.isin([*genes.index, *bags])
    if not usable.any():
        raise FlowSurvError(f"No patient in {folder} has both an outcome and a row in genes.csv or a file in bags/.")
    notes += [f"{case_id} is left out: no genes and no bag." for case_id in patients.index[~usable]]
    return Cohort(description, patients[usable], genes, groups, bags, recipe, notes, rna)


def _genes(table: Path, roster: Roster, notes: list[str]) -> tuple[pd.DataFrame, dict[str, list[int]]]:
    genes = genes_by_patient(read_profiles(table, is_sample=roster.find), roster, notes)
    sets = read_gmt(path) if (path := table.with_name("gene_sets.gmt")).exists() else {}
    groups = group_features(list(genes.columns), sets)
    if sets and list(groups) == [OTHER]:
        raise FlowSurvError("gene_sets.gmt names none of the cohort's genes. Give sets of the same species.")
    return genes, groups


def _bags(
    folder: Path, roster: Roster, encoder: str | None, room: int, notes: list[str]
) -> tuple[dict[str, np.ndarray | StoredBag], Recipe | None]:
    files = bag_files(folder / "bags")
    if not files and any(folder.glob("slides/*")):
        raise FlowSurvError(
            f"The slides of {folder} are not encoded yet. "
            f"Run: flowsurv embed {folder / 'slides'}/* --out {folder / 'bags'}"
        )
    owned = defaultdict(list)
    for path in files:
        if (owner := owner_of(path.stem, f"The bag {path.name}", roster, notes)) is not None:
            owned[owner].append(path.resolve())
    if files and not owned:
        raise FlowSurvError(
            f"No file in bags/ is named after a patient in patients.csv (the first is {files[0].name})."
        )
    bags: dict[str, np.ndarray | StoredBag] = {}
    first, held = None, 0
    for owner, paths in sorted(owned.items()):
        parts = [read_bag(path, encoder) for path in paths]
        first = first or parts[0]
        for path, bag in zip(paths, parts, strict=True):
            if (bag.recipe, bag.features.shape[1]) != (first.recipe, first.features.shape[1]):
                raise FlowSurvError(
                    f"The bags were not all made alike: {path.name} has {bag.recipe} and {bag.features.shape[1]} "
                    f"values a tile, where others have {first.recipe} and {first.features.shape[1]}."
                )
        features = np.concatenate([bag.features for bag in parts])
        held += features.nbytes
        bags[owner] = features if held <= room else StoredBag(paths, encoder, features.shape)
    return bags, first.recipe if first else None
