"""Feature names: `SYMBOL_kind`, where a bare symbol means RNA."""

import re
from functools import lru_cache

KINDS = RNA, CNV, MUT = ("rnaseq", "cnv", "mut")
KIND_NAMES = {RNA: "RNA", CNV: "copy number", MUT: "mutations"}

# Outcomes and patient facts travel beside the genes in published tables. As features they would leak the answer.
_NOT_A_GENE = re.compile(
    r"(?<![a-z0-9])(time|futime|event|fold|age|sex|gender|female|stage|grade|status|censor\w*|survival|os|dss|dfs|dfi"
    r"|pfs|pfi|rfs|days?|months?|years?|death|dead|died|deceased|alive|follow\w*|duration|risk|site|type|oncotree"
    r"|train|unnamed|index|id|case|patient|sample|slide|total|tumou?r|size|weight|height|bmi|purity|batch|smok\w*)"
    r"(?![a-z0-9])"
    r"|^__|^n_(unmapped|multimapping|nofeature|ambiguous)$|^\W*$",
    re.IGNORECASE,
)


def stated_kind(name: str) -> str | None:
    """The kind that a name's suffix gives."""
    symbol, _, kind = name.strip().replace(" ", "_").rpartition("_")
    return kind.lower() if symbol and kind.lower() in KINDS else None


@lru_cache(maxsize=2**17)
def split_feature(name: str) -> tuple[str, str]:
    """(symbol, kind), in their standard letter case."""
    name = name.strip().upper()
    return (name[: -len(kind) - 1], kind) if (kind := stated_kind(name)) else (name, RNA)


def may_be_gene(name: str) -> bool:
    """False for outcomes, patient facts and the summary rows of read counters."""
    return name.startswith("ENSG") or bool(stated_kind(name)) or not _NOT_A_GENE.search(name)
