"""`flowsurv train`: from a cohort folder to a checkpoint."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from flowsurv.card import Card, Score
from flowsurv.checkpoint import Checkpoint, check_target
from flowsurv.cohorts.cohort import Cohort, load_cohort
from flowsurv.cohorts.gene_lengths import with_gene_lengths
from flowsurv.evaluation.concordance import c_index
from flowsurv.progress import Progress, silent
from flowsurv.training.crossval import score, splits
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
    settings: Settings | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda line: None,
) -> Card:
    """Train on a cohort folder and save the checkpoint. `note` gets the cohort's check-up before training starts."""
    check_target(Path(out), overwrite)
    loaded = load_cohort(Path(cohort), encoder, columns=columns, time_unit=time_unit, unit=unit)
    loaded = replace(loaded, rna=with_gene_lengths(loaded.rna, list(loaded.genes.columns), loaded.notes))
    for line in [*loaded.notes, loaded.summary()]:
        note(line)
    checkpoint = train_cohort(loaded, seed, settings, progress)
    checkpoint.save(Path(out), overwrite)
    return checkpoint.card


def train_cohort(
    cohort: Cohort, seed: int = 0, settings: Settings | None = None, progress: Progress = silent
) -> Checkpoint:
    """One model a fold, with its held-out results. The same cohort, seed and machine give the same checkpoint."""
    settings = settings or Settings()
    data = Dataset.of(cohort)
    models, tables = {}, []
    for fold, learned, scored in splits(data, seed):
        models[fold] = fit_fold(learned, settings, seed, f"Training fold {fold}", progress)
        tables.append(score(models[fold], scored, fold))
    heldout = pd.concat(tables).sort_values(["inputs", "case_id"], ignore_index=True)
    if "type" in cohort.patients and cohort.patients["type"].nunique() > 1:
        heldout = heldout.join(cohort.patients["type"], on="case_id")

    card = Card(
        cohort=cohort.facts,
        made_by=f"flowsurv {version('flowsurv')}",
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
    )
    return Checkpoint(card, models, heldout)


def _scores(heldout: pd.DataFrame) -> dict[str, Score]:
    return {
        str(name): Score(patients=len(rows), deaths=rows["event"].sum(), c_index=c_index(rows))
        for name, rows in heldout.groupby("inputs")
    }
