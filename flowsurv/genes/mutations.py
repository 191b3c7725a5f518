"""Mutations from a table of variants, such as a MAF, or from a list of genes."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError, Note, Option, Severity, counted
from flowsurv.files.tables import ID_COLUMNS, Table, is_summary, plain_name
from flowsurv.files.text_files import read_text
from flowsurv.genes.effects import changes_protein
from flowsurv.genes.hgnc import human_genes, known_symbols
from flowsurv.genes.matrix import VALUE_COLUMNS, Finder
from flowsurv.genes.names import MUT
from flowsurv.genes.profiles import Profiles, name_after, some
from flowsurv.genes.table_columns import GENE_COLUMN, sample_column, spelled_as_mouse

_GENE_COLUMNS = re.compile(f"{GENE_COLUMN.pattern}|gene_(ref|ens|known)gene(withver)?|gene_affected|ann_\\d*_?gene")
_EFFECT_COLUMNS = [
    re.compile(pattern)
    for pattern in (
        "variant_classification",
        r"(mutation|variant)_(effect|consequence|description)|(one_|most_severe_|vep_)?consequence(s|_type)?",
        r"mutation_type|effects?|ann_\d*_?effect|annotation|exonicfunc\w*",
        r"func_\w*gene\w*",
    )
]
"""In the order in which they are asked."""
_VARIANT_COLUMNS = {"ref", "alt", "reference_allele", "tumor_seq_allele2", "protein_change", "hgvsp", "hgvsp_short"}
_LIKE_AN_ID = re.compile(r"(?!chr|rs\d|ens|[nx][mrp]_|cos|exon|grch|hg\d|[a-z]\d+[a-z*]+\d*$)[a-z]+[-_]?\w*\d[\w-]*")
_LIST_HEADER = re.compile(r"(mutated_|hugo_|gene_)?(genes?|symbols?|mutations?|name)")
# PORPOISE's tables have a column for a mutation in any gene of this family.
_FAMILIES = {"KRAS": "RAS", "NRAS": "RAS", "HRAS": "RAS"}
_OPEN = 0.5
_MOST_LISTED = 15_000
_MOST_UNANNOUNCED = 100
"""A longer list is more likely a table that lost its values."""
_NOTE = "Genes that {} does not list count as not mutated. For a targeted panel, give a table of 0 and 1 instead."


def lists_variants(table: Table, kind: str | None) -> bool:
    """Whether the rows are variants: they have a gene, and an effect, alleles or a sample but no value."""
    headers = [plain_name(name) for name in table.header]
    if not _columns(headers, _GENE_COLUMNS) or len(headers) < 2:
        return False
    if _columns(headers, _EFFECT_COLUMNS[0]) or len(_VARIANT_COLUMNS.intersection(headers)) > 1:
        return True
    if not VALUE_COLUMNS.keys().isdisjoint(headers):
        return False
    if any(_columns(headers, pattern) for pattern in _EFFECT_COLUMNS) and "annotation" not in headers:
        return True
    if "tumor_sample_barcode" in headers:
        return kind in (None, MUT)
    return kind == MUT and (sample_column(headers) is not None or not _VARIANT_COLUMNS.isdisjoint(headers))


def _columns(headers: list[str], pattern: re.Pattern[str]) -> list[int]:
    """Symbols come before ids."""
    found = [i for i, name in enumerate(headers) if name and name != "description" and pattern.fullmatch(name)]
    return sorted(found, key=lambda i: "symbol" not in headers[i])


def read_variants(table: Table, find: Finder) -> Profiles:
    """A gene is mutated in a sample where any of its variants changes the protein."""
    headers = [plain_name(name) for name in table.header]
    sample, genes = sample_column(headers), _columns(headers, _GENE_COLUMNS)
    effects = [i for pattern in _EFFECT_COLUMNS for i in _columns(headers, pattern)]
    columns = [i for i in (sample, *genes, *effects) if i is not None]
    if sample is None or not effects:
        _check_recognised(table, columns, sample is not None, bool(effects))
    rows = table.read(columns, columns)
    rows = rows[~rows[genes[0]].map(is_summary).astype(bool)]
    owners = pd.Series(name_after(table.path), rows.index) if sample is None else rows[sample]
    # A row with a sample alone is one with no variant, as Xena writes it, unless it is a footer.
    alone = rows[[*genes, *effects]].isna().all(axis=1)
    kept = ~alone | (owners.notna() & ~owners.map(is_summary) & ~owners.astype(str).str.contains(r"\s"))
    rows, owners, alone = rows[kept], owners[kept], alone[kept]
    if alone.all() or owners.isna().any():
        raise FlowSurvError(f"{table.name} needs a row for each variant, with its gene and its sample.")
    symbols = pd.Series(None, rows.index, dtype=object)
    for column in genes:
        numbered = len(genes) == 1 or "entrez" in headers[column]  # HGNC's ids are numbers too.
        names = [name for name in rows[column].dropna().unique() if numbered or not name.isdecimal()]
        found = {name: match[0] for name in names if (match := _find(name, find))}
        symbols = symbols.where(symbols.notna(), rows[column].map(found))
    given = list(rows.loc[~alone, genes[0]].fillna("").unique())
    mouse = spelled_as_mouse(given, human_genes().find)
    if not mouse and sum(bool(find(name) or human_genes().find(name)) for name in given) <= len(given) / 2:
        raise FlowSurvError(f"The gene column of {table.name} does not hold human gene symbols. Correct it.")

    changes = pd.Series(np.nan if effects else 1.0, rows.index)
    for column in effects:
        changes = changes.fillna(
            rows[column].map({term: changes_protein(term) for term in rows[column].dropna().unique()})
        )
    profiles = replace(_profiles(table.path, owners, symbols, changes), mouse=mouse)
    if not effects:
        profiles.notes.append(
            Note("no-effects", f"{table.name} gives no effects, so every variant counts as a mutation.")
        )
    elif (unclear := changes.isna() & ~alone).any():
        terms = some(list(rows.loc[unclear, effects[0]].fillna("an empty cell").unique()))
        text = f"In {table.name}, these effects do not say whether the protein changes: {terms}."
        if unclear.sum() > (~alone).sum() / 2:
            remedy = "Give them in the words of MAF, VEP, SnpEff or ANNOVAR, such as Missense_Mutation or Silent."
            raise FlowSurvError(text, kind="unknown-effects", remedy=remedy)
        profiles.notes.append(Note("unknown-effects", f"{text} A gene with only such variants counts as unknown."))
    return profiles


def _check_recognised(table: Table, known: list[int], has_sample: bool, has_effect: bool) -> None:
    """A list may lack its samples or its effects, but must not hold them under a header that is not understood."""
    others = [i for i in range(len(table.header)) if i not in known]
    rows = table.read(others, others) if others else pd.DataFrame()
    problems = []
    for i in others:
        cells = rows[i].dropna().head(500)
        if not has_effect and cells.map(changes_protein).notna().mean() > 0.5:
            problems.append(f"'{table.header[i]}' seems to hold effects: call it Variant_Classification")
        elif not has_sample and cells.nunique() > 1 and cells.str.lower().str.fullmatch(_LIKE_AN_ID.pattern).all():
            problems.append(f"'{table.header[i]}' seems to name samples: call it Tumor_Sample_Barcode, or delete it")
    if problems:
        raise FlowSurvError(
            f"{table.name} lists variants, but its sample and effect columns were not both recognised. "
            f"The column {'. The column '.join(problems)}.",
            kind="variant-columns",
        )


def read_gene_list(path: Path, find: Finder, stated: bool) -> Profiles:
    """One sample's mutated genes: one a line, or separated by commas. `stated`: the user said that this is one."""
    lines = [line for line in read_text(path).splitlines() if not line.lstrip('"').startswith("#")]
    names = [name for line in lines for cell in re.split(r"[,;\t]", line) if (name := cell.strip('" '))]
    names = [name for name in names if not _LIST_HEADER.fullmatch(plain_name(name))]
    if len(names) == 1:
        names = names[0].split()
    strange = [name for name in names if name.isdecimal() or not (find(name) or human_genes().find(name))]
    is_header = any(plain_name(name) in ID_COLUMNS for name in names[:2])
    # The header of a table without rows, whose samples' names happen to be some genes' aliases.
    is_header |= len(lines) == 1 and len(names) > 1 and not known_symbols([name.upper() for name in names])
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
    profiles = replace(profiles, mouse=spelled_as_mouse(names, human_genes().find))
    text = f"{path.name} was read as a list of {counted(len(names) - len(strange), 'mutated gene')}."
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


def _profiles(path: Path, owners: pd.Series, symbols: pd.Series, changes: pd.Series | float = 1.0) -> Profiles:
    """`changes` is NaN for a variant that may change the protein. One that does outranks it."""
    hits = pd.DataFrame({"owner": owners, "symbol": symbols, "hit": changes}).fillna({"hit": _OPEN}).dropna()
    hits = hits[hits["hit"] > 0]
    hits = pd.concat([hits, hits[hits["symbol"].isin(_FAMILIES)].replace({"symbol": _FAMILIES})])
    values = hits.groupby(["owner", "symbol"])["hit"].max().unstack(fill_value=0)
    values = values.reindex(owners.unique(), fill_value=0).astype(float).rename_axis(index=None, columns=None)
    notes = [Note("unlisted-genes", _NOTE.format(path.name))]
    return Profiles(path, MUT, values.mask(values == _OPEN), notes=notes, stated=True, only_mutated=True)
