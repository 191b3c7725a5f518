"""Mutations from a MAF or from a list of genes."""

import re
from pathlib import Path

import pandas as pd

from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.tables import ID_COLUMNS, Table, plain_name
from flowsurv.files.text_files import read_text
from flowsurv.genes.hgnc import human_genes
from flowsurv.genes.matrix import Finder
from flowsurv.genes.names import MUT
from flowsurv.genes.profiles import Profiles, name_after, some

_SAMPLE_COLUMNS = ("tumor_sample_barcode", "sample_id", "sample", "case_id", "patient_id")
_GENE_COLUMNS = ("hugo_symbol", "gene", "gene_symbol", "symbol", "entrez_gene_id")
_EFFECT_COLUMNS = ("variant_classification", "mutation_type", "effect")
_CHANGES_NO_PROTEIN = re.compile(
    r"silent|synonymous_variant|intron(_variant)?|igr|rna|lincrna|[35]_?(prime_)?(utr|flank)(_variant)?"
    r"|(up|down)stream_gene_variant|intergenic_variant|non_coding_transcript_exon_variant"
)
_LIST_HEADER = re.compile(r"(mutated_|hugo_|gene_)?(genes?|symbols?|mutations?|name)")
# PORPOISE's tables have a column for a mutation in any gene of this family.
_FAMILIES = {"KRAS": "RAS", "NRAS": "RAS", "HRAS": "RAS"}
_MOST_LISTED = 15_000
_MOST_UNANNOUNCED = 100
"""A longer list is more likely a table that lost its values."""
_NOTE = "Genes that {} does not list count as not mutated. For a targeted panel, give a table of 0 and 1 instead."


def is_maf(table: Table) -> bool:
    headers = {plain_name(name) for name in table.header}
    return not headers.isdisjoint(_GENE_COLUMNS) and not headers.isdisjoint([*_EFFECT_COLUMNS, _SAMPLE_COLUMNS[0]])


def read_maf(table: Table, find: Finder) -> Profiles:
    """A gene is mutated in a sample where any of its variants changes the protein."""
    headers = [plain_name(name) for name in table.header]
    samples, genes, effects = (
        [headers.index(name) for name in names if name in headers]
        for names in (_SAMPLE_COLUMNS, _GENE_COLUMNS, _EFFECT_COLUMNS)
    )
    columns = [*samples[:1], *genes, *effects[:1]]
    rows = table.read(columns, columns)
    rows = rows[rows.notna().sum(axis=1) >= min(2, len(columns))]
    owners = rows[samples[0]] if samples else pd.Series(name_after(table.path), rows.index)
    if rows.empty or owners.isna().any():
        raise FlowSurvError(f"{table.path.name} needs a row for each variant, with its gene and its sample.")
    symbols = pd.Series(None, rows.index, dtype=object)
    for column in genes:
        found = {name: match[0] for name in rows[column].dropna().unique() if (match := _find(name, find))}
        symbols = symbols.where(symbols.notna(), rows[column].map(found))
    given = pd.unique(rows[genes[0]].fillna("").to_numpy())
    if sum(bool(find(name) or human_genes().find(name)) for name in given) <= len(given) / 2:
        raise FlowSurvError(f"The gene column of {table.path.name} does not hold human gene symbols. Correct it.")
    if effects:
        silent = [
            name for name in rows[effects[0]].dropna().unique() if _CHANGES_NO_PROTEIN.fullmatch(plain_name(name))
        ]
        symbols = symbols.mask(rows[effects[0]].isin(silent))
    return _profiles(table.path, owners, symbols)


def read_gene_list(path: Path, find: Finder, stated: bool) -> Profiles:
    """One sample's mutated genes: one a line, or separated by commas. `stated`: the user said that this is one."""
    lines = [line for line in read_text(path).splitlines() if not line.lstrip('"').startswith("#")]
    names = [name for line in lines for cell in re.split(r"[,;\t]", line) if (name := cell.strip('" '))]
    names = [name for name in names if not _LIST_HEADER.fullmatch(plain_name(name))]
    if len(names) == 1:
        names = names[0].split()
    strange = [name for name in names if name.isdecimal() or not (find(name) or human_genes().find(name))]
    is_header = any(plain_name(name) in ID_COLUMNS for name in names[:2])
    if is_header or len(strange) >= len(names) / 2 or len(names) > _MOST_LISTED:
        raise FlowSurvError(
            f"{path.name} is neither a table nor a list of mutated genes. A table needs a header and at least one "
            "row, with columns separated by commas, semicolons or tabs; a list, one gene symbol a line."
        )
    if len(names) > _MOST_UNANNOUNCED and not stated:
        raise FlowSurvError(
            f"{path.name} lists {len(names)} genes but no values.",
            kind="gene-kind",
            option=Option("mutations"),
            remedy="If all of them are mutated, give it with {option}.",
        )
    symbols = pd.Series([match[0] if (match := _find(name, find)) else None for name in names], dtype=object)
    profiles = _profiles(path, pd.Series(name_after(path), symbols.index), symbols)
    text = f"{path.name} was read as a list of {len(names) - len(strange)} mutated genes."
    profiles.notes.append(Note("gene-list", text, Severity.INFO))
    if strange:
        text = f"In {path.name}, these are not gene symbols and are left out: {some(strange)}."
        profiles.notes.append(Note("not-genes", text))
    return profiles


def _find(name: str, find: Finder) -> tuple[str, int] | None:
    """A member of a family counts even where only the family is wanted."""
    if (match := find(name)) or name.upper() not in _FAMILIES:
        return match
    return name.upper(), 0


def _profiles(path: Path, owners: pd.Series, symbols: pd.Series) -> Profiles:
    hits = pd.DataFrame({"owner": owners, "symbol": symbols}).dropna()
    hits = pd.concat([hits, hits[hits["symbol"].isin(_FAMILIES)].replace({"symbol": _FAMILIES})])
    values = hits.groupby(["owner", "symbol"]).size().clip(upper=1).unstack(fill_value=0)
    values = values.reindex(owners.unique(), fill_value=0).astype(float).rename_axis(index=None, columns=None)
    return Profiles(
        path, MUT, values, notes=[Note("unlisted-genes", _NOTE.format(path.name))], stated=True, only_mutated=True
    )
