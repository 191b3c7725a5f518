"""Read gene files of any supported format."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError, Note, Option, Severity, counted
from flowsurv.files.tables import Source, Table, is_number, plain_name
from flowsurv.genes import copy_number
from flowsurv.genes.gene_files import Paths, gene_tables
from flowsurv.genes.hgnc import ALIAS, CURRENT, EXACT, Match, human_genes, symbol_of
from flowsurv.genes.matrix import Finder, read_matrix
from flowsurv.genes.mutations import lists_variants, read_gene_list, read_variants
from flowsurv.genes.names import CNV, MUT, RNA, split_feature
from flowsurv.genes.profiles import Profiles
from flowsurv.genes.reference import MIN_GENES_PLACED, MIN_PATIENTS
from flowsurv.genes.table_columns import explain_other_names
from flowsurv.genes.units import Z_SCORES, Unit, unit_of
from flowsurv.identifiers import is_normal

__all__ = ["Paths", "any_gene", "read_files", "read_profiles", "read_reference"]

_MEASURES = {"tpm": "TPM", "fpkm": "FPKM", "rpkm": "FPKM"}
_GENES_FOR_PLOIDY = 1000


def any_gene(name: str) -> Match:
    """A `Finder` that takes every name, for a cohort: its genes are whatever its files hold."""
    given = split_feature(name)[0]
    symbol = symbol_of(given)
    if symbol != given:
        return symbol, CURRENT
    return symbol, ALIAS if symbol.startswith("ENSG") or symbol.isdecimal() else EXACT


def read_profiles(
    source: Source,
    find: Finder = any_gene,
    kind: str | None = None,
    is_sample: Callable[[str], object] | None = None,
    name: str = "the table of genes",
) -> list[Profiles]:
    """What a table has of the genes that `find` accepts. `kind` is that of bare gene names, if it is known."""
    table = Table(source, name)
    path = table.path
    if lists_variants(table, kind):
        return [read_variants(table, find)]
    no_table = len(table.header) < 2 or (table.is_one_row and not any(map(is_number, table.header)))
    if no_table and not isinstance(source, pd.DataFrame):
        return [read_gene_list(path, find, kind == MUT)]
    matrix = read_matrix(table, find, is_sample)
    if not matrix.genes:
        explain_other_names(table)
    words = plain_name(path.name).split("_")
    measure = matrix.measure or next((_MEASURES[word] for word in words if word in _MEASURES), "")
    parts = []
    for stated, (values, notes) in matrix.by_kind(path.name).items():
        found = stated or kind or (RNA if matrix.measure else _kind_of(values.to_numpy(), table))
        if found == CNV and not stated:
            values = values.replace(copy_number.PARTLY_DELETED, -2)
            if copy_number.are_copies(values.to_numpy(), table):
                values = _calls(values, table, is_sample)
                text = f"The numbers of copies in {path.name} were turned into calls around each sample's ploidy."
                notes.append(Note("copies-as-calls", text, Severity.INFO))
        if not stated and found == MUT and not (values.isin([0, 1]) | values.isna()).all(axis=None):
            raise FlowSurvError(
                f"{path.name} has values other than 0 and 1, and no sample and effect columns were recognised in it. "
                "Give 0 and 1, a list of genes, or a MAF with Hugo_Symbol, Tumor_Sample_Barcode and "
                "Variant_Classification."
            )
        parts.append(Profiles(path, found, values, measure, notes + matrix.notes, bool(stated), mouse=matrix.mouse))
    return parts


def _kind_of(values: np.ndarray, table: Table) -> str:
    name = plain_name(table.name)
    if copy_number.says_copy_number(table) and not re.search("rna|expr", name):
        return CNV
    if (values > 2).any() or (values < -2).any():
        return RNA
    known = values[np.isfinite(values)]
    if not len(known) or not copy_number.are_whole(known):
        return RNA
    if not np.isin(known, (0, 1)).all():
        return CNV
    if "mut" in name:
        return MUT
    raise FlowSurvError(
        f"{table.path.name} holds only 0 and 1, which could be mutations or copy number. "
        "End its gene names in _mut or _cnv.",
        kind="gene-kind",
        option=Option("mutations"),
        remedy="If it holds mutations, you can give it with {option} instead.",
    )


def _calls(copies: pd.DataFrame, table: Table, is_sample: Callable[[str], object] | None) -> pd.DataFrame:
    """Ploidy is the median over the whole genome, not over a model's often amplified genes; 2 for a small panel."""
    ploidy = pd.Series(2.0, copies.index)
    genome = read_matrix(table, human_genes().find, is_sample)
    if len(genome.genes) >= _GENES_FOR_PLOIDY:
        medians = pd.DataFrame(genome.values, genome.samples).median(axis=1).round().clip(lower=1)
        ploidy = medians.groupby(level=0).first().reindex(copies.index).fillna(ploidy)
    return pd.DataFrame(copy_number.as_calls(copies.to_numpy(), ploidy.to_numpy()), copies.index, copies.columns)


def read_files(
    genes: Paths | None,
    mutations: Paths | None = None,
    copy_numbers: Paths | None = None,
    find: Finder = any_gene,
    is_sample: Callable[[str], object] | None = None,
    refused: dict[Path, FlowSurvError] | None = None,
) -> dict[Path, list[Profiles]]:
    """Each file's contents. Files in `genes` may hold any kind.

    Where there is a file for each of several samples, `refused` takes the refusal of one that cannot be read.
    """
    files: dict[Path, list[Profiles]] = {}
    for given, kind, label in (
        (genes, None, "genes"),
        (mutations, MUT, "mutations"),
        (copy_numbers, CNV, "copy number"),
    ):
        read, errors = {}, {}
        for source, name in gene_tables(given, label):
            path = source if isinstance(source, Path) else Path(name)
            try:
                read[path] = read_profiles(source, find, kind, is_sample, name)
            except FlowSurvError as error:
                if refused is None or not path.is_file():
                    raise
                errors[path] = error
        samples = Counter(part.kind for parts in read.values() for part in parts if len(part.values) == 1)
        if errors and max(samples.values(), default=0) < 2:
            raise next(iter(errors.values()))
        files |= read
        if refused is not None:
            refused |= errors
    return files


def read_reference(source: Path | pd.DataFrame, find: Finder, symbols: list[str]) -> tuple[pd.DataFrame, Unit]:
    """Raw RNA of these genes in a table of tumours, or in a folder with a file for each."""
    name = f"The reference {source.name}" if isinstance(source, Path) else "The reference"
    parts = [part for parts in read_files(source, find=find).values() for part in parts if part.kind == RNA]
    values = pd.concat([part.values for part in parts]) if parts else pd.DataFrame()
    values = values.loc[[not is_normal(name) for name in values.index]].reindex(columns=symbols)
    genes, least = values.notna().any().sum(), min(MIN_GENES_PLACED, len(symbols) // 2)
    if len(values) < MIN_PATIENTS or genes < least:
        raise FlowSurvError(
            f"{name} has {counted(len(values), 'tumour')} and {genes} of the model's {len(symbols)} RNA genes. "
            f"It needs at least {MIN_PATIENTS} tumours and {least} of the genes."
        )
    unit = unit_of(values.to_numpy(), parts[0].path.name, measure=parts[0].measure)
    if unit.measure == Z_SCORES:
        raise FlowSurvError(f"{name} holds z-scores. It needs counts, TPM, FPKM or their logs.")
    return values, unit
