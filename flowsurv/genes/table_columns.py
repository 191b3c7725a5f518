"""Which columns of a gene table name genes, which name samples, and which only describe the genes."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from flowsurv.errors import FlowSurvError
from flowsurv.files.tables import Table, is_number, is_summary, plain_name
from flowsurv.genes.hgnc import human_genes, known_symbols
from flowsurv.runtime.blocks import by_columns

NAME_COLUMN = re.compile(
    r"(ensembl|entrez|hugo|hgnc|ncbi|external)?_?(gene)?_?(symbol|name|id|ids)?(_version)?|description|locus_id"
)
GENE_COLUMN = re.compile(r"(?=.*(gene|symbol|hugo|hgnc|ensembl|entrez))" + NAME_COLUMN.pattern)
_SAMPLE_COLUMN = re.compile(
    r"(tumou?r_?)?(sample|aliquot|specimen|case|patient|subject|donor|participant|individual)s?_?"
    r"(id|name|barcode|code|no|number|identifier)?|tumou?r_?(id|name|barcode)|barcode|id_sample"
    r"|(icgc|bcr|submitted|submitter)_(sample|specimen|patient|donor)_(id|barcode)"
)
_PERSON = re.compile("case|patient|subject|donor|participant|individual")
_ANNOTATION = re.compile(
    r"(gene_|transcript_|tx_?|exon_|effective_?|eff_|chrom(osome)?_?|genomic_)?"
    r"((bio)?type|length|size|width|start|end|stop|pos(ition)?|strand)(_?(pos(ition)?|bp|kb))?"
    r"|transcript_id(s|_s)?|chr|chrom|chromosome(_name)?|seqnames?|tss|location|locus|(percent(age)?_)?(gene_)?gc\w*"
    r"|probe\w*|id_ref|cytoband|reference|coverage|(min|max)_copy_number|unnamed_\d+|index|row(_?(no|number|names?))?"
)
_SAYS_ENTREZ, _MAY_BE_ENTREZ = re.compile("entrez|ncbi|locus"), re.compile("gene_?id")
_PROBES = re.compile("probe|id_ref|feature|spot|cluster")
_OTHER_NAMES = {
    r"ENS[A-Z]*T\d{11}|[NX][MR]_\d+|uc\d{3}[a-z]{3}": "transcripts, not genes. Sum them by gene, as tximport does",
    r"ENS(MUS|RNO)G\d{11}": "genes of a mouse or a rat, and only human genes are known",
    r"\w+_at$|ILMN_\d+|A_\d+_P\d+|cg\d{8}|TC\d{2}": "array probes, not genes. Add a column of gene symbols",
}
_LEAST_POSITION, _LARGEST_LOG, _ROWS_TO_JUDGE = 100_000, 30, 20


def sample_column(headers: Sequence[str]) -> int | None:
    """The column whose header says that it names samples, or else patients."""
    found = [i for i, name in enumerate(map(plain_name, headers)) if _SAMPLE_COLUMN.fullmatch(name)]
    return min(
        found, key=lambda i: (bool(_PERSON.search(headers[i].lower())), "tum" not in headers[i].lower()), default=None
    )


def name_columns(table: Table, rows: pd.DataFrame, names: list[int]) -> list[int]:
    """Those of the candidates that name genes. Numbers do only if they are Entrez ids, and not, say, row numbers.

    A header such as Entrez settles it. Otherwise numbers count only where the table has no other names.
    """
    numeric = [i for i in names if rows[i].dropna().head(200).map(is_number).mean() > 0.5]
    kept = [i for i in names if i not in numeric or _SAYS_ENTREZ.search(plain_name(table.header[i]))]
    if not numeric or any(rows[i].notna().any() for i in kept):
        return kept
    whole = table.read(numeric, numeric)
    if found := [i for i in numeric if are_entrez_ids(list(whole[i].dropna()), plain_name(table.header[i]))]:
        return found
    raise no_gene_names(table, list(whole[numeric[-1]].dropna()))


def are_entrez_ids(numbers: Sequence[str], header: str = "") -> bool:
    """Most small numbers are some gene's id, so the numbers of rows, probes or reads could pass for ids."""
    ids = {number.removesuffix(".0") for number in numbers}
    if not ids or _PROBES.search(header) or len(ids) < 0.8 * len(numbers) or not all(map(str.isdecimal, ids)):
        return False
    if len(ids) > 0.5 * (max(map(int, ids)) - min(map(int, ids)) + 1) and len(ids) > 2:
        return False
    known = sum(human_genes().find(number) is not None for number in ids) / len(ids)
    return known > (0.4 if _MAY_BE_ENTREZ.search(header) else 0.8)


def no_gene_names(table: Table, cells: Sequence[str]) -> FlowSurvError:
    return FlowSurvError(
        f"{table.name} has no gene names: where they should be, it has numbers ({', '.join(cells[:3])}) that are not "
        "Entrez ids. Add a column of gene symbols, Ensembl gene ids or Entrez ids.",
        kind="no-gene-names",
    )


def explain_other_names(table: Table) -> None:
    """For a table in which no gene was found: refuse it with the cause, if its names are of a known sort."""
    for cells in (list(filter(None, table.head(200).iloc[:, 0])), table.header[1:200]):
        for pattern, cause in _OTHER_NAMES.items():
            if len(found := list(filter(re.compile(pattern).match, cells))) > len(cells) / 2:
                raise FlowSurvError(f"The names in {table.name}, such as {found[0]}, are {cause}.", kind="not-genes")
        if sum(map(is_number, cells)) > len(cells) / 2 and not are_entrez_ids(cells):
            raise no_gene_names(table, cells)


def may_hold_values(table: Table, rows: pd.DataFrame, names: list[int]) -> list[int]:
    """The columns that neither their header nor their text marks as a description of the genes."""
    columns = [
        i
        for i, name in enumerate(table.header)
        if name and i not in names and not is_summary(name) and not _ANNOTATION.fullmatch(plain_name(name))
    ]
    words = rows.select_dtypes(object).columns.intersection(columns)
    return sorted(set(columns).difference(i for i in words if is_words(rows[i])))


def not_measurements(values: np.ndarray, before_names: np.ndarray) -> np.ndarray:
    """Which columns of [genes, columns] hold whole numbers that cannot be a sample's, whatever they are called.

    They are too large for any gene to be faint, or are large beside columns of logs, or count the rows.
    """
    if len(values) < _ROWS_TO_JUDGE or values.shape[1] < 2:
        return np.zeros(values.shape[1], bool)
    fractions, positions, large, rising = by_columns(_shares, values)
    whole = fractions == 0
    beside_logs = not whole.all() and not large[~whole].any()
    found = whole & ((positions > 0.9) | (beside_logs & (large > 0.5)) | (before_names & (rising == 1)))
    return found & ~found.all()


def _shares(values: np.ndarray) -> list[np.ndarray]:
    """Each column's share of fractions, of values as large as a position, of those above any log, and of rises."""
    tests = values > np.floor(values), values > _LEAST_POSITION, values > _LARGEST_LOG, np.diff(values, axis=0) > 0
    return [passed.mean(0) for passed in tests]


def divides_into_samples(genes: pd.Series, column: pd.Series) -> bool:
    """Whether most genes have several rows, which this column, with few different values, tells apart."""
    pairs = pd.DataFrame({"gene": genes, "sample": column}).dropna()
    repeats = pairs["gene"].duplicated(keep=False).mean() > 0.5
    return bool(repeats and pairs["sample"].nunique() <= len(pairs) / 4 and pairs.duplicated().mean() < 0.05)


def is_words(column: pd.Series) -> bool:
    """A column of annotation, not of values with a few mistakes."""
    cells = column.dropna().astype(str)
    return len(cells) > 1 and bool(cells.str.contains(r"^[^\W\d]").all())


def spelled_as_mouse(names: Sequence[str], find: Callable[[str], object]) -> bool:
    """Whether most symbols have only their first letter in capitals, which marks a gene of a mouse or a rat."""
    symbols = [name for name in names[:: len(names) // 500 + 1] if re.fullmatch(r"[A-Za-z]{2}[A-Za-z\d-]*", name)]
    symbols = [name for name in symbols if not name.upper().startswith("ENSG") and find(name)]
    capitalised = [name for name in symbols if name == name.capitalize()]
    if len(capitalised) <= max(len(symbols) / 2, 2):
        return False
    genes = {name.upper() for name in capitalised}  # Made-up names, such as Gene1, are of no species.
    return len(known_symbols(genes)) > len(genes) / 3
