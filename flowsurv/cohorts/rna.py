"""A cohort's RNA on the scale that a model learns from, and the references that its card will carry."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from flowsurv.errors import FlowSurvError
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.names import RNA, split_feature
from flowsurv.genes.read import read_reference
from flowsurv.genes.reference import MIN_PATIENTS, Reference, pack
from flowsurv.genes.rna_scale import AS_GIVEN, MIN_GENES, TRAINING, TYPE_SCORES, RnaScale, own_depth
from flowsurv.genes.units import Z_SCORES, Unit, unit_of
from flowsurv.identifiers import Roster

REFERENCES = "references"


def reference_name(path: Path) -> str:
    """`gbm_tpm.csv.gz` is the reference GBM."""
    return re.split(r"[._]", path.name)[0].upper()


def scale_rna(
    genes: pd.DataFrame, patients: pd.DataFrame, folder: Path | None, unit: str | None
) -> tuple[pd.DataFrame, RnaScale]:
    """Each patient's values depend on that patient alone, so a scored fold has no say in the others' scaling."""
    columns = [name for name in genes if split_feature(name)[1] == RNA]
    rna = genes[columns].dropna(how="all")
    if rna.empty:
        return genes, RnaScale()
    found = unit_of(rna.to_numpy(), "the cohort's genes", Unit.parse(unit) if unit else None)
    references, types = {}, {}
    if found.measure != Z_SCORES and len(columns) < MIN_GENES:
        return genes, RnaScale(unit=AS_GIVEN)
    if found.measure != Z_SCORES:
        linear = found.linear(rna.to_numpy())
        references[TRAINING] = Reference.of(linear, found)
        rna = pd.DataFrame(own_depth(linear), rna.index, columns)
        genes = pd.concat([genes.drop(columns=columns), rna], axis=1)[genes.columns]

    kinds = patients.get("type", pd.Series(dtype=str)).reindex(rna.index).astype(str).str.upper()
    for path in sorted(folder.glob(f"{REFERENCES}/[!.]*")) if folder else ():
        if (label := reference_name(path)) in references:
            raise FlowSurvError(f"Two files in {path.parent} are named after {label}. Keep one.")
        peers = rna
        if kinds.nunique() > 1 and (kinds == label).any():
            peers = rna[kinds == label]
            types[label] = pack(peers.quantile(ndtr(TYPE_SCORES), interpolation="nearest").to_numpy().T)
        symbols = [split_feature(column)[0] for column in columns]
        references[label] = summarise(*read_reference(path, GeneNames(symbols).find, symbols), peers)
    return genes, RnaScale(unit=found.name, references=references, types=types)


def summarise(values: pd.DataFrame, unit: Unit, peers: pd.DataFrame) -> Reference:
    """A few tumours are never quite typical. Where they have rows among their `peers`, those say how they differ."""
    owners = values.index.map(Roster(peers.index).find)
    paired = owners.notna()
    if paired.sum() < max(MIN_PATIENTS, len(values) / 2):
        return Reference.of(unit.linear(values.to_numpy()), unit)
    scores = ndtri(((peers.rank() - 0.5) / peers.count()).loc[owners[paired]].to_numpy(np.float64))
    return Reference.of(unit.linear(values[paired].to_numpy()), unit, scores)
