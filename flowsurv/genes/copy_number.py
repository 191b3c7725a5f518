"""Gene-level copy number as calls from -2 (deep deletion) to 2 (amplification)."""

import re

import numpy as np

from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.tables import Table, plain_name

PARTLY_DELETED = -1.5
"""cBioPortal's call for a deep deletion of part of a gene."""
_MOST_COPIES_ON_AVERAGE = 12
_IN_A_NAME = re.compile(r"(^|_)(s?cna|cnv|copy_?number|gistic2?|by_genes)(_|$)")


def says_copy_number(table: Table) -> bool:
    """Whether the file's name, or one of GDC's or GISTIC's columns, says so."""
    headers = {plain_name(name) for name in table.header[:12]}
    return bool(_IN_A_NAME.search(plain_name(table.path.name)) or headers & {"copy_number", "cytoband"})


def are_whole(known: np.ndarray) -> bool:
    return not (known[known != PARTLY_DELETED] % 1).any()


def are_copies(values: np.ndarray, table: Table) -> bool:
    """Whether these are numbers of copies, not calls."""
    known = values[np.isfinite(values)]
    if (known % 1).any() or (known.min(initial=0) < 0 and np.abs(known).max() > 2):
        raise FlowSurvError(
            f"{table.path.name} has continuous copy-number values. Give calls from -2 to 2 (cBioPortal's data_cna.txt, "
            "GISTIC's all_thresholded.by_genes.txt) or whole numbers of copies."
        )
    if not len(known) or known.min() < 0:
        return False
    if len(known) > 20 and known.mean() > _MOST_COPIES_ON_AVERAGE:
        raise FlowSurvError(
            f"{table.path.name} cannot be copy number: its genes would have {known.mean():.0f} copies on average.",
            kind="gene-kind",
            option=Option("genes"),
            remedy="If it holds RNA, give it with {option}.",
        )
    # A few calls may well be mostly 2, but a genome's cannot.
    mostly_two = np.median(known) == 2 and (len(known) > 20 or "copy_number" in map(plain_name, table.header[:12]))
    return bool(known.max() > 2 or mostly_two)


def as_calls(copies: np.ndarray, ploidy: np.ndarray) -> np.ndarray:
    """No copy is -2 and twice the sample's ploidy is 2; in between, the side of the ploidy gives -1, 0 or 1."""
    ploidy = ploidy[:, None]
    return np.sign(copies - ploidy) + (copies >= 2 * ploidy) - (copies == 0)
