"""`flowsurv train`: from a cohort folder to a checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

import flowsurv
from flowsurv.checkpoint.card import Card, Score
from flowsurv.checkpoint.store import FILES, Checkpoint, check_target
from flowsurv.cluster import run_all
from flowsurv.cohorts.cohort import Cohort, load_cohort
from flowsurv.cohorts.folder import remember_reading
from flowsurv.cohorts.public.gene_lengths import with_gene_lengths
from flowsurv.errors import as_lines
from flowsurv.files.atomic import new_folder
from flowsurv.metrics.concordance import c_index
from flowsurv.model.fold import FoldModel
from flowsurv.runtime.device import best_device, one_thread
from flowsurv.runtime.progress import Progress, silent
from flowsurv.training.crossval import cohort_types, duplicate_notes, score, splits
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import fit_fold
from flowsurv.training.settings import Settings


def train(
    cohort: str | Path,
    out: str | Path,
    *,
    seed: int = 0,
    encoder: str | None = None,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    unit: str | None = None,
    endpoint: str | None = None,
    covariates: Sequence[str] | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda line: None,
) -> Card:
    """Train on a cohort folder and save the checkpoint. `note` gets the cohort's check-up before training starts."""
    check_target(Path(out), overwrite)
    # Local workers read the bags faster than they could be sent.
    loaded = load_cohort(
        Path(cohort),
        encoder,
        columns=columns,
        time_unit=time_unit,
        unit=unit,
        endpoint=endpoint,
        covariates=covariates,
        hold_bags=not workers,
    )
    loaded = replace(loaded, rna=with_gene_lengths(loaded.rna, list(loaded.genes.columns), loaded.notes))
    for line in [*as_lines(loaded.notes), loaded.summary()]:
        note(line)
    with new_folder(Path(out), FILES if overwrite else ()) as folder:  # If another run takes `out`, both are kept.
        checkpoint = train_cohort(loaded, seed, settings, progress, workers, scheduler, note)
        checkpoint.write(folder)
    for line in as_lines(remember_reading(Path(cohort), loaded.description)):
        note(line)
    return checkpoint.card


def train_cohort(
    cohort: Cohort,
    seed: int = 0,
    settings: Settings | None = None,
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: str | None = None,
    note: Callable[[str], None] = lambda line: None,
) -> Checkpoint:
    """One model a fold, with its held-out results. The same cohort, seed and machine give the same checkpoint."""
    settings = settings or Settings()
    data = Dataset.of(replace(cohort, patients=cohort.patients.sort_index()))
    models, tables = {}, []
    folds, elsewhere = list(splits(data, seed)), bool(workers or scheduler)
    for line in as_lines(duplicate_notes(data)):
        note(line)
    work = partial(_fit_and_score, settings=settings, seed=seed, progress=silent if elsewhere else progress)
    for (fold, _, _), result in run_all(work, folds, workers, scheduler):
        if isinstance(result, Exception):
            raise result
        models[fold] = result[0].to(best_device())
        tables.append(result[1])
        if elsewhere:
            progress("Training folds", len(models), len(folds))
    models = dict(sorted(models.items()))
    heldout = pd.concat(tables).sort_values(["inputs", "case_id"], ignore_index=True)
    heldout = heldout.join(cohort_types(cohort.patients), on="case_id")

    card = Card(
        cohort=cohort.description,
        made_by=f"flowsurv {flowsurv.__version__}",
        seed=seed,
        patients=len(cohort.patients),
        deaths=int(cohort.patients["event"].sum()),
        scores=_scores(heldout),
        scores_by_type={str(kind): _scores(rows) for kind, rows in heldout.groupby("type")}
        if "type" in heldout
        else {},
        recipe=cohort.recipe,
        bins={fold: model.readout.edges.tolist() for fold, model in models.items()},
        sizes=settings.sizes,
        training=settings.model_dump(exclude={"sizes"}),
        layout=data.layout,
        rna=cohort.rna,
        cohort_fingerprint=data.fingerprints.of_cohort(data.patients),
    )
    return Checkpoint(card, models, heldout, data.fingerprints)


@one_thread()
def _fit_and_score(
    split: tuple[int, Dataset, Dataset], settings: Settings, seed: int, progress: Progress
) -> tuple[FoldModel, pd.DataFrame]:
    fold, learned, scored = split
    model = fit_fold(learned, settings, seed, f"Training fold {fold}", progress)
    rows = score(model, scored, fold)
    return model.cpu(), rows


def _scores(heldout: pd.DataFrame) -> dict[str, Score]:
    return {
        str(name): Score(patients=len(rows), deaths=rows["event"].sum(), c_index=c_index(rows))
        for name, rows in heldout.groupby("inputs")
    }
