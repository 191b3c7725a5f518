"""A table of gene values, with genes as rows or as columns, or with a row for each gene and sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError, Note
from flowsurv.files.tables import ID_COLUMNS, MISSING, Table, from_text, is_number, is_summary, numbers, plain_name
from flowsurv.files.text_files import check_shape
from flowsurv.files.workbooks import cell_text
from flowsurv.genes.hgnc import CURRENT, FORMER, Match
from flowsurv.genes.names import may_be_gene, stated_kind
from flowsurv.genes.profiles import name_after, some
from flowsurv.genes.table_columns import (
    GENE_COLUMN,
    NAME_COLUMN,
    are_entrez_ids,
    divides_into_samples,
    is_words,
    may_hold_values,
    name_columns,
    not_measurements,
    sample_column,
    spelled_as_mouse,
)

Finder = Callable[[str], Match | None]

# Where a file has one sample in several units, the first of these that it has is read.
VALUE_COLUMNS = {
    **dict.fromkeys(("tpm_unstranded", "tpm"), "TPM"),
    **dict.fromkeys(("fpkm_unstranded", "fpkm", "rpkm", "fpkm_uq"), "FPKM"),
    **dict.fromkeys(
        ("unstranded", "expected_count", "numreads", "raw_count", "read_count", "counts", "count"), "counts"
    ),
    **dict.fromkeys(("normalized_count", "copy_number", "value", "expression", "z", "zscore", "z_score"), ""),
}
_WEIGHT_OF_A_NUMBER = 0.1
_MOST_LONG_COLUMNS = 40
"""A table with a row for each gene and sample has few columns."""


@dataclass(frozen=True)
class Matrix:
    values: np.ndarray
    """[samples, genes]"""
    samples: list[str]
    genes: list[tuple[str, str | None, int]]
    """Symbol, the kind if the name states it, and the rank of the match."""
    measure: str = ""
    mouse: bool = False
    notes: list[Note] = field(default_factory=list)

    def by_kind(self, source: str) -> dict[str | None, tuple[pd.DataFrame, list[Note]]]:
        """For each stated kind, a table with one column a gene, and notes on the genes that repeat."""
        places: dict[str | None, dict[str, list[int]]] = {}
        for place in sorted(range(len(self.genes)), key=lambda place: self.genes[place][2]):
            symbol, kind, rank = self.genes[place]
            same = places.setdefault(kind, {}).setdefault(symbol, [])
            if not same or self.genes[same[0]][2] == rank:
                same.append(place)
        return {kind: self._merged(genes, source) for kind, genes in places.items()}

    def _merged(self, places: dict[str, list[int]], source: str) -> tuple[pd.DataFrame, list[Note]]:
        values, unclear = self.values[:, [same[0] for same in places.values()]], []
        for column, (symbol, same) in enumerate(places.items()):
            if len(same) > 1:
                repeats = self.values[:, same]
                # Aligners list a gene's copy on the Y chromosome with no reads.
                if (filled := np.nan_to_num(repeats).any(0)).any():
                    repeats = repeats[:, filled]
                values[:, column] = np.fmin.reduce(repeats, 1)
                if (np.fmax.reduce(repeats, 1) > values[:, column]).any():
                    values[:, column] = np.nan
                    unclear.append(symbol)
        problem = f"{source} has different values for one gene in several places ({some(unclear)})"
        if len(unclear) > len(places) / 2:
            raise FlowSurvError(f"{problem}. It needs one row or column a gene, and one for each sample.")
        table = _one_row_a_sample(pd.DataFrame(values, self.samples, list(places)), source)
        return table, [Note("repeated-genes", f"{problem}; those genes count as unknown.")] if unclear else []


def read_matrix(table: Table, find: Finder, is_sample: Callable[[str], object] | None = None) -> Matrix:
    """The genes that `find` accepts. They tell which way round the table is, unless `is_sample` does."""
    _supply_header(table, find)
    headers = [plain_name(name) for name in table.header]
    names = [i for i, name in enumerate(headers) if name and NAME_COLUMN.fullmatch(name)]
    if not names or (names[0] and headers[0] in ("", *ID_COLUMNS)) or headers[names[0]] == "description":
        names.insert(0, 0)
    owners = sample_column(table.header)
    if (
        owners is not None
        and len(headers) < _MOST_LONG_COLUMNS
        and any(map(GENE_COLUMN.fullmatch, filter(None, headers)))
    ):
        names = [i for i in names if i != owners]
        return _genes_as_rows(table, table.read(text=[*names, owners]), names, find, owners)
    ids = next((headers.index(name) for name in ID_COLUMNS if name in headers), 0)
    if is_sample:
        one_sample = not VALUE_COLUMNS.keys().isdisjoint(headers)
        if not one_sample and _count(table.read([ids], [ids])[ids].dropna(), is_sample) > _count(
            table.header[1:], is_sample
        ):
            return _genes_as_columns(table, find, ids)
        if is_sample(table.header[names[0]]):
            raise FlowSurvError(
                f"{table.name} has no gene names: its first column is the sample {table.header[names[0]]}. Add a "
                "column of gene symbols, Ensembl gene ids or Entrez ids.",
                kind="no-gene-names",
            )
        return _genes_as_rows(table, table.read(text=names), names, find)
    # Sample names such as P01 or S1 are often some gene's alias, which alone does not make them genes.
    matches = [match for name in table.header if (match := find(name))]
    in_header = (
        _count(table.header, find) if any(rank <= FORMER for _, rank in matches) or headers[ids] in ID_COLUMNS else 0
    )
    if (
        sum(not name.isdecimal() and (match := find(name)) is not None and match[1] <= CURRENT for name in table.header)
        > 50
    ):
        return _genes_as_columns(table, find, ids)
    rows = table.read(text=names, keep=find)
    if in_header > max(_count(rows[column].dropna(), find) for column in names):
        return _genes_as_columns(table, find, ids)
    return _genes_as_rows(table, rows, names, find)


def _count(names: Sequence[str], accept: Callable[[str], object]) -> float:
    """A number may be an Entrez id, a sample's id or neither, so it says little."""
    return sum(_WEIGHT_OF_A_NUMBER if name.isdecimal() else 1 for name in names if accept(name))


def _supply_header(table: Table, find: Finder) -> None:
    """HTSeq, STAR and FPKM files start with their first gene."""
    first, *others = table.header
    others = list(filter(None, others))
    if (
        not others
        or not all(is_number(cell) or cell in MISSING for cell in others)
        or NAME_COLUMN.fullmatch(plain_name(first))
        or plain_name(first) in ID_COLUMNS
    ):
        return
    if first == "N_unmapped" and len(others) == 3:
        table.has_no_header(["gene", "unstranded", "stranded_first", "stranded_second"])
    elif len(others) == 1:
        table.has_no_header(["gene", "value", *table.header[2:]])
    elif first.startswith("ENSG") or not all(map(str.isdecimal, others)):
        raise FlowSurvError(f"{table.name} has no header. Add a first row that names its columns.")


def _gene(names: Sequence[str], find: Finder) -> tuple[str, str | None, int] | None:
    """The best match among the names of one row or column."""
    found = [(match[0], stated_kind(name), match[1]) for name in names if (match := find(name)) and may_be_gene(name)]
    return min(found, key=lambda gene: gene[2], default=None)


def _genes_as_rows(
    table: Table, rows: pd.DataFrame, names: list[int], find: Finder, owners: int | None = None
) -> Matrix:
    """`owners` is the column that names each row's sample, if a header says so."""
    headers = [plain_name(name) for name in table.header]
    columns, names = (
        may_hold_values(table, rows, names if owners is None else [*names, owners]),
        name_columns(table, rows, names),
    )
    if chosen := next((name for name in VALUE_COLUMNS if name in headers), ""):
        columns = [headers.index(chosen)]
        if headers.count(chosen) > 1:
            raise FlowSurvError(f"{table.name} has several '{chosen}' columns. Name each after its sample.")
    genes = [_gene([name for name in row if isinstance(name, str)], find) for row in rows[names].to_numpy().tolist()]
    rows, found = rows if all(genes) else rows[[bool(gene) for gene in genes]], list(filter(None, genes))
    cells, rows = rows[columns], rows.drop(columns=columns)
    values = _numbers(table, cells, rows[names[0]])
    others = not_measurements(values, np.array(columns) < names[0])
    text = f"In {table.name}, these columns cannot be samples, and are left out: {some(list(cells.columns[others]))}."
    notes = [Note("not-samples", text)] if others.any() else []
    values, columns = values[:, ~others] if others.any() else values, list(np.array(columns, int)[~others])
    mouse = any(spelled_as_mouse(list(rows[i].dropna()), find) for i in names)
    matrix = Matrix(values.T, [table.header[i] for i in columns], found, VALUE_COLUMNS.get(chosen, ""), mouse, notes)
    if owners is None and len(columns) == 1 and len(set(found)) < len(found):
        symbols = pd.Series([gene[0] for gene in found], rows.index)
        owners = next((i for i in rows if divides_into_samples(symbols, rows[i])), None)
    if owners is not None:
        return _by_sample(matrix, rows[owners], table.header[owners], table.name)
    return replace(matrix, samples=[name_after(table.path)]) if chosen else matrix


def _by_sample(long: Matrix, owners: pd.Series, header: str, source: str) -> Matrix:
    """From one value for each gene and sample. A pair that is not listed is unknown."""
    if len(long.samples) != 1 or owners.isna().any():
        raise FlowSurvError(
            f"{source} names samples in its column '{header}', so each row needs a sample, and one value in a column "
            "called value. Correct it, or give a column for each sample."
        )
    rows, samples = pd.factorize(owners.map(cell_text).map(from_text))
    genes, distinct = pd.factorize(pd.Series(long.genes, dtype=object))
    # A pair that is listed again goes into another column, so that it is judged like any repeated gene.
    repeat = pd.Series(genes).groupby([rows, genes]).cumcount().to_numpy()
    columns, codes = pd.factorize(genes + repeat * len(distinct))
    check_shape(Path(source), len(samples), len(codes))
    values = np.full((len(samples), len(codes)), np.nan)
    values[rows, columns] = long.values[0]
    return replace(long, values=values, samples=list(samples), genes=list(distinct[codes % len(distinct)]))


def _genes_as_columns(table: Table, find: Finder, ids: int) -> Matrix:
    genes = {i: gene for i, name in enumerate(table.header) if (gene := _gene([name], find))}
    if not are_entrez_ids([name for name in table.header if is_number(name)]):
        genes = {i: gene for i, gene in genes.items() if not is_number(table.header[i])}
    if ids in genes:
        rows = table.read(list(genes), ())
        name = name_after(table.path)
        samples = pd.Series([f"{name} {row + 1}" for row in range(len(rows))] if len(rows) > 1 else [name][: len(rows)])
    else:
        rows = table.read([ids, *genes], [ids])
        samples = rows.pop(ids).map(from_text, na_action="ignore")
    # A footer has a text and no values.
    filled = rows.notna().to_numpy().any(1) & ~samples.map(is_summary).to_numpy(bool)
    rows, samples = rows[filled], samples[filled]
    if samples.isna().any():
        raise FlowSurvError(f"Data row {samples.isna().idxmax() + 1} of {table.name} has no sample id. Add one.")
    for i in rows.select_dtypes(object).columns:
        if is_words(rows[i]):
            del genes[i]
    rows, mouse = rows[list(genes)], spelled_as_mouse([table.header[i] for i in genes], find)
    return Matrix(_numbers(table, rows, samples), list(samples), list(genes.values()), mouse=mouse)


def _numbers(table: Table, cells: pd.DataFrame, names: pd.Series) -> np.ndarray:
    """The cells are given their names in place, since pandas would otherwise copy them all."""
    cells.index, cells.columns = pd.Index(names), pd.Index([table.header[i] for i in cells.columns])
    return numbers(cells, table.name).to_numpy()


def _one_row_a_sample(values: pd.DataFrame, source: str) -> pd.DataFrame:
    """PORPOISE and MCAT repeat a patient's row for each slide. Repeats must agree."""
    if values.index.is_unique:
        return values
    repeats = values.groupby(level=0, sort=False)
    lowest = repeats.min()
    if (differs := (repeats.max() > lowest).any(axis=1)).any():
        raise FlowSurvError(
            f"{source} has the sample {differs.idxmax()} more than once, with different values. Keep one."
        )
    return lowest
