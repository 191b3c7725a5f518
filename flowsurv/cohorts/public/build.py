"""`flowsurv data get`: make a named cohort's folder, whole or not at all."""

from pathlib import Path

from flowsurv.cohorts.cohort import FORMAT_VERSION
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.public.simulate import build_simulated
from flowsurv.cohorts.public.tcga import build_tcga, copy_references
from flowsurv.cohorts.public.tcga_sources import STUDIES
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_folder
from flowsurv.files.versioned import write_versioned
from flowsurv.runtime.progress import Progress, silent

NAMES = (*STUDIES, "simulated")


def get_cohort(
    name: str,
    out: str | Path,
    *,
    tiles: str | Path | None = None,
    references: str | Path | None = None,
    patients: int = 300,
    seed: int = 0,
    progress: Progress = silent,
) -> CohortDescription:
    """Build the cohort in `out`. `tiles` is for `tcga-coadread`; `patients` and `seed` are for `simulated`.

    `references` is a folder of raw RNA tables, which let a TCGA model take one raw sample.
    """
    if name not in NAMES:
        raise FlowSurvError(f"There is no cohort '{name}'. Choose from: {', '.join(NAMES)}.")
    with new_folder(Path(out)) as folder:
        if name == "simulated":
            facts = build_simulated(folder, patients, seed, progress)
        else:
            if references:
                copy_references(STUDIES[name], Path(references), folder)
            facts = build_tcga(STUDIES[name], folder, Path(tiles) if tiles else None, progress)
        write_versioned(folder / "cohort.json", facts, FORMAT_VERSION)
    return facts
