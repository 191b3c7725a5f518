"""What each of a cohort's files holds, judged by its content and never by a name that it must have."""

import re
from pathlib import Path

import pandas as pd

from flowsurv.cohorts.clinical import LEVELS
from flowsurv.cohorts.columns import column_key, keys_named, outcome_role
from flowsurv.errors import FlowSurvError
from flowsurv.files.tables import Table, is_number
from flowsurv.genes.gene_files import ARCHIVES
from flowsurv.genes.hgnc import human_genes
from flowsurv.genes.mutations import lists_variants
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

_LIKE_AN_ID = re.compile(r"[A-Za-z]\d+|\d.*")
_ROWS_SEEN, _COLUMNS_SEEN = 40, 2000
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
    if path.name.lower().endswith(ARCHIVES):  # As GDC packs the files of a cart.
        return "genes", ""
    try:
        return _kind_of_table(Table(path)), ""
    except FlowSurvError as error:
        return UNUSED, error.note.text


def _kind_of_table(table: Table) -> str:
    keys = [column_key(header) for header in table.header]
    if len(keys) < 2 or table.path.suffix.lower().endswith("json"):
        raise FlowSurvError(f"{table.name} holds no table.")
    if lists_variants(table, None):
        return "mutations"
    if {"file_name", "sample_id"} <= set(keys):
        return "sample_sheet"
    rows = table.head(_ROWS_SEEN)
    if any(cells.map(is_gene).mean() > 0.5 for _, cells in rows.iloc[:, :3].items()):
        return "genes"
    numeric = [name for name, is_so in zip(table.header, _is_numeric(rows), strict=True) if is_so]
    named = sum(map(is_gene, numeric[:_COLUMNS_SEEN])) >= min(_NAMED_GENES, max(2, len(keys) - 1))
    has_genes = named or len(numeric) >= max(_UNNAMED_GENES, 0.75 * len(keys))
    has_roles = any(map(outcome_role, table.header)) or any(keys_named(role, keys) for role in ("last", *LEVELS))
    has_words = named and not all(map(is_gene, set(table.header[1:]) - set(numeric)))
    if has_roles or has_words:
        return "both" if has_genes else "clinical"
    only_numbers = len(numeric) == len(keys) >= _NAMED_GENES
    return "genes" if has_genes or only_numbers or keys[0].startswith("gene") else "clinical"


def _is_numeric(rows: pd.DataFrame) -> list[bool]:
    """For each column, whether most of its filled cells are numbers."""
    columns = (list(filter(None, cells)) for cells in rows.head(8).to_numpy().T)
    return [2 * sum(map(is_number, cells)) > len(cells) for cells in columns]


def is_gene(name: str) -> bool:
    """`1042`, `P10` and `2015-03-04` may each stand for a gene, but are more often a patient's id or a date."""
    if not name or _LIKE_AN_ID.fullmatch(name):
        return False
    return bool(stated_kind(name) or name.startswith("ENS") or human_genes().find(name))
