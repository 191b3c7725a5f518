"""A cohort, read and checked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from flowsurv.cohorts.cohort_bags import Bags, bags_in, read_bags
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.folder import cohort_table, folder_of, read_clinical
from flowsurv.cohorts.patients import left_out
from flowsurv.cohorts.rna import scale_rna
from flowsurv.cohorts.samples import genes_by_patient
from flowsurv.cohorts.stored_bag import StoredBag
from flowsurv.errors import FlowSurvError, Note, Severity, counted
from flowsurv.files.tables import Source
from flowsurv.genes.groups import OTHER, group_features, read_gmt
from flowsurv.genes.names import KIND_NAMES, RNA
from flowsurv.genes.profiles import Species, some, species_of
from flowsurv.genes.read import Paths, read_files
from flowsurv.genes.rna_scale import AS_GIVEN, RnaScale
from flowsurv.genes.units import Unit
from flowsurv.identifiers import Roster
from flowsurv.slides.recipe import Recipe

BYTES_IN_MEMORY = 500_000_000
"""Bags beyond this stay on disk."""


@dataclass(frozen=True)
class Cohort:
    """Patients sorted by id. `genes` and `bags` hold only those who have them."""

    description: CohortDescription
    """It records the endpoint, the covariates and how the files were read."""
    patients: pd.DataFrame
    genes: pd.DataFrame
    groups: dict[str, list[int]]
    bags: dict[str, np.ndarray | StoredBag]
    recipe: Recipe | None
    notes: list[Note]
    rna: RnaScale = field(default_factory=RnaScale)
    """The scale of the RNA in `genes`, and the references for new samples."""
    folder: Path | None = None
    """None for a cohort that was given as a table."""
    roster: Roster = field(default_factory=lambda: Roster(()))
    """Finds the patient whom a sample is named after."""
    headers: Sequence[str] = ()
    """The clinical table's ids, outcomes and covariates, which are not genes wherever else they stand."""

    @property
    def clinical(self) -> pd.DataFrame:
        """The covariates, as a model's columns."""
        return self.patients.filter(self.description.covariates.columns)

    def with_genes(self, genes: pd.DataFrame, notes: Iterable[Note] = ()) -> "Cohort":
        """With these genes [patients, features], and without the patients who have neither genes nor a bag."""
        ids, notes = self.patients.index, [*self.notes, *notes]
        if not (usable := ids.isin([*genes.index, *self.bags])).any():
            raise FlowSurvError(
                f"No patient of {self.description.title} has genes or a bag. A cohort's folder keeps them in "
                "genes.csv and in bags/.",
                kind="no-inputs",
            )
        notes += [] if usable.all() else [left_out(list(ids[~usable]), "no genes and no bag")]
        return replace(self, patients=self.patients[usable], genes=genes, notes=notes)

    def summary(self) -> str:
        """The events, and who has which input."""
        counts = [counted(len(self.patients), "patient")]
        if "event" in self.patients:
            events = int(self.patients["event"].sum())
            counts += [self.description.outcome.count(events), f"{len(self.patients) - events} censored"]
        slides, genes = set(self.bags), set(self.genes.index)
        lines = [
            f"{self.description.title}: {', '.join(counts)}. Slide and genes: {len(slides & genes)}; "
            f"slide only: {len(slides - genes)}; genes only: {len(genes - slides)}."
        ]
        lacking = {"No slide": genes - slides, "No genes": slides - genes} if slides and genes else {}
        lines += [f"{label}: {some(sorted(ids), 20)}." for label, ids in lacking.items() if ids]
        for kind, label in KIND_NAMES.items():
            if not (part := self.genes.filter(regex=f"_{kind}$")).empty:
                unit = self.rna.unit if self.rna.unit == AS_GIVEN else f"as {Unit.parse(self.rna.unit)}"
                read = f", read {unit}" * (kind == RNA)
                patients = counted(part.notna().any(axis=1).sum(), "patient")
                lines.append(f"With {label}: {patients}, {counted(part.shape[1], 'gene')}{read}.")
        if known := [f"{one.name}: {self.patients[one.columns[0]].count()}" for one in self.description.covariates]:
            lines.append(f"With {', '.join(known)}.")
        return "\n".join(lines)


class Stated(TypedDict, total=False):
    """What a cohort's files may leave open. Whatever is not given is read as it was before."""

    endpoint: str | None
    columns: Mapping[str, str] | None
    """The header of each role's column."""
    time_unit: str | None
    unit: str | None
    """The RNA's."""
    covariates: Sequence[str] | None
    """The columns to read beside age, sex, stage and grade."""
    bags: Bags | None
    """For a cohort that is given as a clinical table: a folder, or arrays by patient id."""


class Options(Stated, total=False):
    for_model: CohortDescription | None
    """From the card of a model that is to score the patients, whose endpoint and covariates are then read."""
    hold_bags: bool
    """False leaves every bag on disk."""
    needs_outcomes: bool
    """False also takes a cohort that was made only to be scored."""


def load_without_genes(source: Source, encoder: str | None = None, **options: Unpack[Options]) -> Cohort:
    """The patients and the bags of a cohort folder, or of a clinical table. `Cohort.with_genes` completes it.

    `encoder` names what made the bags, if they do not say.
    """
    description, patients = read_clinical(
        source,
        options.get("for_model"),
        endpoint=options.get("endpoint"),
        columns=options.get("columns"),
        time_unit=options.get("time_unit"),
        covariates=options.get("covariates"),
    )
    if not description.has_outcomes and options.get("needs_outcomes", True):
        text = f"{description.title} has no outcomes, so its patients can be scored, but not learned from or checked."
        raise FlowSurvError(text, kind="no-outcomes")
    reading = description.reading.model_copy(update={"encoder": encoder or description.reading.encoder})
    unit = Unit.parse(stated).name if (stated := options.get("unit")) else description.rna_unit
    folder, given, notes = folder_of(source), options.get("bags"), patients.notes
    room = BYTES_IN_MEMORY * options.get("hold_bags", True)
    given, is_scored = bags_in(folder) if given is None else given, bool(options.get("for_model"))
    bags, recipe = read_bags(given, patients.roster, reading.encoder, room, notes, skip_refused=is_scored)
    return Cohort(
        description.model_copy(update={"reading": reading, "rna_unit": unit}),
        *(patients.rows, pd.DataFrame(), {}, bags, recipe, notes),
        folder=folder,
        roster=patients.roster,
        headers=patients.headers,
    )


def load_cohort(
    source: Source, encoder: str | None = None, *, genes: Paths | None = None, **options: Unpack[Options]
) -> Cohort:
    """A cohort to learn from: a folder, or a clinical table with `genes` and `bags`.

    Its RNA sets its own scale. Its covariates are those that differ between its patients, with the levels they have.
    """
    cohort, notes = load_without_genes(source, encoder, **options), list[Note]()
    if genes is None and cohort.folder:
        genes = cohort_table(cohort.folder, "genes")
    values, groups, rna = pd.DataFrame(), dict[str, list[int]](), RnaScale()
    species = cohort.description.species
    if genes is not None:
        values, found = read_cohort_genes(genes, cohort, notes)
        species = species or found
        groups = _groups(list(values.columns), cohort.folder)
        values, rna = scale_rna(values, cohort.patients, cohort.folder, cohort.description.rna_unit, notes)
    cohort = cohort.with_genes(values, notes)
    covariates = cohort.description.covariates.seen_in(cohort.patients)
    if same := [name for name in cohort.description.covariates.names if name not in covariates.names]:
        text = f"Not used, since the patients do not differ in it: {', '.join(same)}."
        cohort.notes.append(Note("covariate-constant", text, Severity.INFO))
    description = cohort.description.model_copy(update={"covariates": covariates, "species": species})
    return replace(cohort, description=description, groups=groups, rna=rna)


def read_cohort_genes(files: Paths, cohort: Cohort, notes: list[Note]) -> tuple[pd.DataFrame, Species | None]:
    """[patients, features] in float32, as a model takes them, and their species."""
    parts = [part for parts in read_files(files, is_sample=cohort.roster.find).values() for part in parts]
    return genes_by_patient(parts, cohort.roster, notes, cohort.headers, np.float32), species_of(parts)


def _groups(features: list[str], folder: Path | None) -> dict[str, list[int]]:
    sets = read_gmt(path) if folder and (path := folder / "gene_sets.gmt").exists() else {}
    groups = group_features(features, sets)
    if sets and list(groups) == [OTHER]:
        raise FlowSurvError("gene_sets.gmt names none of the cohort's genes. Give sets of the same species.")
    return groups
