"""Which gene a name means: a current or former symbol, an Ensembl id or an Entrez id."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from flowsurv.genes.names import KINDS, split_feature

TABLE = Path(__file__).with_name("hgnc.parquet")
EXACT, CURRENT, FORMER, ALIAS = range(4)
"""How well a name fits a gene. Of several rows for one gene, the lowest counts."""

Match = tuple[str, int]
"""A symbol and the rank of the match."""

_SUFFIXES = tuple(mark + kind.upper() for kind in KINDS for mark in "_ ")
_MONTHS = {"03": "MAR", "09": "SEP", "12": "DEC"}
_SPREADSHEET_DATE = re.compile(r"(\d\d?)[-. ](MAR|SEP|DEC)\w?|(MAR|SEP|DEC)\w?[-. ](\d\d?)")
_FULL_DATE = re.compile(r"\d{4}-(03|09|12)-(\d\d)(?: 00:00:00)?")
_ENSEMBL = re.compile(r"ENSG\d{11}")


@cache
def _table() -> pa.Table:
    return pq.ParquetFile(TABLE).read(use_threads=False)


def _matches(table: pa.Table) -> dict[str, Match]:
    names, symbols, ranks = (column.to_numpy().tolist() for column in table.columns)
    return dict(zip(names, zip(symbols, ranks, strict=True), strict=True))


def _where(column: str, values: Collection[str]) -> dict[str, Match]:
    return _matches(_table().filter(pc.is_in(_table()[column], pa.array(list(values), pa.string()))))


class GeneNames:
    """Names of these genes, as a model or a cohort spells them; without `symbols`, of every human gene."""

    def __init__(self, symbols: Collection[str] | None = None) -> None:
        if symbols is None:
            self._names = _matches(_table())
            return
        # Where two symbols now mean one gene, the better match takes the gene's other names.
        known = sorted(_where("name", symbols).items(), key=lambda item: item[1][1], reverse=True)
        ours = {current: symbol for symbol, (current, _) in known}
        self._names = {name: (ours[current], rank) for name, (current, rank) in _where("symbol", ours).items()}
        self._names |= {symbol: (symbol, EXACT) for symbol in symbols}

    def find(self, name: str) -> Match | None:
        """None for another gene, and for a name that could mean several."""
        if name[15:16] == "." and name.startswith("ENSG") and name[16:].isdecimal():
            return self._names.get(name[:15])
        name = name.strip().upper()
        if (match := self._names.get(name)) or name.isalnum():
            return match
        if name.endswith(_SUFFIXES):
            return self.find(split_feature(name)[0])
        return next(filter(None, map(self._names.get, _other_spellings(name))), None)


def _other_spellings(name: str) -> list[str]:
    if "ENSG" in name and (ensembl := _ENSEMBL.search(name)):
        return [] if name.endswith("_PAR_Y") else [ensembl[0]]
    if "|" in name or name.endswith(")"):  # TP53|7157 and TP53 (7157)
        return [part.strip(" )") for part in re.split(r"[|(]", name)]
    if date := _SPREADSHEET_DATE.fullmatch(name):
        return _dated(date[2] or date[3], int(date[1] or date[4]))
    if date := _FULL_DATE.fullmatch(name):
        return _dated(_MONTHS[date[1]], int(date[2]))
    # R writes NKX2-1 as NKX2.1, and a spreadsheet may write the id 7157 as 7157.0.
    return [name.replace(".", "-").replace("_", "-").replace(" ", "-"), name.removesuffix(".0")]


def _dated(month: str, day: int) -> list[str]:
    """The symbol that a spreadsheet turned into this date. 1-Mar and 2-Mar may each be MARCH or MARC."""
    if month == "MAR":
        return [f"MARCH{day}"] if day > 2 else []
    return [f"SEPT{day}" if month == "SEP" and day < 15 else f"{month}{day}"]


def known_symbols(symbols: Collection[str]) -> dict[str, str]:
    """Of those that are a human gene's current or former symbol, the current one."""
    return {name: symbol for name, (symbol, rank) in _where("name", symbols).items() if rank <= FORMER}


@cache
def human_genes() -> GeneNames:
    return GeneNames()


def symbol_of(name: str) -> str:
    """A symbol stays as the user has it; an id, or a symbol that a program mangled, becomes the current symbol."""
    name = name.strip().upper()
    plain = name[:1].isalpha() and name.replace("-", "").isalnum()
    if plain and not (_ENSEMBL.match(name) or _SPREADSHEET_DATE.fullmatch(name)):
        return name
    if match := human_genes().find(name):
        return match[0]
    return name.partition(".")[0] if _ENSEMBL.match(name) else name
