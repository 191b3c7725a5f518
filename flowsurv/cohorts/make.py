"""`flowsurv data make`: a cohort folder from a user's own files, whole or not at all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.clinical import LEVELS
from flowsurv.cohorts.cohort import Cohort, load_cohort
from flowsurv.cohorts.cohort_bags import Bags, bags_by_patient
from flowsurv.cohorts.columns import NONE, column_key, keys_named
from flowsurv.cohorts.covariate_columns import AS_CATEGORY
from flowsurv.cohorts.description import CohortDescription, Reading
from flowsurv.cohorts.folder import write_description
from flowsurv.cohorts.patients import Patients, Sources, read_patients
from flowsurv.cohorts.samples import genes_by_patient
from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.files.atomic import new_folder
from flowsurv.files.tables import as_text, plain_name, read_table
from flowsurv.genes.groups import read_gmt, write_gmt
from flowsurv.genes.names import RNA
from flowsurv.genes.profiles import Profiles
from flowsurv.genes.read import Paths, read_files
from flowsurv.genes.units import Unit, unit_of
from flowsurv.identifiers import Roster, sample_type
from flowsurv.slides.bags import as_bag, write_bag


def make_cohort(
    clinical: Sources,
    out: str | Path,
    *,
    genes: Paths | None = None,
    mutations: Paths | None = None,
    copy_number: Paths | None = None,
    sample_sheet: str | Path | None = None,
    gene_sets: str | Path | None = None,
    bags: Bags | None = None,
    encoder: str | None = None,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    unit: str | None = None,
    endpoint: str | None = None,
    covariates: Sequence[str] = (),
    outcomes: bool = True,
    title: str | None = None,
) -> Cohort:
    """Write the folder `out`, and return it as `train` will read it, with a note for all that was left out.

    Without `outcomes`, the patients can be scored, but nothing can be learned or validated from them.
    """
    if all(given is None for given in (genes, mutations, copy_number, bags)):
        raise FlowSurvError(
            "A cohort needs gene files, slide features or both.",
            kind="no-inputs",
            option=Option("genes"),
            remedy="Give gene files with {option}.",
        )
    with new_folder(Path(out)) as folder:
        patients = read_patients(
            clinical, columns, time_unit, endpoint=endpoint, covariates=covariates, outcomes=outcomes
        )
        roster, notes = patients.roster, patients.notes
        files = read_files(genes, mutations, copy_number, is_sample=roster.find)
        parts = [part for parts in files.values() for part in parts]
        if files:
            parts = _named_by(Path(sample_sheet), parts) if sample_sheet else parts
            values = genes_by_patient(parts, roster, notes, patients.headers)
            values.rename(index=as_text).to_csv(folder / "genes.csv", index_label="case_id")
        if gene_sets:
            sets = read_gmt(Path(gene_sets))
            write_gmt({name: sorted(symbols) for name, symbols in sets.items()}, "", folder / "gene_sets.gmt")
        if bags is not None:
            take_bags(bags, folder / "bags", roster, encoder, notes)
        description = CohortDescription(
            title=title or Path(out).resolve().name,
            rna_unit=_shared_unit(parts, unit),
            has_outcomes=outcomes,
            endpoint=patients.endpoint.name,
            reading=_write_patients(patients, folder / "patients.csv"),
        )
        write_description(folder, description)
        cohort = load_cohort(folder)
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
    table.rename(index=as_text).to_csv(path)
    # A covariate such as "Clinical stage" must not come back as the stage.
    keys = [one.name for one in patients.covariates if one.name not in LEVELS]
    mistaken = [role for role in LEVELS if keys_named(role, keys)]
    return Reading(columns={role: role if role in table else NONE for role in mistaken}, covariates=further)


def _shared_unit(parts: list[Profiles], stated: str | None) -> str | None:
    given = Unit.parse(stated) if stated else None
    units = {
        unit_of(part.values.to_numpy(), part.path.name, given, part.measure): part.path.name
        for part in parts
        if part.kind == RNA
    }
    if len(units) > 1:
        listed = " and ".join(f"{name} holds {unit}" for unit, name in units.items())
        raise FlowSurvError(f"A cohort's RNA must be in one unit, but {listed}. Give files from one pipeline.")
    return next((unit.name for unit in units), None)


def _named_by(sheet: Path, parts: list[Profiles]) -> list[Profiles]:
    """GDC names a sample's file at random, and its sample sheet says whose it is."""
    table = read_table(sheet, all_text=True).rename(columns=plain_name)
    if not {"file_name", "sample_id"} <= set(table.columns):
        raise FlowSurvError(f"{sheet.name} needs the columns 'File Name' and 'Sample ID', as GDC's sample sheet has.")
    # A file that compares a tumour with normal tissue lists both.
    names = {
        file.removesuffix(".gz"): min(map(str.strip, samples.split(",")), key=sample_type)
        for file, samples in table[["file_name", "sample_id"]].dropna().to_numpy()
    }
    return [
        replace(part, values=part.values.set_axis([name]))
        if len(part.values) == 1 and (name := names.get(part.path.name.removesuffix(".gz")))
        else part
        for part in parts
    ]


def take_bags(bags: Bags, target: Path, roster: Roster, encoder: str | None, notes: list[Note]) -> None:
    for named in bags_by_patient(bags, roster, notes).values():
        for number, (name, source) in enumerate(named):
            if Path(name).name != name or name.startswith("."):
                raise FlowSurvError(f"The id '{name}' cannot be the name of a bag's file. Choose another.")
            path = target / f"{name}.h5"
            write_bag(as_bag(source, encoder), target / f"{name}_bag{number + 1}.h5" if path.exists() else path)
