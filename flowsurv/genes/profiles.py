"""What one gene file holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from flowsurv.errors import Note

Species = Literal["human", "mouse"]
_ENDINGS = re.compile(
    r"(\.(gz|bz2|xz|zip|txt|tsv|csv|tab|xlsx?|parquet|gct|maf|sf|out|results|genes|quant|htseq|counts|fpkm(-uq)?|tpm"
    r"|rna_seq|augmented_star_gene_counts|ReadsPerGene))+$",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Profiles:
    """One kind of measurement from one file."""

    path: Path
    kind: str
    values: pd.DataFrame
    """[samples, symbols], NaN where unknown."""
    measure: str = ""
    """Counts, TPM or FPKM, where the file says so."""
    notes: list[Note] = field(default_factory=list)
    stated: bool = False
    """The names ended in their kind, or the format holds nothing but genes."""
    only_mutated: bool = False
    """The file lists the mutated genes, so every other gene is 0."""
    mouse: bool = False
    """The symbols are spelled as those of a mouse or a rat."""

    def of_genes(self, symbols: list[str], dtype: type = float) -> np.ndarray:
        return self.values.reindex(columns=symbols, fill_value=0 if self.only_mutated else np.nan).to_numpy(dtype)


def species_of(parts: Sequence[Profiles]) -> Species | None:
    return ("mouse" if any(part.mouse for part in parts) else "human") if parts else None


def name_after(path: Path) -> str:
    """The name of a file's one sample. Salmon and RSEM give every sample's file the same name, in its own folder."""
    name = _ENDINGS.sub("", path.name)
    return path.resolve().parent.name if name in ("", "quant") else name


def some(names: list[str], most: int = 5) -> str:
    """A list for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
