"""Gene sets, and the groups into which they divide a model's features."""

import csv
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import dropwhile, zip_longest
from pathlib import Path

import pandas as pd

from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.tables import MISSING, Source, plain_name
from flowsurv.files.text_files import read_text
from flowsurv.files.workbooks import cell_text
from flowsurv.genes.hgnc import FORMER, GeneNames, known_symbols, symbol_of
from flowsurv.genes.names import split_feature
from flowsurv.genes.table_columns import GENE_COLUMN

OTHER = "Other genes"
MAX_GROUPS = 400


def read_gene_sets(source: Source | Mapping[str, Iterable[str]]) -> dict[str, set[str]]:
    """From a GMT file, from a signature table with a column for each set as in MCAT and SurvPath, or from a mapping."""
    if isinstance(source, str | Path):
        path = Path(source)
        lines = [line for line in read_text(path).splitlines() if line.strip('\t,;" ') and line.lstrip('"')[0] != "#"]
        separator = max("\t,;", key="".join(lines[-20:]).count)
        if ".gmt" in path.suffixes or not lines or (separator == "\t" and not _genes_below_names(lines)):
            return read_gmt(path)
        rows = list(csv.reader(lines, delimiter=separator))
        rows = list(dropwhile(lambda row: 2 * sum(map(bool, row)) < len(rows[-1]), rows))  # Titles.
        columns: Iterable[tuple[Hashable, Iterable[object]]] = ((name, cells) for name, *cells in zip_longest(*rows))
    else:
        columns = source.items()
    sets: dict[str, set[str]] = {}
    for name, cells in columns:
        members = [cell.strip() for cell in map(cell_text, pd.Series(list(cells), dtype=object).dropna())]
        members, label = [cell for cell in members if cell not in MISSING], " ".join(str(name or "").split())
        if (members and name is None) or (label and GENE_COLUMN.fullmatch(plain_name(label))):
            raise _not_sets()
        # A column that repeats itself holds remarks, and one without a name holds the rows' numbers.
        if len(set(members)) > len(members) / 2 and label and not label.startswith("Unnamed: "):
            sets.setdefault(label, set()).update(map(symbol_of, members))
    if not sets:
        raise _not_sets()
    return sets


def _genes_below_names(lines: list[str]) -> bool:
    """In a signature table the first row names sets and the first column holds genes. In a GMT it is the reverse."""
    first = [line.partition("\t")[0].strip('" ').upper() for line in lines[1:50]]
    header = lines[0].upper().split("\t")[2:]
    return len(known_symbols(first)) > len(set(first) - {""}) / 2 and len(known_symbols(header)) <= len(header) / 2


def _not_sets() -> FlowSurvError:
    return FlowSurvError(
        "Gene sets need a GMT file, or a table with a column for each set: its name, and below it its genes.",
        kind="gene-sets",
        option=Option("gene_sets"),
    )


def read_gmt(path: Path) -> dict[str, set[str]]:
    """One set a line: name, description, then symbols or ids, separated by tabs."""
    sets: dict[str, set[str]] = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        cells = [cell.strip().strip('"') for cell in line.split("\t")]
        if not any(cells) or cells[0].startswith("#") or not (sets or any(cells[2:])):
            continue
        if not any(cells[2:]):
            raise _not_gmt(f"Line {number} of {path.name}")
        sets.setdefault(cells[0], set()).update(symbol_of(cell) for cell in cells[2:] if cell)
    if not sets:
        raise _not_gmt(f"Each line of {path.name}")
    return sets


def _not_gmt(where: str) -> FlowSurvError:
    return FlowSurvError(f"{where} needs a name, a description and genes, separated by tabs.")


def write_gmt(sets: Mapping[str, Sequence[str]], description: str, path: Path) -> None:
    lines = ["\t".join([name, description, *symbols]) + "\n" for name, symbols in sets.items()]
    path.write_text("".join(lines), encoding="utf-8")


def group_features(features: Sequence[str], sets: Mapping[str, set[str]]) -> dict[str, list[int]]:
    """The columns of each non-empty group. A gene may be in several; those in none get a group of their own."""
    symbols = [split_feature(feature)[0] for feature in features]
    ours = set(symbols)
    find = GeneNames(ours).find
    # A set and a cohort may each use a gene's former symbol.
    sets = {
        name: {match[0] for symbol in members if (match := find(symbol)) and match[1] <= FORMER}
        for name, members in sets.items()
    }
    sets = {**sets, OTHER: sets.get(OTHER, set()) | ours.difference(*sets.values())}
    groups = {name: [i for i, symbol in enumerate(symbols) if symbol in members] for name, members in sets.items()}
    groups = {name: columns for name, columns in groups.items() if columns}
    if len(groups) > MAX_GROUPS:
        raise FlowSurvError(f"The gene sets give {len(groups)} groups; the limit is {MAX_GROUPS}. Keep fewer sets.")
    return groups
