"""Which patient a file or a sample is named after."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

TISSUE_COLUMNS = ("tissue_type", "sample_type")
NORMAL_TISSUE = re.compile(r"\bnormal\b", re.IGNORECASE)
"""How the columns above mark a sample that is no tumour, as in GDC's `Solid Tissue Normal`."""

_BARCODE = re.compile(r"TCGA[-._]([0-9A-Z]{2})[-._]([0-9A-Z]{4})(?![0-9A-Z])", re.IGNORECASE)
_SAMPLE_TYPE = re.compile(_BARCODE.pattern + r"[-._](\d\d)(?!\d)", re.IGNORECASE)
_NORMAL = re.compile(r"(?:^|[\W_])(?:normal|adjacent)\d*(?![a-z])|\d[-_. ]?(?:n|nat)(?:$|\.[a-z])", re.IGNORECASE)
_SOLID_TISSUE_NORMAL = 11
_BREAK = re.compile(r"[-_. ]|(?<=\d)[tn](?![a-z0-9])|$")


def as_names(names: Sequence[str]) -> list[str]:
    """One name is not a list of its letters."""
    return [names] if isinstance(names, str) else list(names)


def barcode(name: str) -> str | None:
    """The TCGA patient barcode anywhere in a name, in its standard spelling."""
    found = _BARCODE.search(name)
    return f"TCGA-{found[1]}-{found[2]}".upper() if found else None


def sample_type(name: str) -> int:
    """The TCGA sample code in a name: 1 for a primary tumour, up to 9 for other tumours, from 10 for normal tissue.

    Any other name is a primary tumour's, unless it has a word such as `normal`, or ends in a number and `N`.
    """
    if found := _SAMPLE_TYPE.search(name):
        return int(found[3])
    return _SOLID_TISSUE_NORMAL if _NORMAL.search(_BARCODE.sub("0", name)) else 1


def is_normal(name: str) -> bool:
    """Whether a sample's name marks normal tissue or a control."""
    return 10 <= sample_type(name) < 30


def _rewritten(name: str) -> str:
    """What is left of a name after R (`1-a` becomes `X1.a`) or a spreadsheet (`007` becomes `7`) has had it."""
    name = re.sub(r"[\W_]", ".", re.sub(r"^x(?=\d)", "", name))
    return name.lstrip("0") or "0" if name.isdecimal() else name


class Roster:
    """A set of patient ids, looked up by the names of their files and samples.

    `others` are the ids of patients who were left out. Their samples belong to nobody, however like a member's.
    """

    def __init__(self, case_ids: Iterable[str], others: Iterable[str] = ()) -> None:
        members = {case_id.casefold(): case_id for case_id in case_ids}
        self._ids: dict[str, str | None] = {other.casefold(): None for other in others} | members
        self._barcodes = {code: case_id for case_id in members.values() if (code := barcode(case_id))}
        self._alike = defaultdict(list)
        for folded, case_id in self._ids.items():
            self._alike[_rewritten(folded)].append(case_id)

    def only(self, case_ids: Iterable[str]) -> "Roster":
        """The roster of some of these patients, with the rest among the `others`."""
        return Roster(case_ids, self._ids)

    def find(self, name: str) -> str | None:
        """The longest id that opens `name` and ends at a separator (`P1_a` is P1, `P10` is not), or its barcode's.

        A name that a tool has rewritten counts if it can be only one patient's. So does the path of an aligner's file.
        """
        folded = name.casefold()
        found = self._opening(folded)
        if not found and (parts := re.split(r"[/\\]", folded))[1:]:
            found = self._opening(parts[-1]) or [one for part in parts[:-1] for one in self._opening(part)]
        if not found and folded.endswith(".bam"):  # R turns the path's slashes into dots.
            found = [one for dot in re.finditer(r"\.(?=\D)", folded) for one in self._opening(folded[dot.end() :])]
        if found:
            return found[0] if len(set(found)) == 1 else None
        return self._barcodes.get(barcode(name) or "")

    def _opening(self, folded: str) -> list[str | None]:
        for stop in reversed([found.start() for found in _BREAK.finditer(folded)]):
            if (start := folded[:stop]) in self._ids:
                return [self._ids[start]]
            if alike := self._alike.get(_rewritten(start)):
                return alike
        return []
