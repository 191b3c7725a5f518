"""The gene programmes that a model learns to read from a slide: MSigDB's Hallmark sets, or the cohort's own."""

from collections.abc import Mapping, Sequence

from flowsurv.cohorts.public.tcga_sources import HALLMARK_CREDIT, HALLMARKS
from flowsurv.errors import FlowSurvError, Note
from flowsurv.files.download import fetch
from flowsurv.genes.groups import OTHER, group_features, read_gmt
from flowsurv.genes.hgnc import known_symbols
from flowsurv.genes.names import RNA, split_feature

_LEAST_GENES, _LEAST_OWN_GENES = 15, 5
_WORDS = {"DN": "down", "TNFA": "TNF-alpha", "NFKB": "NF-kB", "P53": "p53", "MTORC1": "mTORC1", "MTOR": "mTOR"}
_CAPITALS = {"AKT", "DNA", "JAK", "KRAS", "MYC", "TGF", "UV", "WNT"}


def find_programmes(
    features: Sequence[str], groups: Mapping[str, list[int]], notes: list[Note]
) -> tuple[dict[str, list[int]], list[str]]:
    """Each programme's RNA columns, and the credit that is due. The Hallmark sets are downloaded once."""
    rna = {column: symbol for column, (symbol, kind) in enumerate(map(split_feature, features)) if kind == RNA}

    def measured(sets: Mapping[str, list[int]], least: int) -> dict[str, list[int]]:
        kept = {name: [column for column in own if column in rna] for name, own in sets.items() if name != OTHER}
        return {name: own for name, own in kept.items() if len(own) >= least}

    if len(known_symbols(list(rna.values()))) > max(_LEAST_GENES, len(rna) / 2):
        try:
            if found := measured(group_features(features, read_gmt(fetch(HALLMARKS))), _LEAST_GENES):
                return {_in_words(name): own for name, own in found.items()}, [HALLMARK_CREDIT]
        except FlowSurvError as error:
            notes.append(Note("no-hallmarks", f"This model will not show Hallmark programmes. {error.note.text}"))
    return measured(groups, _LEAST_OWN_GENES), []


def _in_words(name: str) -> str:
    """`HALLMARK_E2F_TARGETS` is `E2F targets`."""
    first, *rest = (
        _WORDS.get(word, word if word in _CAPITALS or not word.isalpha() else word.lower())
        for word in name.split("_")[1:]
    )
    return " ".join([first.capitalize() if first.isalpha() and first.islower() else first, *rest])
