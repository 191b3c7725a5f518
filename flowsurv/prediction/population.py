"""Whether a patient is of the kind that a model learned from: the same cancer, by barcode and by RNA."""

from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.genes.profiles import Profiles
from flowsurv.genes.tissues import Atlas, Likeness, in_words
from flowsurv.identifiers import barcode

OTHER_CANCER = "other-cancer"
_LEANS, _CLEAR = 0.1, 0.18
"""By how much another tissue's correlation must lead that of the model's cancer for a warning, and for a verdict."""
_FOR_NORMAL = (0.05, 0.14)
"""The same for a normal tissue, which tumours resemble less often than they do other tumours."""
_LYMPHOID = ("DLBC", "THYM")
"""Any tumour that is full of lymphocytes, or was taken from a lymph node, looks like these."""


@cache
def _studies_by_site() -> dict[str, str]:
    """A barcode's second part is its tissue source site, and TCGA gave each site code to one study alone.

    The file has a line for each study, with the codes of its patients in the TCGA Clinical Data Resource.
    """
    lines = Path(__file__).with_name("tcga_sites.txt").read_text(encoding="utf-8").splitlines()
    return {site: study for study, *sites in map(str.split, lines) for site in sites}


def _study(name: str) -> str | None:
    return _studies_by_site().get(code.split("-")[1]) if (code := barcode(name)) else None


@lru_cache(maxsize=4)
def _training_studies(model: Checkpoint) -> list[str]:
    return sorted({study for name in model.patients.index if (study := _study(name))})


def check_cancer(
    model: Checkpoint, names: Iterable[str], other_cancer: bool = False, gene_notes: Iterable[Note] = ()
) -> list[Note]:
    """Refuse a patient of another cancer than the model's, unless the user asks for that result.

    A TCGA barcode settles which cancer it is. Otherwise the notes on the patient's RNA may tell.
    """
    own = _training_studies(model)
    studies = {barcode(name): study for name in names if own and (study := _study(name))}
    texts = [
        f"{code} is a patient of TCGA's {study} study, but this model is of {' and '.join(own)}."
        for code, study in studies.items()
        if study not in own
    ]
    by_rna = [note.text for note in gene_notes if note.kind == OTHER_CANCER and not studies]
    if (texts or by_rna) and not other_cancer:
        remedy = "Choose a model of that cancer, or ask for the result all the same with {option}."
        raise FlowSurvError((texts or by_rna)[0], kind=OTHER_CANCER, option=Option("other_cancer"), remedy=remedy)
    return [Note(OTHER_CANCER, f"{text} Do not rely on this result.", Severity.UNRELIABLE) for text in texts[:1]]


def check_species(model: Checkpoint, parts: Iterable[Profiles]) -> list[Note]:
    """Refuse a mouse's genes, unless the model learned from mice. An older card may not say which it learned from."""
    species = model.card.cohort.species or ("human" if _training_studies(model) else None)
    if species == "mouse" or not (source := next((part.path.name for part in parts if part.mouse), None)):
        return []
    text = f"{source} names its genes as those of a mouse or a rat (Egfr, not EGFR)"
    if species is None:
        return [Note("other-species", f"{text}. The result holds only if the model learned from that species.")]
    remedy = "If they are human genes, write their symbols in capitals."
    raise FlowSurvError(f"{text}, but this model is of human tumours.", kind="other-species", remedy=remedy)


def tissue_notes(atlas: Atlas, likeness: Likeness | None) -> list[Note]:
    """What must be said of a raw RNA profile that is more like another tissue than like the model's cancer."""
    if likeness is None:
        return []
    own, cancer = likeness.best(atlas.own), likeness.best(atlas.cancers)
    closest = likeness.best(atlas.tissues)

    def compared(tissue: str) -> str:
        return (
            f"This RNA profile is more like {in_words(tissue)} than like {in_words(own)}, which the model is for "
            f"(correlation {likeness.correlations[tissue]:.2f} against {likeness.correlations[own]:.2f})."
        )

    if likeness.lead(cancer, own) > _CLEAR and cancer not in _LYMPHOID:
        return [Note(OTHER_CANCER, compared(closest), Severity.UNRELIABLE)]
    lead, normal = likeness.lead(closest, own), closest in atlas.normals
    leans, clear = _FOR_NORMAL if normal else (_LEANS, _CLEAR)
    if lead <= leans:
        return []
    doubt = "It may hold little or no tumour" if normal or cancer in _LYMPHOID else "Check the diagnosis"
    verdict, severity = (
        (", so do not rely on this result", Severity.UNRELIABLE) if lead > clear else ("", Severity.WARNING)
    )
    return [Note("normal-tissue" if normal else "other-tissue", f"{compared(closest)} {doubt}{verdict}.", severity)]
