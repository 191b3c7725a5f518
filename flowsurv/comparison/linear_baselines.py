"""Baselines without a network: ridge Cox, Cox on covariates, and the hospital alone."""

from collections.abc import Callable

import pandas as pd
import torch
from torch import Tensor

from flowsurv.identifiers import barcode
from flowsurv.input_sets import MODALITIES, input_sets, members_of, usual_set
from flowsurv.model.gene_scaler import GeneScaler
from flowsurv.training.crossval import outcome_rows
from flowsurv.training.dataset import Dataset
from flowsurv.training.linear import Ridge

_PENALTY = 2.0


def hospitals(patients: pd.DataFrame) -> pd.Series:
    """The tissue source site in each TCGA barcode; None for other ids."""
    return patients.index.to_series().map(lambda case_id: code[5:7] if (code := barcode(case_id)) else None)


def ridge(train: Dataset, test: Dataset, sets: list[str]) -> pd.DataFrame:
    """One fit an input set. Each modality is standardised and divided by the root of its width; absent is the mean.

    Genes are RNA where there is any, the slide is the mean of its bag, and the covariates leave out sex.
    """
    scaler = GeneScaler(train.layout.genes)
    scaler.fit(train.inputs.genes[train.inputs.has[:, 1]] if train.layout.genes else train.inputs.genes)
    genes = scaler.is_rna if scaler.is_rna.any() else ~scaler.is_rna
    covariates = torch.tensor([name != "sex" for name in train.layout.clinical], dtype=torch.bool)
    absent = torch.full((train.layout.tile_features,), torch.nan)
    blocks: dict[str, Callable[[Dataset], Tensor]] = {
        "slide": lambda d: torch.stack(
            [bag.to(absent.device).mean(0) if len(bag) else absent for bag in d.inputs.bags]
        ),
        "genes": lambda d: scaler.ranked(d.inputs.genes)[:, genes],
        "clinical": lambda d: d.inputs.clinical[:, covariates],
    }
    scaled = {name: _standardise(blocks[name](train), blocks[name](test)) for name in train.layout.modalities}
    tables = []
    for name in sets:
        columns = [MODALITIES.index(modality) for modality in members_of(name)]
        x, new = (torch.cat(parts, 1) for parts in zip(*map(scaled.__getitem__, members_of(name)), strict=True))
        risk = _cox_risk(train, x, new, train.inputs.has[:, columns].any(1))
        tables.append(scored_rows(test, name, risk)[test.inputs.has[:, columns].any(1).numpy()])
    return pd.concat(tables)


def hospital_alone(train: Dataset, test: Dataset) -> pd.DataFrame:
    """Ridge Cox on one indicator a hospital. Its rows are paired with those of the slide and genes."""
    known = pd.get_dummies(hospitals(train.patients), dtype="float32")
    new = pd.get_dummies(hospitals(test.patients), dtype="float32").reindex(columns=known.columns, fill_value=0)
    x, new_x = (torch.tensor(table.to_numpy("float32")) for table in (known, new))
    risk = _cox_risk(train, x, new_x, torch.ones(len(x), dtype=torch.bool))
    return scored_rows(test, usual_set(input_sets(train.layout.modalities)), risk)


def scored_rows(test: Dataset, inputs: str, risk: Tensor) -> pd.DataFrame:
    rows = outcome_rows(test, int(test.patients["fold"].iloc[0]), inputs)
    return rows.assign(inputs=inputs, risk=risk.cpu().double().numpy().round(5))


def _cox_risk(train: Dataset, x: Tensor, new: Tensor, rows: Tensor) -> Tensor:
    return new @ Ridge(x).cox(train.time, train.event, rows[None], _PENALTY)[0]


def _standardise(train: Tensor, test: Tensor) -> tuple[Tensor, Tensor]:
    mean = train.nanmean(0)
    sd = (train - mean).square().nanmean(0).sqrt()
    gain = torch.where(sd > 1e-6, 1 / sd, 0) / max(1, train.shape[1]) ** 0.5
    return ((train - mean) * gain).nan_to_num(), ((test - mean) * gain).nan_to_num()
