"""Which patient a file or a sample is named after."""

import re
from collections.abc import Iterable

_BARCODE = re.compile(r"TCGA[-._]([0-9A-Z]{2})[-._]([0-9A-Z]{4})(?![0-9A-Z])", re.IGNORECASE)
_SAMPLE_TYPE = re.compile(_BARCODE.pattern + r"[-._](\d\d)(?!\d)", re.IGNORECASE)
_BREAK = re.compile(r"[-_. ]|$")


def barcode(name: str) -> str | None:
    """The TCGA patient barcode anywhere in a name, in its standard spelling."""
    found = _BARCODE.search(name)
    return f"TCGA-{found[1]}-{found[2]}".upper() if found else None


def sample_type(name: str) -> int:
    """The TCGA sample code in a name: 1 for a primary tumour, up to 9 for other tumours. 1 where there is none."""
    found = _SAMPLE_TYPE.search(name)
    return int(found[3]) if found else 1


def is_normal(name: str) -> bool:
    """Whether a TCGA sample barcode marks normal tissue or a control."""
    return 10 <= sample_type(name) < 30


class Roster:
    """A set of patient ids, looked up by the names of their files and samples."""

    def __init__(self, case_ids: Iterable[str]) -> None:
        self._ids = {case_id.casefold(): case_id for case_id in case_ids}
        self._barcodes = {code: case_id for case_id in self._ids.values() if (code := barcode(case_id))}

    def find(self, name: str) -> str | None:
        """The longest id that opens `name` and ends at a separator (`P1_a` is P1, `P10` is not), or its barcode's."""
        folded = name.casefold()
        for stop in reversed([found.start() for found in _BREAK.finditer(folded)]):
            if folded[:stop] in self._ids:
                return self._ids[folded[:stop]]
        return self._barcodes.get(barcode(name) or "")
