"""A cohort's RNA on the scale that a model learns from, and the references that its card will carry."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from flowsurv.errors import FlowSurvError, Note
from flowsurv.files.tables import numbers, read_table
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.names import RNA, split_feature
from flowsurv.genes.read import read_reference
from flowsurv.genes.reference import MIN_PATIENTS, Reference, pack, spread_of
from flowsurv.genes.rna_scale import AS_GIVEN, MIN_GENES, TRAINING, TYPE_SCORES, RnaScale, own_depth
from flowsurv.genes.tissues import Atlas
from flowsurv.genes.units import Z_SCORES, Unit, unit_of
from flowsurv.identifiers import Roster
from flowsurv.runtime.blocks import by_rows

REFERENCES = "references"
MEDIANS = "rna_medians.csv"
"""A row for each gene, with its median in each tissue and in the cohort's `OWN` cancers, and its `SPREAD`."""
OWN, SPREAD = "own ", "spread"
_OTHER_PIPELINE = 0.22
"""How far from typical GDC's median tumour may look against a reference. With GDC's own it is 0.10 to 0.14."""


def reference_name(path: Path) -> str:
    """`gbm_tpm.csv.gz` is the reference GBM."""
    return re.split(r"[._]", path.name)[0].upper()


def scale_rna(
    genes: pd.DataFrame, patients: pd.DataFrame, folder: Path | None, unit: str | None, notes: list[Note] | None = None
) -> tuple[pd.DataFrame, RnaScale]:
    """Each patient's values depend on that patient alone, so a scored fold has no say in the others' scaling."""
    columns = [name for name in genes if split_feature(name)[1] == RNA]
    rna = genes[columns].dropna(how="all")
    if rna.empty:
        return genes, RnaScale()
    found = unit_of(rna.to_numpy(), "the cohort's genes", Unit.parse(unit) if unit else None)
    references, types, gdc = {}, {}, {}
    if found.measure != Z_SCORES and len(columns) < MIN_GENES:
        return genes, RnaScale(unit=AS_GIVEN)
    if found.measure != Z_SCORES:
        rna = _scalable(rna, found, [] if notes is None else notes)
        references[TRAINING] = Reference.of(by_rows(found.linear, rna.to_numpy()), found)
        rna = pd.DataFrame(by_rows(lambda part: own_depth(found.linear(part)), rna.to_numpy()), rna.index, columns)
        genes = pd.concat([genes.drop(columns=columns), rna], axis=1)[genes.columns]
        genes = genes.dropna(how="all")

    symbols = [split_feature(column)[0] for column in columns]
    tables = _reference_tables(folder) if folder else {}
    medians = _medians(folder, symbols) if found.measure == Z_SCORES else pd.DataFrame()
    own = [name.removeprefix(OWN) for name in medians if name.startswith(OWN)]
    labels = sorted({*tables, *own})
    kinds = patients.get("type", pd.Series(dtype=str)).reindex(rna.index).astype(str).str.upper()
    for label in labels:
        peers = rna
        if len(own) != 1 and kinds.nunique() > 1 and (kinds == label).any():
            peers = rna[kinds == label]
            types[label] = pack(peers.quantile(ndtr(TYPE_SCORES), interpolation="nearest").to_numpy().T)
        if label in tables:
            references[label] = summarise(*read_reference(tables[label], GeneNames(symbols).find, symbols), peers)
        if label in own:
            levels = medians[OWN + label].to_numpy()
            stand_in = Reference.from_medians(levels, medians[SPREAD].to_numpy(), peers.to_numpy())
            if label not in tables:
                references[label] = stand_in
            elif spread_of(references[label].normal_scores(levels[None]))[0] > _OTHER_PIPELINE:
                gdc[label] = stand_in
    tissues = [name for name in medians if name != SPREAD and not name.startswith(OWN)]
    atlas = Atlas.of(medians[tissues], [name for name in tissues if name in " ".join(own)]) if own else None
    return genes, RnaScale(unit=found.name, references=references, types=types, gdc=gdc, atlas=atlas)


def _scalable(rna: pd.DataFrame, unit: Unit, notes: list[Note]) -> pd.DataFrame:
    """The patients whose raw values are enough to tell their depth. A value that the unit rules out is refused."""
    if (wrong := np.argwhere(unit.impossible(rna.to_numpy()))).size:
        row, column = wrong[0]
        raise FlowSurvError(
            f"The cohort's RNA reads as {unit}, but {rna.index[row]} has {rna.iat[row, column]:g} for "
            f"{split_feature(rna.columns[column])[0]}, which cannot be a log. Correct that value, or give every "
            "sample in one unit."
        )
    counts = rna.count(axis=1)
    few = counts[counts < min(MIN_GENES, counts.max() / 2)]
    text = "The RNA of {} is left out: its {} genes are too few to tell how deeply it was read."
    notes += [Note("too-few-genes", text.format(patient, count)) for patient, count in few.items()]
    return rna.drop(index=few.index)


def _reference_tables(folder: Path) -> dict[str, Path]:
    tables: dict[str, Path] = {}
    for path in sorted(folder.glob(f"{REFERENCES}/[!.]*")):
        if tables.setdefault(reference_name(path), path) != path:
            raise FlowSurvError(f"Two files in {path.parent} are named after {reference_name(path)}. Keep one.")
    return tables


def _medians(folder: Path | None, symbols: list[str]) -> pd.DataFrame:
    if not folder or not (folder / MEDIANS).exists():
        return pd.DataFrame()
    table = read_table(folder / MEDIANS)
    if not {"gene", SPREAD} <= set(table.columns):
        raise FlowSurvError(f"{folder / MEDIANS} lacks the column gene or {SPREAD}. Build the cohort again.")
    return numbers(table.drop_duplicates("gene").set_index("gene"), MEDIANS).reindex(symbols)


def summarise(values: pd.DataFrame, unit: Unit, peers: pd.DataFrame) -> Reference:
    """A few tumours are never quite typical. Where they have rows among their `peers`, those say how they differ."""
    owners = values.index.map(Roster(peers.index).find)
    paired = owners.notna()
    if paired.sum() < max(MIN_PATIENTS, len(values) / 2):
        return Reference.of(unit.linear(values.to_numpy()), unit)
    scores = ndtri(((peers.rank() - 0.5) / peers.count()).loc[owners[paired]].to_numpy(np.float64))
    return Reference.of(unit.linear(values[paired].to_numpy()), unit, scores)
