"""A cohort folder's description and outcomes, read the same way by every command and page."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.clinical_table import ClinicalTable
from flowsurv.cohorts.columns import NONE, OUTCOME_ROLES, column_key
from flowsurv.cohorts.covariate_columns import covariate_keys
from flowsurv.cohorts.covariates import Covariates
from flowsurv.cohorts.description import FORMAT_VERSION, CohortDescription, Reading
from flowsurv.cohorts.endpoints import ENDPOINTS, Endpoint, endpoint_named
from flowsurv.cohorts.outcome_columns import OutcomeColumns
from flowsurv.cohorts.patients import Patients, patients_in, unit_named
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.atomic import new_file
from flowsurv.files.tables import Source, Table
from flowsurv.files.text_files import reading as reading_file
from flowsurv.files.versioned import read_versioned, write_versioned
from flowsurv.identifiers import as_names

DESCRIPTION, PATIENTS = "cohort.json", "patients.csv"
_NEAREST = {"pfi": "pfs", "pfs": "pfi"}


def cohort_table(folder: Path, stem: str) -> Path | None:
    """`patients.csv` or `genes.csv`, or that table in another format."""
    found = sorted(folder.glob(f"{stem}.csv")) or sorted(folder.glob(f"{stem}.*"))
    if len(found) > 1:
        raise FlowSurvError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None


def description_of(folder: Path) -> CohortDescription:
    """What a cohort is, without reading its patients."""
    if (folder / DESCRIPTION).exists():
        return read_versioned(folder / DESCRIPTION, CohortDescription, FORMAT_VERSION)
    return CohortDescription(title=folder.resolve().name)


def folder_of(source: Source) -> Path | None:
    """None for a clinical table, whether it is a file or in memory."""
    return None if isinstance(source, pd.DataFrame) or Path(source).is_file() else Path(source)


def read_outcomes(
    folder: Path, for_model: CohortDescription | None = None
) -> tuple[CohortDescription, pd.DataFrame, list[Note]]:
    """As `read_clinical`, with just the patients' rows and the notes."""
    description, patients = read_clinical(folder, for_model)
    return description, patients.rows, patients.notes


def _opened(source: Source) -> tuple[Source, str, CohortDescription]:
    """The clinical table, a hash of its file, and what is stored about it."""
    if isinstance(source, pd.DataFrame):
        return source, "", CohortDescription(title="Your cohort")
    folder = folder_of(source)
    if not (path := cohort_table(folder, "patients") if folder else Path(source)):
        raise FlowSurvError(f"{folder} is not a cohort folder: it has no patients.csv.", kind="not-a-cohort")
    with reading_file(path), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return path, digest, description_of(folder) if folder else CohortDescription(title=path.stem)


def read_clinical(
    source: Source,
    for_model: CohortDescription | None = None,
    *,
    endpoint: str | None = None,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    covariates: Sequence[str] | None = None,
) -> tuple[CohortDescription, Patients]:
    """The patients of a cohort folder or of a clinical table, and a description that records how they were read.

    What is not given here is taken from the card of the model that was trained on this very table, or else from
    cohort.json. For any other model, its endpoint and its covariates are read if the table has them.
    """
    (path, digest, stored), folder = _opened(source), folder_of(source)
    is_described = bool(folder and (folder / DESCRIPTION).exists())
    if for_model and digest and for_model.reading.table == digest:
        own: dict[str, object] = {"endpoint": for_model.endpoint, "reading": for_model.reading}
        own["rna_unit"] = stored.rna_unit or for_model.rna_unit
        stored, is_described = stored.model_copy(update=own), True
    before, asked, time_unit = stored.reading, endpoint_named(endpoint) if endpoint else None, unit_named(time_unit)
    further = before.covariates if covariates is None else as_names(covariates)
    further = [name for name in further if name.lower() != NONE]
    known = for_model.covariates if for_model else Covariates([])

    def opened(asked: Endpoint | None) -> tuple[OutcomeColumns, dict[str, str]]:
        """The remembered time and event go together, and only with their endpoint."""
        is_new = (asked and asked != stored.outcome) or set(columns or ()) & set(OUTCOME_ROLES)
        kept = {role: name for role, name in before.columns.items() if not (is_new and role in OUTCOME_ROLES)}
        _check_still_there({role: name for role, name in kept.items() if role not in (columns or ())}, path)
        table = ClinicalTable([path], named := kept | dict(columns or {}), covariate_keys(further, known))
        return OutcomeColumns(table, stored.endpoint if is_described else None), named

    found, named = opened(asked)
    if for_model and not asked and not set(columns or ()) & set(OUTCOME_ROLES):
        offered = [stored.endpoint] * bool(found.chosen) + found.offered()
        nearest = [name for name in (for_model.endpoint, _NEAREST.get(for_model.endpoint)) if name in offered]
        if nearest and nearest[0] != stored.endpoint:
            found, named = opened(asked := ENDPOINTS[nearest[0]])
    # A model whose own cohort counted `time` in years makes a bare `time` here a question.
    in_doubt = for_model and for_model.reading.time_unit not in (None, "months") and not is_described
    patients = patients_in(
        found,
        found.endpoint(asked) if stored.has_outcomes else None,
        further,
        known,
        time_unit=time_unit,
        remembered_unit=before.time_unit,
        usual_unit="months" if folder and not in_doubt else None,
    )
    if for_model and stored.has_outcomes and patients.endpoint != for_model.outcome:
        text = (
            f"The model predicts {for_model.outcome.curve.lower()}, but is scored on {patients.endpoint.curve.lower()}."
        )
        patients.notes.append(Note("other-endpoint", f"{text} Its curves need not fit these patients."))
    now = {"columns": named, "time_unit": time_unit or before.time_unit, "covariates": further, "table": digest}
    update = {"endpoint": patients.endpoint.name, "covariates": patients.covariates}
    return stored.model_copy(update=update | {"reading": before.model_copy(update=now)}), patients


def _check_still_there(remembered: Mapping[str, str], table: Source) -> None:
    """The user did not type these names now, so a refusal must say where they come from."""
    keys = {NONE, *map(column_key, Table(table).header)} if remembered else set()
    for role, name in remembered.items():
        if column_key(name) not in keys:
            raise FlowSurvError(
                f"{DESCRIPTION} keeps '{name}' as the column for {role}, but the table no longer has it.",
                kind="which-column",
                option=Option("columns", role),
                remedy="Name another with {option}, or edit that file.",
            )


def write_description(folder: Path, description: CohortDescription) -> None:
    with new_file(folder / DESCRIPTION) as partial:
        write_versioned(partial, description, FORMAT_VERSION)


def remember_reading(folder: Path, description: CohortDescription) -> list[Note]:
    """Keep in cohort.json what the user said about the files, if that is new. Call it once the cohort was of use."""

    def said(one: CohortDescription) -> tuple[str, str | None, Reading]:
        return one.endpoint, one.rna_unit, one.reading.model_copy(update={"table": ""})

    if said(description_of(folder)) == said(description):
        return []
    try:
        write_description(folder, description)
    except (OSError, FlowSurvError):
        text = f"{folder} cannot be written to, so only the model's card records how the cohort was read."
        return [Note("reading-not-kept", text, Severity.INFO)]
    text = f"How the cohort was read is kept in {folder / DESCRIPTION}, and need not be said again."
    return [Note("reading-kept", text, Severity.INFO)]
