"""Gene groups: each becomes one token of the model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from flowsurv.errors import FlowSurvError
from flowsurv.files.text_files import read_text
from flowsurv.genes.hgnc import FORMER, GeneNames, symbol_of
from flowsurv.genes.names import split_feature

OTHER = "Other genes"
MAX_GROUPS = 400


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
