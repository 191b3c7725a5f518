"""`flowsurv train`: from a cohort folder to a checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

import flowsurv
from flowsurv.checkpoint.card import Card, Parent, Score
from flowsurv.checkpoint.store import CARD, FILES, AnyModel, Checkpoint, as_checkpoint, check_target, shipped_name
from flowsurv.cluster import run_all
from flowsurv.cohorts.cohort import Cohort, load_cohort
from flowsurv.cohorts.folder import remember_reading
from flowsurv.cohorts.public.gene_lengths import with_gene_lengths
from flowsurv.errors import Note, Wording, as_lines, in_python
from flowsurv.files.atomic import new_folder
from flowsurv.metrics.concordance import c_index
from flowsurv.model.fold import FoldModel
from flowsurv.runtime.device import best_device
from flowsurv.runtime.memory import enough_memory
from flowsurv.runtime.progress import Progress, silent
from flowsurv.training.crossval import cohort_types, duplicate_notes, score, with_folds
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import fit_fold
from flowsurv.training.parent import Inherited, inherit, without_patients_of
from flowsurv.training.presets import settings_for
from flowsurv.training.programmes import correlations, programme_rows, with_programmes
from flowsurv.training.settings import Settings

_TASK = "Training folds"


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
    preset: str | None = None,
    parent: AnyModel | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda line: None,
    wording: Wording = in_python,
) -> Card:
    """Train on a cohort folder and save the checkpoint. `note` gets the cohort's check-up before training starts.

    `preset="paper"` trains the paper's model as it is written. `parent` is a model to start from.
    """
    check_target(Path(out), overwrite)
    settings_for(preset, "", settings)
    parent = None if parent is None else as_checkpoint(parent)
    loaded = load_cohort(
        Path(cohort),
        encoder,
        columns=columns,
        time_unit=time_unit,
        unit=unit,
        endpoint=endpoint,
        covariates=covariates,
        hold_bags=not workers,  # Local workers read the bags faster than they could be sent.
    )
    loaded = replace(loaded, rna=with_gene_lengths(loaded.rna, list(loaded.genes.columns), loaded.notes))
    for line in [*as_lines(loaded.notes, wording), loaded.summary()]:
        note(line)
    # If another run takes `out` meanwhile, both are kept.
    with new_folder(Path(out), FILES if overwrite else (), last=CARD) as folder:
        checkpoint = train_cohort(
            loaded, seed, settings, progress, workers, scheduler, note, preset=preset, parent=parent
        )
        checkpoint.write(folder)
    for line in as_lines(remember_reading(Path(cohort), loaded.description), wording):
        note(line)
    return checkpoint.card


@enough_memory()
def train_cohort(
    cohort: Cohort,
    seed: int = 0,
    settings: Settings | None = None,
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: str | None = None,
    note: Callable[[str], None] = lambda line: None,
    *,
    preset: str | None = None,
    parent: AnyModel | None = None,
) -> Checkpoint:
    """One model a fold, with its held-out results. The same cohort, seed and machine give the same checkpoint."""
    settings, notes = settings_for(preset, cohort.description.title, settings), list[Note]()
    cohort, inherited, record = replace(cohort, patients=cohort.patients.sort_index()), None, None
    if parent is not None:
        parent = as_checkpoint(parent)
        cohort = without_patients_of(parent, cohort, settings, notes)
        record = Parent(title=parent.card.cohort.title, name=shipped_name(parent), identity=parent.identity)
    data, description = with_programmes(Dataset.of(cohort), cohort.description, settings, notes)
    if parent is not None:
        inherited = inherit(parent, data.layout, cohort.recipe, notes)
    for line in as_lines([*notes, *duplicate_notes(data)]):
        note(line)

    dealt, models, tables = with_folds(data, seed), {}, []
    folds = sorted(map(int, dealt.patients["fold"].unique()))
    work = partial(_fit_and_score, data=dealt, settings=settings, seed=seed, inherited=inherited)
    progress(_TASK, 0, len(folds))
    for fold, result in run_all(work, folds, workers, scheduler):
        if isinstance(result, Exception):
            raise result
        models[fold] = result[0].to(best_device())
        tables.append(result[1:])
        progress(_TASK, len(models), len(folds))
    models, (scored, programmes) = dict(sorted(models.items())), zip(*tables, strict=True)
    heldout = pd.concat(scored).sort_values(["inputs", "case_id"], ignore_index=True)
    heldout = heldout.join(cohort_types(cohort.patients), on="case_id")

    card = Card(
        cohort=description,
        made_by=f"flowsurv {flowsurv.__version__}",
        seed=seed,
        patients=len(cohort.patients),
        deaths=int(cohort.patients["event"].sum()),
        scores=_scores(heldout),
        scores_by_type={str(kind): _scores(rows) for kind, rows in heldout.groupby("type")}
        if "type" in heldout
        else {},
        programmes=correlations(programmes),
        recipe=cohort.recipe,
        bins={fold: model.readout.edges.tolist() for fold, model in models.items()},
        sizes=settings.sizes,
        training=settings.model_dump(exclude={"sizes"}),
        layout=data.layout,
        rna=cohort.rna,
        cohort_fingerprint=data.fingerprints.of_cohort(data.patients),
        parent=record,
    )
    return Checkpoint(card, models, heldout, data.fingerprints)


def _fit_and_score(
    fold: int, data: Dataset, settings: Settings, seed: int, inherited: Inherited | None
) -> tuple[FoldModel, pd.DataFrame, pd.DataFrame]:
    held_out = (data.patients["fold"] == fold).to_numpy()
    model, scored = fit_fold(data[~held_out], settings, seed, inherited), data[held_out]
    tables = score(model, scored, fold), programme_rows(model, scored)
    return model.cpu(), *tables


def _scores(heldout: pd.DataFrame) -> dict[str, Score]:
    return {
        str(name): Score(patients=len(rows), deaths=rows["event"].sum(), c_index=c_index(rows))
        for name, rows in heldout.groupby("inputs")
    }
