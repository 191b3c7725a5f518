"""What each of a cohort's files holds, judged by its content and never by a name that it must have."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.clinical import LEVELS
from flowsurv.cohorts.columns import column_key, keys_named, outcome_role
from flowsurv.errors import FlowSurvError
from flowsurv.files.tables import Table, is_number
from flowsurv.genes.hgnc import human_genes
from flowsurv.genes.mutations import is_maf
from flowsurv.genes.names import stated_kind
from flowsurv.slides.bags import is_bag
from flowsurv.slides.sources import SLIDE_SUFFIXES

UNUSED = "unused"
KINDS = {
    "clinical": "Clinical table",
    "both": "Clinical table with genes",
    "genes": "Genes",
    "mutations": "Mutations",
    "copy_number": "Copy number",
    "slides": "Slides",
    "bags": "Encoded slides (bags)",
    "sample_sheet": "GDC sample sheet",
    "gene_sets": "Gene sets",
    UNUSED: "Not used",
}
"""The label of each kind of file."""

_ROWS_SEEN = 40
_NAMED_GENES, _UNNAMED_GENES = 10, 25
"""A table holds genes if so many of its columns of numbers have a gene's name, or so many have any name."""


def kind_of(path: Path) -> tuple[str, str]:
    """One of `KINDS`, and for a file that is not used, the reason."""
    if is_bag(path):
        return "bags", ""
    if path.suffix.lower() in SLIDE_SUFFIXES:
        return "slides", ""
    if path.suffix.lower() == ".gmt":
        return "gene_sets", ""
    try:
        return _kind_of_table(Table(path)), ""
    except FlowSurvError as error:
        return UNUSED, error.note.text


def _kind_of_table(table: Table) -> str:
    keys = [column_key(header) for header in table.header]
    if is_maf(table):
        return "mutations"
    if {"file_name", "sample_id"} <= set(keys):
        return "sample_sheet"
    rows = table.head(_ROWS_SEEN)
    numeric = _is_numeric(rows)
    if any(_count_genes(cells) > len(rows) / 2 for _, cells in rows.iloc[:, :3].items()):
        return "genes"
    names = [header for header, is_so in zip(table.header, numeric, strict=True) if is_so]
    is_wide = len(names) >= _UNNAMED_GENES and len(names) > 0.75 * len(keys)
    has_genes = is_wide or _count_genes(names[:2000]) >= min(_NAMED_GENES, max(2, len(keys) - 1))
    has_words = any(
        not is_so and not _count_genes([name]) for name, is_so in zip(table.header[1:], numeric[1:], strict=True)
    )
    has_roles = any(map(outcome_role, table.header)) or any(keys_named(role, keys) for role in ("last", *LEVELS))
    if has_roles or (has_words and has_genes and _count_genes(names[:2000])):
        return "both" if has_genes else "clinical"
    is_headerless = any(map(is_number, table.header[1:])) and all(numeric[1:])
    return "genes" if has_genes or is_headerless or keys[0].startswith("gene") else "clinical"


def _is_numeric(rows: pd.DataFrame) -> list[bool]:
    """For each column, whether most of its filled cells are numbers."""
    columns = ([cell for cell in cells if isinstance(cell, str) and cell] for cells in rows.head(8).to_numpy().T)
    return [2 * sum(map(is_number, cells)) > len(cells) for cells in columns]


def _count_genes(names: Iterable[object]) -> int:
    """A bare number may be a gene's Entrez id, but is more often a patient's."""
    words = (name for name in names if isinstance(name, str) and not is_number(name))
    return sum(bool(stated_kind(name) or name.startswith("ENS") or human_genes().find(name)) for name in words)
