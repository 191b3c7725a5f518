"""Cross-validation: each fold's model is fitted without that fold, and then scores it once."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from flowsurv.cohorts.clinical import FACTS
from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.errors import FlowSurvError
from flowsurv.input_sets import MODALITIES, input_sets, members_of
from flowsurv.model.batches import Summarised
from flowsurv.model.fold import FoldModel
from flowsurv.training.dataset import Dataset

MIN_DEATHS = 5
MIN_PATIENTS = 10
MAX_FOLDS = 20
YEARS = {"survival_1y": 12, "survival_3y": 36, "survival_5y": 60}
_PATIENTS_AT_ONCE = 100


def splits(data: Dataset, seed: int) -> Iterator[tuple[int, Dataset, Dataset]]:
    """(fold, training patients, scored patients), by the cohort's own folds if it has them. All are checked first."""
    folds = data.patients["fold"].to_numpy() if "fold" in data.patients else deal_folds(data.event.numpy(), FOLDS, seed)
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
    data = replace(data, patients=data.patients.assign(fold=folds))
    return ((fold, data[folds != fold], data[folds == fold]) for fold in numbers)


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


@torch.no_grad()
def score(model: FoldModel, data: Dataset, fold: int, months: Mapping[str, float] = YEARS) -> pd.DataFrame:
    """One fold's held-out rows. `months` names the survival columns, which are empty past the fold's follow-up."""
    times = torch.tensor(list(months.values()), dtype=torch.float32, device=model.device)
    position, tables = np.arange(len(data.patients)), []
    for start in position[::_PATIENTS_AT_ONCE]:
        part = data[(position >= start) & (position < start + _PATIENTS_AT_ONCE)]
        encoded = Summarised(model, part.inputs).encode(model)
        for name in input_sets(data.layout.modalities):
            risk = model.risk(encoded, name)
            survival = (
                model.readout.survival(risk, name, times).mean(0).where(times <= model.readout.edges[-1], torch.nan)
            )
            rows = outcome_rows(part, fold, name).assign(
                risk=_rounded(risk.mean(0), 5), percentile=_rounded(model.readout.percentile(risk.mean(0), name), 2)
            )
            rows = rows.join(pd.DataFrame(_rounded(survival, 3), columns=list(months)))
            tables.append(rows[encoded.having(name).cpu().numpy()])
    return as_available(pd.concat(tables), data.layout.modalities).join(data.patients.filter(FACTS), on="case_id")


def _rounded(values: torch.Tensor, digits: int) -> np.ndarray:
    return values.cpu().double().numpy().round(digits)
