"""Whether a patient is of the kind that a model learned from: the same cancer, and covariates that it has seen."""

from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.identifiers import barcode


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


def check_cancer(model: Checkpoint, names: Iterable[str], other_cancer: bool = False) -> list[Note]:
    """Refuse a TCGA patient of another study than the model's, unless the user asks for that result."""
    for name in names:
        if (study := _study(name)) and (own := _training_studies(model)) and study not in own:
            text = f"{barcode(name)} is a patient of TCGA's {study} study, but this model is of {' and '.join(own)}."
            if other_cancer:
                return [Note("other-cancer", f"{text} Do not rely on this result.", Severity.UNRELIABLE)]
            remedy = "Choose a model of that cancer, or ask for the result all the same with {option}."
            raise FlowSurvError(text, kind="other-cancer", option=Option("other_cancer"), remedy=remedy)
    return []
