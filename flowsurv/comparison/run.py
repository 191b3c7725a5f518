"""`flowsurv compare`: run what is not done yet, a fold at a time, and write the tables."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from flowsurv.cohorts.cohort import Options, load_cohort
from flowsurv.cohorts.fingerprints import outcomes_digest
from flowsurv.cohorts.folds import FOLDS
from flowsurv.comparison.cost import cost_table
from flowsurv.comparison.experiments import EXPERIMENTS, NEEDS, OURS, USUAL_EXPERIMENTS, Run, plan
from flowsurv.comparison.linear_baselines import hospitals
from flowsurv.comparison.statistics import Runs, missing_table, recovery_table, scores_table, seeds_table
from flowsurv.comparison.tables import Comparison, Origin, read_rows, write_rows
from flowsurv.errors import FlowSurvError, Option, Wording, as_lines, in_python
from flowsurv.files.atomic import check_free, new_file
from flowsurv.files.tables import Source, plain_name
from flowsurv.genes.read import Paths
from flowsurv.identifiers import as_names
from flowsurv.input_sets import input_sets, usual_set
from flowsurv.runtime.device import CPU
from flowsurv.runtime.memory import enough_memory
from flowsurv.runtime.progress import Progress, silent
from flowsurv.training.crossval import duplicate_notes, splits
from flowsurv.training.dataset import Dataset
from flowsurv.training.presets import settings_for
from flowsurv.training.programmes import with_programmes
from flowsurv.training.settings import Settings
from flowsurv.validation.peers import read_peers

_SCORED = ("baselines", "hospitals", "ablations", "paper", "paper-ablations")
"""The experiments that are repeated for further seeds."""


class _Step(NamedTuple):
    """One fold of one run. Its rows are kept in `path`."""

    seed: int
    run: Run
    train: Dataset
    test: Dataset
    path: Path


@enough_memory()
def compare(
    cohort: Source,
    out: str | Path,
    *,
    seed: int = 0,
    seeds: int = 1,
    encoder: str | None = None,
    genes: Paths | None = None,
    only: Sequence[str] | None = None,
    peers: Source | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda line: None,
    wording: Wording = in_python,
    **options: Unpack[Options],
) -> Comparison:
    """Each finished fold of each run is kept in `out/runs`, so calling this again resumes.

    With several `seeds`, counted up from `seed`, the tables are the first seed's, and `seeds.csv` holds the spread.
    """
    chosen = set(as_names(only or USUAL_EXPERIMENTS))
    if unknown := chosen - set(EXPERIMENTS):
        text = f"There is no experiment '{unknown.pop()}'. Choose from: {', '.join(EXPERIMENTS)}."
        raise FlowSurvError(text, option=Option("only"))
    if unknown := set(options) - set(Options.__annotations__):
        raise TypeError(f"There is no option '{unknown.pop()}'.")
    if seeds < 1:
        raise FlowSurvError("A comparison needs at least one seed.", option=Option("seeds"))
    loaded = load_cohort(cohort, encoder, genes=genes, **options)
    settings, paper = (settings_for(preset, loaded.description.title, settings) for preset in (None, "paper"))
    data, folder = with_programmes(Dataset.of(loaded), loaded.description, settings, loaded.notes)[0], Path(out)
    patients = pd.concat(test.patients for _, _, test in splits(data, seed))
    for line in [*as_lines([*loaded.notes, *duplicate_notes(data)], wording), loaded.summary()]:
        note(line)
    published = _published(peers, patients, data) if peers is not None else {}
    origin = Origin(
        cohort_fingerprint=data.fingerprints.of_cohort(data.patients), outcomes=outcomes_digest(patients), seed=seed
    )
    _claim(folder, _stamp(data, settings, seed))

    steps = [step for number in range(seeds) for step in _steps(data, settings, paper, seed, number, folder / "runs")]
    chosen |= {"paper"} if "paper-ablations" in chosen else set()
    for name in sorted(chosen - {step.run.experiment for step in steps}):
        note(f"The experiment '{name}' is skipped: it needs {NEEDS[name]}.")
    wanted = [
        step
        for step in steps
        if step.run.experiment in chosen or (step.run.experiment, step.run.method) == ("baselines", OURS)
    ]
    waiting = [step for step in wanted if not step.path.exists()]
    for done, step in enumerate(waiting):
        progress("Comparing", done, len(waiting))
        rows = step.run.work(step.train, step.test)
        write_rows(rows if len(rows) else pd.DataFrame(columns=["case_id"]), step.path)
    if waiting:
        progress("Comparing", len(waiting), len(waiting))

    first, *further = (_finished([step for step in steps if step.seed == seed + number]) for number in range(seeds))
    tables = replace(_tables(first | published, seed), cost=cost_table(data.layout, settings), origin=origin)
    if further:
        tables = replace(
            tables, seeds=seeds_table([tables.scores, *(scores_table(own | published) for own in further)])
        )
    tables.save(folder)
    return tables


def _steps(
    data: Dataset, settings: Settings, paper: Settings, first_seed: int, number: int, folder: Path
) -> Iterator[_Step]:
    seed, folder = first_seed + number, folder / f"seed-{first_seed + number}" if number else folder
    # The folds are the first seed's throughout, so that the spread is that of training alone.
    usual, by_hospital = list(splits(data, first_seed)), cache(lambda: list(splits(_by_hospital(data), first_seed)))
    for run in plan(data, settings, paper, seed):
        if not number or run.experiment in _SCORED:
            for fold, train, test in by_hospital() if run.experiment == "hospitals" else usual:
                yield _Step(
                    seed, run, train, test, folder / f"{plain_name(f'{run.experiment} {run.method}')}_{fold}.csv"
                )


def _finished(steps: list[_Step]) -> dict[tuple[str, str], pd.DataFrame]:
    """The rows of each run whose folds are all done."""
    paths = defaultdict(list)
    for step in steps:
        paths[step.run.experiment, step.run.method].append(step.path)
    done = {run: own for run, own in paths.items() if all(path.exists() for path in own)}
    return {run: pd.concat(rows for rows in map(read_rows, own) if len(rows)) for run, own in done.items()}


def _published(peers: Source, patients: pd.DataFrame, data: Dataset) -> dict[tuple[str, str], pd.DataFrame]:
    sets = input_sets(data.layout.modalities)
    rows = read_peers(peers, patients, sets, [usual_set(sets)])
    return {("peers", str(model)): part for model, part in rows.groupby("model")}


def _tables(runs: Runs, seed: int) -> Comparison:
    tables = Comparison(scores_table(runs), missing_table(runs, seed))
    if (rows := runs.get(("fills", OURS))) is None:
        return tables
    programmes = rows[rows["table"] == "programmes"].filter(["case_id", "programme", "recovered", "measured"])
    return replace(tables, recovery=recovery_table(rows), programmes=programmes)


def _by_hospital(data: Dataset) -> Dataset:
    """The same patients, in folds that hold out whole hospitals."""
    folds = np.empty(len(data.patients), dtype=int)
    for fold, (_, held_out) in enumerate(GroupKFold(FOLDS).split(folds, groups=hospitals(data.patients))):
        folds[held_out] = fold
    return replace(data, patients=data.patients.assign(fold=folds))


def _stamp(data: Dataset, settings: Settings, seed: int) -> str:
    """A digest of all that the runs depend on."""
    patients = data.patients.to_csv(lineterminator="\n")
    digest = hashlib.sha256(f"{seed}{settings.model_dump_json()}{data.layout.model_dump_json()}{patients}".encode())
    for values in (data.inputs.genes, *data.inputs.bags):
        digest.update(values.to(CPU).numpy().tobytes())
    return digest.hexdigest()


def _claim(folder: Path, fingerprint: str) -> None:
    """A folder holds the runs of one cohort, configuration and seed; mixing them would pair unlike results."""
    stamp = folder / "runs" / "fingerprint.txt"
    if not stamp.exists():
        check_free(folder, ["runs"])
        with new_file(stamp) as partial:
            partial.write_text(fingerprint, encoding="utf-8")
    elif stamp.read_text(encoding="utf-8") != fingerprint:
        raise FlowSurvError(
            f"{folder} holds a comparison of other data, settings or another seed. Choose a new folder."
        )
