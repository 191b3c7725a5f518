"""`flowsurv compare`: run what is not done yet, a fold at a time, and write the tables."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import GroupKFold

from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.folds import FOLDS
from flowsurv.comparison.cost import cost_table
from flowsurv.comparison.experiments import EXPERIMENTS, OURS, plan
from flowsurv.comparison.linear_baselines import hospitals
from flowsurv.comparison.statistics import Runs, missing_table, recovery_table, scores_table
from flowsurv.comparison.tables import Comparison, read_rows, write_rows
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import check_free, new_file
from flowsurv.files.tables import numbers, plain_name, read_table
from flowsurv.identifiers import Roster
from flowsurv.runtime.progress import Progress, silent
from flowsurv.training.crossval import splits
from flowsurv.training.dataset import Dataset
from flowsurv.training.settings import Settings


def compare(
    cohort: str | Path,
    out: str | Path,
    *,
    seed: int = 0,
    encoder: str | None = None,
    only: Sequence[str] | None = None,
    peers: str | Path | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda line: None,
) -> Comparison:
    """Each finished fold of each run is kept in `out/runs`, so calling this again resumes."""
    if unknown := set(only or ()) - set(EXPERIMENTS):
        raise FlowSurvError(f"There is no experiment '{unknown.pop()}'. Choose from: {', '.join(EXPERIMENTS)}.")
    settings, folder = settings or Settings(), Path(out)
    loaded = load_cohort(Path(cohort), encoder)
    for line in [*loaded.notes, loaded.summary()]:
        note(line)
    data = Dataset.of(loaded)
    usual = list(splits(data, seed))
    published = _read_peers(Path(peers), pd.concat(test.patients for _, _, test in usual)) if peers else {}
    _claim(folder, _fingerprint(data, settings, seed))

    runs = {}
    for run in plan(data, settings, seed):
        wanted = not only or run.experiment in only or (run.experiment, run.method) == ("baselines", OURS)
        folds = list(splits(_by_hospital(data), seed)) if run.experiment == "hospitals" else usual
        paths = [folder / "runs" / f"{plain_name(f'{run.experiment} {run.method}')}_{fold}.csv" for fold, _, _ in folds]
        for done, (path, (_, train, test)) in enumerate(zip(paths, folds, strict=True), start=1):
            if wanted and not path.exists():
                rows = run.work(train, test)
                write_rows(rows if len(rows) else pd.DataFrame(columns=["case_id"]), path)
                progress(f"{run.experiment.capitalize()}: {run.method}", done, len(folds))
        if all(path.exists() for path in paths):
            runs[run.experiment, run.method] = pd.concat(rows for rows in map(read_rows, paths) if len(rows))

    tables = _tables(runs | published, seed)
    tables = replace(tables, cost=cost_table(data.layout, settings))
    tables.save(folder)
    return tables


def _tables(runs: Runs, seed: int) -> Comparison:
    tables = Comparison(scores_table(runs), missing_table(runs, seed))
    if (rows := runs.get(("fills", OURS))) is None:
        return tables
    latents = rows[(rows["table"] == "latents") & (rows["fold"] == rows["fold"].min())]
    return replace(
        tables, recovery=recovery_table(rows), latents=latents[["case_id", "modality", "source", "class", "x", "y"]]
    )


def _by_hospital(data: Dataset) -> Dataset:
    """The same patients, in folds that hold out whole hospitals."""
    folds = np.empty(len(data.patients), dtype=int)
    for fold, (_, held_out) in enumerate(GroupKFold(FOLDS).split(folds, groups=hospitals(data.patients))):
        folds[held_out] = fold
    return replace(data, patients=data.patients.assign(fold=folds))


def _fingerprint(data: Dataset, settings: Settings, seed: int) -> str:
    patients = data.patients.to_csv(lineterminator="\n")
    digest = hashlib.sha256(f"{seed}{settings.model_dump_json()}{data.layout.model_dump_json()}{patients}".encode())
    for values in (data.inputs.genes, *data.inputs.bags):
        digest.update(values.to(torch.device("cpu")).numpy().tobytes())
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


def _read_peers(path: Path, patients: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """Columns `model`, `case_id`, `fold` and `risk`. Each model is paired with FlowSurv on slide and genes."""
    table = read_table(path).rename(columns=plain_name)
    if absent := {"model", "case_id", "fold", "risk"} - set(table.columns):
        raise FlowSurvError(
            f"{path.name} needs the columns model, case_id, fold and risk; it lacks {', '.join(sorted(absent))}."
        )
    table["case_id"] = table["case_id"].map(Roster(patients.index).find, na_action="ignore")
    table = table.dropna(subset="case_id").set_index("case_id")
    rows = numbers(table[["fold", "risk"]], path.name).assign(model=table["model"].astype(str).to_numpy()).dropna()
    if rows.empty or (rows["fold"] != patients["fold"].reindex(rows.index)).any():
        raise FlowSurvError(
            f"{path.name} does not score this cohort's patients on the same folds, so it cannot be paired."
        )
    rows = rows.join(patients[["time", "event"]]).reset_index().assign(inputs="slide+genes")
    if rows.duplicated(["model", "case_id"]).any():
        raise FlowSurvError(f"{path.name} has more than one risk for the same model and patient. Keep one.")
    return {("peers", str(model)): part for model, part in rows.groupby("model")}
