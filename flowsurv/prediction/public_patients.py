"""A few real patients for trying a TCGA model, fetched without the rest of their cohort."""

from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.description import Reading
from flowsurv.cohorts.folder import write_description
from flowsurv.cohorts.public.tcga import take_published_bag
from flowsurv.cohorts.public.tcga_sources import STUDIES, Study, hipt_bag
from flowsurv.cohorts.public.tcga_tables import study_table
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_folder
from flowsurv.files.download import fetch_if_there
from flowsurv.runtime.progress import Progress, silent

_TASK = "Fetching patients"


def has_public_patients(model: Checkpoint) -> bool:
    """Whether the model was trained on one of the TCGA cohorts that `get_cohort` builds."""
    return _study(model) is not None


def fetch_public_patients(model: Checkpoint, out: Path, count: int = 5, progress: Progress = silent) -> pd.DataFrame:
    """Write a cohort folder of a few of the model's own patients, and return their rows of its `patients.csv`.

    Only the gene table and these patients' bags are downloaded. `tcga-coadread`, whose tiles have no download, gets
    genes alone. The outcomes and covariates are those that the model recorded.
    """
    if (study := _study(model)) is None:
        raise FlowSurvError(f"{model.card.cohort.title} is not a public cohort.", kind="not-public")
    progress(_TASK, 0, count + 1)
    table = study_table(study)
    rows = _chosen(model.heldout, "slide+genes" if study.hipt_bags else "genes", count)
    covariates = pd.DataFrame(map(model.covariates.words, rows.to_dict("records")), rows.index)
    patients = rows.filter(["time", "event", "fold", "type"]).join(covariates)
    with new_folder(out) as folder:
        for done, case_id in enumerate(rows.index if study.hipt_bags else [], start=1):
            progress(_TASK, done, count + 1)
            if not (paths := [*filter(None, map(fetch_if_there, map(hipt_bag, table.slides[[case_id]])))]):
                raise FlowSurvError(f"The source lacks the slide features of {case_id}.", kind="download")
            for path in paths:
                take_published_bag(path, folder)
        patients.to_csv(folder / "patients.csv")
        table.genes.loc[rows.index].to_csv(folder / "genes.csv")
        title = f"{len(rows)} patients of {study.title}"
        write_description(folder, model.card.cohort.model_copy(update={"title": title, "reading": Reading()}))
    progress(_TASK, count + 1, count + 1)
    return patients


def _study(model: Checkpoint) -> Study | None:
    return next((study for study in STUDIES.values() if study.title == model.card.cohort.title), None)


def _chosen(heldout: pd.DataFrame, inputs: str, count: int) -> pd.DataFrame:
    """Evenly spaced in held-out risk, from low to high. Whether the model was right about them plays no part.

    Patients who were lost to follow-up earlier than the median are passed over, since their outcome says little.
    """
    rows = heldout[(heldout["inputs"] == inputs) & (heldout["observed"] == inputs)].set_index("case_id")
    rows = rows[(rows["event"] == 1) | (rows["time"] >= rows["time"].median())].sort_values("percentile", kind="stable")
    return rows.iloc[np.unique(((np.arange(count) + 0.5) / count * len(rows)).astype(int))]
