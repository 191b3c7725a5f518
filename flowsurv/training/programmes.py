"""The gene programmes that a model reads from slides, and how well it does for patients whom it never saw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.public.hallmarks import find_programmes
from flowsurv.errors import Note
from flowsurv.metrics.concordance import Estimate
from flowsurv.model.fold import FoldModel
from flowsurv.model.standard.fold import StandardModel
from flowsurv.training.dataset import Dataset
from flowsurv.training.settings import Settings

_COLUMNS = ["case_id", "programme", "recovered", "measured"]
_LEAST_PATIENTS = 10


def with_programmes(
    data: Dataset, description: CohortDescription, settings: Settings, notes: list[Note]
) -> tuple[Dataset, CohortDescription]:
    """The patients with programmes in their layout, if the model can learn any, and the description with its credit."""
    layout = data.layout
    if not (layout.tile_features and settings.sizes.kind == "standard"):
        return data, description
    programmes, credits = find_programmes(layout.genes, layout.groups, notes)
    data = replace(data, layout=layout.model_copy(update={"programmes": programmes}))
    return data, description.model_copy(update={"sources": [*description.sources, *credits]})


def programme_rows(model: FoldModel, data: Dataset) -> pd.DataFrame:
    """A row for each programme of each patient who has both modalities."""
    data, names = data[data.inputs.has[:, :2].all(1).numpy()], list(data.layout.programmes)
    if not (isinstance(model, StandardModel) and names and len(data.inputs)):
        return pd.DataFrame(columns=_COLUMNS)
    recovered = np.stack([model.tile_programmes(bag.to(model.device)).sum(0).cpu() for bag in data.inputs.bags])
    measured = model.measured_programmes(data.inputs.genes).cpu().numpy()
    index = pd.MultiIndex.from_product([data.patients.index, names], names=_COLUMNS[:2])
    rows = pd.DataFrame({"recovered": recovered.ravel(), "measured": measured.ravel()}, index, dtype=float)
    return rows.dropna().round(3).reset_index()


def correlations(by_fold: Sequence[pd.DataFrame]) -> dict[str, Estimate]:
    """Pearson's r of each programme with Fisher's 95% interval, the best first."""
    found, tables = {}, [rows for rows in by_fold if len(rows)]
    for name, own in pd.concat(tables).groupby("programme") if tables else ():
        if len(own) >= _LEAST_PATIENTS and (own[["recovered", "measured"]].std() > 0).all():
            z = np.arctanh(np.clip(own["recovered"].corr(own["measured"]), -0.9999, 0.9999))
            value, lower, upper = np.tanh(z + ndtri([0.5, 0.025, 0.975]) / np.sqrt(len(own) - 3)).round(3)
            found[str(name)] = Estimate(value=value, lower=lower, upper=upper)
    return dict(sorted(found.items(), key=lambda item: -item[1].value))
