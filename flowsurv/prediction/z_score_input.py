"""What can be told of RNA z-scores, which say how a tumour differs from its cohort but not what that cohort was."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from flowsurv.genes.reference import MIN_PATIENTS
from flowsurv.model.gene_scaler import GeneScaler

_MATCHING = 0.03
_ROUNDING = 0.01


def training_ranks(scaler: GeneScaler, values: np.ndarray) -> np.ndarray:
    """The normal score of each value's rank among the training patients."""
    features = torch.full((len(values), len(scaler.is_rna)), torch.nan).to(scaler.knots)
    features[:, scaler.is_rna] = torch.tensor(values).to(features)
    return scaler.ranked(features)[:, scaler.is_rna].cpu().double().numpy()


def own_ranks(values: np.ndarray) -> np.ndarray:
    """The normal score of each value's rank among these samples."""
    table = pd.DataFrame(values)
    return torch.special.ndtri(torch.tensor(((table.rank() - 0.5) / table.count()).to_numpy())).numpy()


def scored_among_themselves(values: np.ndarray) -> bool:
    """Whether these very samples were standardised, so that nearly every gene's mean is 0 but for rounding."""
    means = pd.DataFrame(values).mean().dropna()
    return len(values) >= MIN_PATIENTS and bool((means.abs() < _ROUNDING).mean() > 0.9)


def from_training_table(scalers: Sequence[GeneScaler], values: np.ndarray) -> np.ndarray:
    """Which samples are rows of the training table: the quantiles that the model keeps are such rows' exact values."""
    knots = torch.cat([scaler.knots for scaler in scalers], 1).sort().values.cpu()
    given = torch.tensor(values.T, dtype=knots.dtype).contiguous()
    nearest = knots.gather(1, torch.searchsorted(knots, given).clamp(max=knots.shape[1] - 1))
    return ((nearest == given).sum(0) > _MATCHING * given.isfinite().sum(0)).numpy()
