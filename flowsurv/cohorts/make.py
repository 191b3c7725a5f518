"""`flowsurv data make`: a cohort folder from a user's own files, whole or not at all."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from flowsurv.cohorts.cohort import FORMAT_VERSION, Cohort, bag_files, load_cohort
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.patients import read_patients
from flowsurv.cohorts.samples import genes_by_patient, owner_of
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_folder
from flowsurv.files.tables import as_text, plain_name, read_table
from flowsurv.files.versioned import write_versioned
from flowsurv.genes.groups import read_gmt, write_gmt
from flowsurv.genes.names import RNA
from flowsurv.genes.profiles import Profiles
from flowsurv.genes.read import Paths, list_files, read_files
from flowsurv.genes.units import Unit, unit_of
from flowsurv.identifiers import Roster, sample_type
from flowsurv.slides.bags import read_bag, write_bag


def make_cohort(
    clinical: Paths,
    out: str | Path,
    *,
    genes: Paths | None = None,
    mutations: Paths | None = None,
    copy_number: Paths | None = None,
    sample_sheet: str | Path | None = None,
    gene_sets: str | Path | None = None,
    bags: str | Path | None = None,
    encoder: str | None = None,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    unit: str | None = None,
) -> Cohort:
    """Write the folder `out`, and return it as `train` will read it, with a note for all that was left out."""
    if not (genes or mutations or copy_number or bags):
        raise FlowSurvError("A cohort needs gene files (--genes), slide features (--bags) or both.")
    with new_folder(Path(out)) as folder:
        patients, notes = read_patients(list_files(clinical), columns, time_unit, usual_unit=None)
        roster = Roster(patients.index)
        texts = {"type": patients["type"].map(as_text, na_action="ignore")} if "type" in patients else {}
        table = patients.astype({"event": int}).replace({"sex": {0: "female", 1: "male"}}).assign(**texts)
        table.rename(index=as_text).to_csv(folder / "patients.csv")

        files = read_files(genes, mutations, copy_number, is_sample=roster.find)
        parts = [part for parts in files.values() for part in parts]
        if files:
            parts = _named_by(Path(sample_sheet), parts) if sample_sheet else parts
            genes_by_patient(parts, roster, notes).rename(index=as_text).to_csv(
                folder / "genes.csv", index_label="case_id"
            )
        if gene_sets:
            sets = read_gmt(Path(gene_sets))
            write_gmt({name: sorted(symbols) for name, symbols in sets.items()}, "", folder / "gene_sets.gmt")
        if bags:
            _take_bags(Path(bags), folder / "bags", roster, encoder, notes)
        facts = CohortDescription(title=Path(out).resolve().name, rna_unit=_shared_unit(parts, unit))
        write_versioned(folder / "cohort.json", facts, FORMAT_VERSION)
        cohort = load_cohort(folder, encoder)
    return replace(cohort, notes=notes + [line for line in cohort.notes if "left out" in line])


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


def _take_bags(source: Path, target: Path, roster: Roster, encoder: str | None, notes: list[str]) -> None:
    taken = [path for path in bag_files(source) if owner_of(path.stem, f"The bag {path.name}", roster, notes)]
    if not taken:
        raise FlowSurvError(
            f"{source} holds no .h5 or .pt file that is named after a patient with an outcome. "
            "`flowsurv embed` makes them from slides."
        )
    for path in taken:
        write_bag(read_bag(path, encoder), target / f"{path.stem}.h5")
