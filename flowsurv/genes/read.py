"""Read gene files of any supported format."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.tables import Table, is_number, plain_name
from flowsurv.genes import copy_number
from flowsurv.genes.hgnc import ALIAS, CURRENT, EXACT, Match, human_genes, symbol_of
from flowsurv.genes.matrix import Finder, read_matrix
from flowsurv.genes.mutations import is_maf, read_gene_list, read_maf
from flowsurv.genes.names import CNV, MUT, RNA, split_feature
from flowsurv.genes.profiles import Profiles
from flowsurv.genes.reference import MIN_PATIENTS
from flowsurv.genes.units import Z_SCORES, Unit, unit_of
from flowsurv.identifiers import is_normal
from flowsurv.runtime.paths import CLUTTER

Paths = str | Path | Iterable[str | Path]

MIN_COVERAGE = 0.15
_MEASURES = {"tpm": "TPM", "fpkm": "FPKM", "rpkm": "FPKM"}
_GENES_FOR_PLOIDY = 1000
_NOT_DATA = ("MANIFEST.txt", "annotations.txt", *CLUTTER)


def list_files(given: Paths | None) -> list[Path]:
    """The files given, and those inside the folders given, less the logs that come with a GDC download."""
    files = []
    for path in map(Path, [given] if isinstance(given, str | Path) else given or ()):
        if not path.is_dir():
            files.append(path)
            continue
        inside = [
            file
            for file in sorted(path.rglob("[!.]*"))
            if file.is_file() and file.suffix != ".parcel" and file.name not in _NOT_DATA
        ]
        if not inside:
            raise FlowSurvError(f"The folder {path} holds no files.")
        files += inside
    return files


def any_gene(name: str) -> Match:
    """A `Finder` that takes every name, for a cohort: its genes are whatever its files hold."""
    given = split_feature(name)[0]
    symbol = symbol_of(given)
    if symbol != given:
        return symbol, CURRENT
    return symbol, ALIAS if symbol.startswith("ENSG") or symbol.isdecimal() else EXACT


def read_profiles(
    path: Path, find: Finder = any_gene, kind: str | None = None, is_sample: Callable[[str], object] | None = None
) -> list[Profiles]:
    """What a file has of the genes that `find` accepts. `kind` is that of bare gene names, if it is known."""
    table = Table(path)
    if is_maf(table):
        return [read_maf(table, find)]
    if len(table.header) < 2 or (table.is_one_row and not any(map(is_number, table.header))):
        return [read_gene_list(path, find, kind == MUT)]
    matrix = read_matrix(table, find, is_sample)
    words = plain_name(path.name).split("_")
    measure = matrix.measure or next((_MEASURES[word] for word in words if word in _MEASURES), "")
    parts = []
    for stated, (values, notes) in matrix.by_kind(path.name).items():
        found = stated or kind or (RNA if matrix.measure else _kind_of(values.to_numpy(), table))
        if not stated and found == CNV and copy_number.are_copies(values.to_numpy(), table):
            values = _calls(values, path, is_sample)
            text = f"The numbers of copies in {path.name} were turned into calls around each sample's ploidy."
            notes.append(Note("copies-as-calls", text, Severity.INFO))
        if not stated and found == MUT and not (values.isin([0, 1]) | values.isna()).all(axis=None):
            raise FlowSurvError(f"{path.name} has values other than 0 and 1. Give a MAF, a list of genes or 0 and 1.")
        parts.append(Profiles(path, found, values, measure, notes, bool(stated)))
    return parts


def _kind_of(values: np.ndarray, table: Table) -> str:
    known = values[np.isfinite(values)]
    name = plain_name(table.path.name)
    if copy_number.says_copy_number(table) and not re.search("rna|expr", name):
        return CNV
    if not len(known) or np.abs(known).max() > 2 or (known % 1).any():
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


def _calls(copies: pd.DataFrame, path: Path, is_sample: Callable[[str], object] | None) -> pd.DataFrame:
    """Ploidy is the median over the whole genome, not over a model's often amplified genes; 2 for a small panel."""
    ploidy = pd.Series(2.0, copies.index)
    genome = read_matrix(Table(path), human_genes().find, is_sample)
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
) -> dict[Path, list[Profiles]]:
    """Each file's contents. Files in `genes` may hold any kind."""
    given = ((genes, None), (mutations, MUT), (copy_numbers, CNV))
    return {path: read_profiles(path, find, kind, is_sample) for paths, kind in given for path in list_files(paths)}


def read_reference(path: Path, find: Finder, symbols: list[str]) -> tuple[pd.DataFrame, Unit]:
    """Raw RNA of these genes in a table of tumours, or in a folder with a file for each."""
    parts = [part for parts in read_files(path, find=find).values() for part in parts if part.kind == RNA]
    values = pd.concat([part.values for part in parts]) if parts else pd.DataFrame()
    values = values.loc[[not is_normal(name) for name in values.index]].reindex(columns=symbols)
    genes = values.notna().any().sum()
    if len(values) < MIN_PATIENTS or genes < MIN_COVERAGE * len(symbols):
        raise FlowSurvError(
            f"The reference {path.name} has {len(values)} tumours and {genes} of the model's {len(symbols)} RNA genes. "
            f"It needs at least {MIN_PATIENTS} tumours and {MIN_COVERAGE:.0%} of the genes."
        )
    unit = unit_of(values.to_numpy(), path.name, measure=parts[0].measure)
    if unit.measure == Z_SCORES:
        raise FlowSurvError(f"The reference {path.name} holds z-scores. It needs counts, TPM, FPKM or their logs.")
    return values, unit
