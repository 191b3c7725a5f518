"""GENCODE's gene lengths, which let a model convert between counts and TPM with no network."""

import numpy as np
import pandas as pd

from flowsurv.cohorts.public.tcga_sources import GENE_LENGTHS
from flowsurv.errors import FlowSurvError, Note
from flowsurv.files.download import fetch
from flowsurv.genes.hgnc import GeneNames, known_symbols
from flowsurv.genes.names import RNA, split_feature
from flowsurv.genes.reference import pack
from flowsurv.genes.rna_scale import RnaScale


def with_gene_lengths(scale: RnaScale, features: list[str], notes: list[Note]) -> RnaScale:
    """Add them where a model of human genes carries a reference. They are downloaded once."""
    symbols = [symbol for symbol, kind in map(split_feature, features) if kind == RNA]
    if not scale.references or len(known_symbols(symbols)) <= len(symbols) / 2:
        return scale
    try:
        table = pd.read_csv(fetch(GENE_LENGTHS), sep="\t", index_col=0)
    except FlowSurvError as error:
        text = "Without gene lengths, this model will not convert between counts and TPM."
        notes.append(Note("no-gene-lengths", f"{text} {error.note.text}"))
        return scale
    find = GeneNames(symbols).find
    found = {match[0]: length for name, length in table["aggregate_length"].items() if (match := find(name))}
    logs = np.log(pd.Series(found, dtype=float).reindex(symbols))
    return scale.model_copy(update={"lengths": pack(np.exp((logs - logs.median()).round(2)).to_numpy())})
