"""`flowsurv data get`: make a named cohort's folder, whole or not at all."""

from pathlib import Path

from flowsurv.cohorts.cohort_bags import Bags
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.endpoints import endpoint_named
from flowsurv.cohorts.folder import PATIENTS, write_description
from flowsurv.cohorts.public.planted import KINDS, build_planted
from flowsurv.cohorts.public.references import take_medians, take_references
from flowsurv.cohorts.public.simulate import build_simulated
from flowsurv.cohorts.public.tcga import build_tcga
from flowsurv.cohorts.public.tcga_sources import STUDIES
from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.atomic import new_folder
from flowsurv.runtime.progress import Progress, silent

_PLANTED = {f"simulated-{kind}": kind for kind in KINDS}
NAMES = (*STUDIES, "simulated", *_PLANTED)


def get_cohort(
    name: str,
    out: str | Path,
    *,
    endpoint: str | None = None,
    bags: Bags | None = None,
    encoder: str | None = None,
    tiles: str | Path | None = None,
    references: str | Path | None = None,
    medians: str | Path | None = None,
    patients: int = 300,
    seed: int = 0,
    progress: Progress = silent,
) -> CohortDescription:
    """Build the cohort in `out`. `tiles` is for `tcga-coadread`; `patients` and `seed` for simulated ones.

    `bags` puts your own slide features in place of the published ones, and `encoder` names what made them.
    `references` is a folder of raw RNA tables, and `medians` a table of each gene's median in each cancer. Either
    lets a TCGA model take one raw sample.
    """
    if name not in NAMES:
        raise FlowSurvError(f"There is no cohort '{name}'. Choose from: {', '.join(NAMES)}.")
    outcome = endpoint_named(endpoint or "os")
    if name not in STUDIES and (outcome.name != "os" or bags is not None):
        raise FlowSurvError("A simulated cohort has only overall survival, and only its own slides.")
    if encoder and bags is None:
        raise FlowSurvError(
            f"Naming an encoder does not change the slide features of {name}: it says what made bags of your own.",
            option=Option("bags"),
            remedy="Give those with {option}, or leave out the encoder.",
        )
    if name in _PLANTED and patients < 2:
        raise FlowSurvError(f"{name} needs at least 2 patients, since their risks are relative to each other.")
    with new_folder(Path(out), last=PATIENTS) as folder:
        if name == "simulated":
            description = build_simulated(folder, patients, seed, progress)
        elif name in _PLANTED:
            description = build_planted(folder, _PLANTED[name], patients, seed, progress)
        else:
            references, medians = _given(references), _given(medians)
            if references:
                take_references(STUDIES[name], references, folder, required=not medians)
            description = build_tcga(STUDIES[name], folder, outcome, _given(tiles), bags, encoder, progress)
            credits = take_medians(STUDIES[name], medians, references, folder) if medians else []
            description = description.model_copy(update={"sources": [*description.sources, *credits]})
        write_description(folder, description)
    return description


def _given(path: str | Path | None) -> Path | None:
    if path and not Path(path).exists():
        raise FlowSurvError(f"There is no file or folder {path}.", kind="no-file")
    return Path(path) if path else None
