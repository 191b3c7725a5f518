"""`flowsurv data make`: a cohort folder from a user's own files, whole or not at all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.clinical import LEVELS
from flowsurv.cohorts.clinical_table import patient_id
from flowsurv.cohorts.cohort import Cohort, load_cohort
from flowsurv.cohorts.cohort_bags import Bags, named_bags, take_bags
from flowsurv.cohorts.columns import NONE, column_key, keys_named
from flowsurv.cohorts.covariate_columns import AS_CATEGORY
from flowsurv.cohorts.description import CohortDescription, Reading
from flowsurv.cohorts.folder import PATIENTS, write_description
from flowsurv.cohorts.patients import Patients, Sources, read_patients
from flowsurv.cohorts.sample_sheet import named_by_sheet
from flowsurv.cohorts.samples import genes_by_patient, owner_of
from flowsurv.cohorts.splits import Splits, with_splits
from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.atomic import new_folder
from flowsurv.files.tables import Source, as_text
from flowsurv.genes.groups import read_gene_sets, write_gmt
from flowsurv.genes.hgnc import Match, human_genes
from flowsurv.genes.names import RNA, stated_kind
from flowsurv.genes.profiles import Profiles, species_of
from flowsurv.genes.read import Paths, any_gene, read_files
from flowsurv.genes.units import Unit, unit_of
from flowsurv.identifiers import Roster, is_normal
from flowsurv.runtime.progress import Progress, silent


def make_cohort(
    clinical: Sources | None,
    out: str | Path,
    *,
    genes: Paths | None = None,
    mutations: Paths | None = None,
    copy_number: Paths | None = None,
    sample_sheet: Source | None = None,
    gene_sets: str | Path | pd.DataFrame | Mapping[str, Sequence[str]] | None = None,
    bags: Bags | None = None,
    encoder: str | None = None,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    unit: str | None = None,
    endpoint: str | None = None,
    covariates: Sequence[str] = (),
    splits: Splits | None = None,
    outcomes: bool = True,
    title: str | None = None,
    progress: Progress = silent,
) -> Cohort:
    """Write the folder `out`, and return it as `train` will read it, with a note for all that was left out.

    Without `outcomes`, the patients can be scored, but nothing can be learned or validated from them. They then need
    no clinical table.
    """
    if all(given is None for given in (genes, mutations, copy_number, bags)):
        raise FlowSurvError(
            "A cohort needs gene files, slide features or both.",
            kind="no-inputs",
            option=Option("genes"),
            remedy="Give gene files with {option}.",
        )
    if clinical is None and outcomes:
        text, remedy = "A cohort needs a clinical table with outcomes.", "Give one with {option}."
        raise FlowSurvError(text, option=Option("clinical"), remedy=remedy)
    with new_folder(Path(out), last=PATIENTS) as folder:
        table = _everyone_in((genes, mutations, copy_number), bags) if clinical is None else clinical
        patients = read_patients(table, columns, time_unit, endpoint=endpoint, covariates=covariates, outcomes=outcomes)
        patients = patients if splits is None else with_splits(patients, splits)
        roster, notes, rna_unit = patients.roster, [] if clinical is None else patients.notes, None
        if files := read_files(genes, mutations, copy_number, is_sample=roster.find):
            parts = [part for parts in files.values() for part in parts]
            parts = parts if sample_sheet is None else named_by_sheet(sample_sheet, parts, roster, notes)
            values = genes_by_patient(parts, roster, notes, patients.headers)
            values.rename(index=as_text).to_csv(folder / "genes.csv", index_label="case_id")
            rna_unit = _shared_unit(parts, values, roster, unit)
        if gene_sets is not None:
            sets = read_gene_sets(gene_sets)
            write_gmt({name: sorted(symbols) for name, symbols in sets.items()}, "", folder / "gene_sets.gmt")
        if bags is not None:
            take_bags(bags, folder / "bags", roster, encoder, notes, progress)
        description = CohortDescription(
            title=title or Path(out).resolve().name,
            rna_unit=rna_unit,
            species=species_of([part for parts in files.values() for part in parts]),
            has_outcomes=outcomes,
            endpoint=patients.endpoint.name,
            reading=_write_patients(patients, folder / PATIENTS),
        )
        write_description(folder, description)
        cohort = load_cohort(folder, needs_outcomes=False)
    said = {note.kind for note in notes}
    notes += [note for note in cohort.notes if note.kind not in said]
    return replace(cohort, folder=Path(out), notes=notes)


def _write_patients(patients: Patients, path: Path) -> Reading:
    """Write the covariates in words, and return how to read the table so that it gives these patients again."""
    rows, further = patients.rows, []
    table = rows.filter(["time", "event", "fold"]).astype({"event": int} if "event" in rows else {})
    for one in patients.covariates:
        header = one.label if one.name not in LEVELS and column_key(one.label) == one.name else one.name
        words = pd.Series(map(one.words, rows[one.columns].to_dict("records")), rows.index, dtype=object)
        table[as_text(header)] = words.map(as_text, na_action="ignore") if one.kind == "category" else words
        further += [] if one.name in LEVELS else [header + AS_CATEGORY * (one.kind == "category")]
    if "type" in rows:
        table["type"] = rows["type"].map(as_text, na_action="ignore")
    # A file of one column is no table, so patients of whom nothing is known get an empty age.
    table.reindex(columns=list(table) or ["age"]).rename(index=as_text).to_csv(path)
    # A covariate such as "Clinical stage" must not come back as the stage.
    keys = [one.name for one in patients.covariates if one.name not in LEVELS]
    mistaken = [role for role in LEVELS if keys_named(role, keys)]
    return Reading(columns={role: role if role in table else NONE for role in mistaken}, covariates=further)


def _shared_unit(parts: list[Profiles], kept: pd.DataFrame, roster: Roster, stated: str | None) -> str | None:
    """The RNA's unit, judged in each file from the samples and the genes that the cohort keeps."""
    given, units = Unit.parse(stated) if stated else None, {}
    for part in parts:
        samples = [bool(owner_of(name, "", roster, [])) for name in part.values.index]
        values = part.values.loc[samples, (part.values.columns + f"_{RNA}").isin(kept.columns)]
        if part.kind == RNA and values.size:
            units[unit_of(values.to_numpy(), part.path.name, given, part.measure)] = part.path.name
    if len(units) > 1:
        listed = " and ".join(f"{name} holds {unit}" for unit, name in units.items())
        raise FlowSurvError(f"A cohort's RNA must be in one unit, but {listed}. Give files from one pipeline.")
    return next((unit.name for unit in units), None)


def _everyone_in(gene_files: tuple[Paths | None, ...], bags: Bags | None) -> pd.DataFrame:
    """In place of a clinical table: the patients whom the gene samples and the bags are named after."""

    def find(name: str) -> Match | None:
        return any_gene(name) if stated_kind(name) else human_genes().find(name)

    genes, mutations, copy_number = gene_files
    parts = [part for parts in read_files(genes, mutations, copy_number, find).values() for part in parts]
    samples = [
        patient_id(name) for part in parts if part.values.size for name in part.values.index if not is_normal(name)
    ]
    slides = [patient_id(name) for name, _ in named_bags({} if bags is None else bags) if not is_normal(name)]
    if not (samples or slides):
        text = "The files name no human genes, so it is not clear who the patients are."
        raise FlowSurvError(text, option=Option("clinical"), remedy="List them in a table, and give it with {option}.")
    roster = Roster(samples)
    return pd.DataFrame({"case_id": [*samples, *(name for name in slides if not roster.find(name))]}).assign(type=None)
