"""Cross-validation: each fold's model is fitted without that fold, and then scores it once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.cohorts.patients import covariate_columns
from flowsurv.errors import FlowSurvError, Note
from flowsurv.genes.profiles import some
from flowsurv.input_sets import MODALITIES, input_sets, members_of
from flowsurv.metrics.calibration import YEARS
from flowsurv.model.ensemble import Ensemble
from flowsurv.model.fold import FoldModel, wanted
from flowsurv.training.dataset import Dataset

MIN_DEATHS = 5
MIN_PATIENTS = 10
MAX_FOLDS = 20
_PATIENTS_AT_ONCE = 100


def splits(data: Dataset, seed: int) -> Iterator[tuple[int, Dataset, Dataset]]:
    """(fold, training patients, scored patients). All are checked first."""
    data = with_folds(data, seed)
    folds = data.patients["fold"].to_numpy()
    return ((fold, data[folds != fold], data[folds == fold]) for fold in np.unique(folds).tolist())


def with_folds(data: Dataset, seed: int) -> Dataset:
    """With a `fold` for each patient: the cohort's own, if it has them. A fold that leaves too little is refused."""
    folds, twins = _folds(data, seed), np.arange(len(data.patients))
    for rows in data.fingerprints.duplicates:
        twins[rows] = rows[0]
    numbers = np.unique(folds).tolist()
    if not 2 <= len(numbers) <= MAX_FOLDS:
        raise FlowSurvError(f"Cross-validation needs 2 to {MAX_FOLDS} folds, and these patients make {len(numbers)}.")
    has, event = data.inputs.has.numpy(), data.event.numpy()
    for fold in numbers:
        if (deaths := event[folds != fold].sum()) < MIN_DEATHS:
            raise FlowSurvError(
                f"Without fold {fold}, {deaths} deaths are left to learn from. At least {MIN_DEATHS} are needed."
            )
        for modality in set(data.layout.modalities) - {"clinical"}:
            if (count := has[folds != fold, MODALITIES.index(modality)].sum()) < MIN_PATIENTS:
                raise FlowSurvError(
                    f"Without fold {fold}, {count} patients have the {modality} input. At least {MIN_PATIENTS} are "
                    "needed: add patients, or leave that input out of the cohort."
                )
    return replace(data, patients=data.patients.assign(fold=folds), twins=twins)


def _folds(data: Dataset, seed: int) -> np.ndarray:
    """Ids that hold the same data share a fold, or each would be scored by a model that had learned the other."""
    given = "fold" in data.patients
    folds = data.patients["fold"].to_numpy(copy=True) if given else deal_folds(data.event.numpy(), FOLDS, seed)
    for rows in data.fingerprints.duplicates:
        if given and len(set(folds[rows])) > 1:
            raise FlowSurvError(
                f"{some(list(data.patients.index[rows]))} have the same slide or the same genes, but are in different "
                "folds. Keep one of them, or put them in one fold.",
                kind="duplicate-patients",
            )
        folds[rows] = folds[rows[0]]
    return folds


def duplicate_notes(data: Dataset) -> list[Note]:
    groups = (some(list(data.patients.index[rows])) for rows in data.fingerprints.duplicates)
    return [
        Note("duplicate-patients", f"{ids} have the same slide or the same genes, so they share a fold.")
        for ids in groups
    ]


def as_available(scored: pd.DataFrame, modalities: list[str]) -> pd.DataFrame:
    """Rows for each input set, from rows that name in `observed` the inputs behind them.

    A set scores every patient who has any of its inputs, with as many of them as the patient has.
    """
    tables = []
    for name in input_sets(modalities):
        best = pd.concat(scored[scored["observed"] == subset] for subset in reversed(input_sets(members_of(name))))
        tables.append(best.drop_duplicates("case_id").sort_values("case_id").assign(inputs=name))
    leading = ["case_id", "fold", "inputs", "time", "event", "risk"]
    return pd.concat(tables, ignore_index=True)[leading + [name for name in scored if name not in leading]]


def cohort_types(patients: pd.DataFrame) -> pd.DataFrame:
    """The `type` column if the cohort has several cancer types, and otherwise no column."""
    types = patients.filter(["type"])
    return types.loc[:, types.nunique() > 1]


def outcome_rows(data: Dataset, fold: int, observed: str) -> pd.DataFrame:
    """The start of held-out rows for all these patients."""
    return data.patients[["time", "event"]].astype({"event": int}).reset_index().assign(fold=fold, observed=observed)


def score(
    model: FoldModel | Sequence[FoldModel], data: Dataset, fold: int, months: Mapping[str, float] = YEARS
) -> pd.DataFrame:
    """Held-out rows from one fold's model, or from the mean of several.

    `months` names the survival columns, which are empty past a model's follow-up.
    """
    models = model if isinstance(model, Sequence) else [model]
    position, tables = np.arange(len(data.patients)), []
    for start in position[::_PATIENTS_AT_ONCE]:
        part = data[(position >= start) & (position < start + _PATIENTS_AT_ONCE)]
        tables.append(score_ensemble(Ensemble.encode(models, part.inputs), part, fold, months))
    return as_available(pd.concat(tables), data.layout.modalities).join(covariate_columns(data.patients), on="case_id")


def score_ensemble(ensemble: Ensemble, data: Dataset, fold: int, months: Mapping[str, float]) -> pd.DataFrame:
    """For encoded patients, a row for each input set that they have all of, which `observed` names."""
    times, has, tables = torch.tensor(list(months.values()), dtype=torch.float32), data.inputs.has, []
    for name in input_sets(data.layout.modalities):
        risk, percentile, survival = ensemble.outlook(name, times)
        rows = outcome_rows(data, fold, name).assign(risk=_rounded(risk, 5), percentile=_rounded(percentile, 2))
        rows = rows.join(pd.DataFrame(_rounded(survival, 3), columns=list(months)))
        tables.append(rows[has[:, wanted(name)].all(1).numpy()])
    return pd.concat(tables)


def _rounded(values: torch.Tensor, digits: int) -> np.ndarray:
    return values.cpu().double().numpy().round(digits)
