"""Read a table of gene profiles, with samples as rows or as columns."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from flowsurv.errors import FlowSurvError
from flowsurv.genes.names import feature_name
from flowsurv.tables import ID_COLUMNS, numbers, plain_name, read_table

# Outcomes and patient facts travel beside the genes in published tables. As features they would leak the answer.
NOT_GENES = frozenset(
    {"time", "event", "fold", "age", "sex", "stage", "grade", "status", "vital_status", "censorship", "censored"}
    | {"survival_months", "os", "os_time", "os_months", "os_status", "slide_id", "site", "is_female", "oncotree_code"}
    | {"train", "unnamed:_0", *ID_COLUMNS}
)


def read_profiles(path: Path, wanted: Collection[str] | None = None) -> pd.DataFrame:
    """Values as [samples, features], NaN where unknown.

    With `wanted` (a model's features), only those are read, and they tell which way round the table is.
    """
    table = read_table(path)
    if wanted is not None and _count(table.iloc[:, 0].dropna(), wanted) > _count(table.columns, wanted):
        table = _genes_as_rows(table, wanted)
    else:
        table = _samples_as_rows(table, wanted, path.name)
    values = _merge_repeats(numbers(table, path.name), path.name, "sample")
    values.columns = pd.Index([feature_name(name) for name in values.columns])
    return _merge_repeats(values.T, path.name, "gene").T


def _count(names: Collection[str], wanted: Collection[str]) -> int:
    return len({feature_name(name) for name in names}.intersection(wanted))


def _genes_as_rows(table: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
    names = table.iloc[:, 0].fillna("")
    annotation = {"entrez_gene_id", "description", "gene_id", "gene_name", "gene_type"}
    samples = [i for i, name in enumerate(table.columns) if i and plain_name(name) not in annotation]
    return table.set_axis(names).iloc[names.map(feature_name).isin(wanted).to_numpy(), samples].T


def _samples_as_rows(table: pd.DataFrame, wanted: Collection[str] | None, source: str) -> pd.DataFrame:
    headers = [plain_name(name) for name in table.columns]
    known = None if wanted is None else set(wanted)
    position = next((headers.index(name) for name in ID_COLUMNS if name in headers), 0)
    if known is not None and feature_name(table.columns[position]) in known:
        ids, position = pd.Series([f"sample {row + 1}" for row in range(len(table))]), -1
    else:
        ids = table.iloc[:, position]
    if ids.isna().any():
        raise FlowSurvError(f"A row of {source} has no sample id (data row {ids.isna().argmax() + 1}).")
    keep = [
        i != position and bool(name) and (headers[i] not in NOT_GENES if known is None else feature_name(name) in known)
        for i, name in enumerate(table.columns)
    ]
    return table.set_axis(ids).loc[:, keep]


def _merge_repeats(values: pd.DataFrame, source: str, what: str) -> pd.DataFrame:
    """One row a name. Repeats must agree."""
    if values.index.is_unique:
        return values
    repeats = values.groupby(level=0, sort=False)
    lowest = repeats.min()
    differs = (repeats.max() > lowest).any(axis=1)
    if differs.any():
        raise FlowSurvError(
            f"{source} has the {what} {differs.idxmax()} more than once, with different values. Keep one."
        )
    return lowest
