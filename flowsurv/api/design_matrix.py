"""scikit-learn's `X` and scikit-survival's `y`, as a cohort to learn from and as patients to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.clinical import LEVELS
from flowsurv.cohorts.clinical_table import patient_id
from flowsurv.cohorts.cohort import Cohort, load_without_genes
from flowsurv.cohorts.columns import column_key, keys_named
from flowsurv.cohorts.covariate_columns import covariate_keys
from flowsurv.cohorts.patients import read_covariates
from flowsurv.errors import FlowSurvError, Option
from flowsurv.genes.groups import group_features
from flowsurv.genes.names import may_be_gene, split_feature
from flowsurv.genes.read import any_gene
from flowsurv.genes.rna_scale import AS_GIVEN, RnaScale
from flowsurv.prediction.gene_input import GeneInput
from flowsurv.prediction.many import Patient
from flowsurv.slides.bags import Bag, BagSource

BAG = "bag"
Matrix: TypeAlias = pd.DataFrame | np.ndarray | torch.Tensor
_UNNAMED = "unnamed"


def as_frame(X: Matrix, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """With `columns`, those that a model was fitted on: a DataFrame must have them all, and an array as many."""
    if isinstance(X, pd.DataFrame):
        frame = X.rename(columns=str)
    else:
        values = X.detach().cpu().double().numpy() if isinstance(X, torch.Tensor) else np.asarray(X)
        if values.ndim != 2 or (columns is not None and values.shape[1] != len(columns)):
            raise FlowSurvError(f"X needs a row a patient and a column a feature, but its shape is {values.shape}.")
        frame = pd.DataFrame(values, columns=columns or [f"x{n}" for n in range(values.shape[1])]).infer_objects()
    if frame.empty or frame.columns.has_duplicates:
        raise FlowSurvError("X needs at least one patient, and columns whose names differ.")
    if lacking := [name for name in columns or () if name not in frame.columns]:
        raise FlowSurvError(f"X lacks the column '{lacking[0]}'. Give every column of `fit`, with NaN where unknown.")
    return frame


def outcomes(y: np.ndarray | pd.DataFrame, patients: int) -> tuple[np.ndarray, np.ndarray]:
    """The boolean events and the times. Only a boolean field, or one named `event`, cannot be read backwards."""
    table = pd.DataFrame(y) if isinstance(y, pd.DataFrame) or np.asarray(y).dtype.names else pd.DataFrame()
    named = list(table.select_dtypes(bool)) or list(table.filter(["event"]))
    if table.shape != (patients, 2) or len(named) != 1 or not table[named[0]].isin([0, 1]).all():
        raise FlowSurvError(
            f"y must be a structured array or a DataFrame with a row for each of the {patients} patients and two "
            "fields: a boolean that is true if the event was seen, and the time."
        )
    time = pd.to_numeric(table.drop(columns=named).iloc[:, 0], errors="coerce").to_numpy(float)
    if not (np.isfinite(time) & (time >= 0)).all():
        raise FlowSurvError("Every time in y must be a number, and at least 0.")
    return table[named[0]].to_numpy(bool), time


@dataclass(frozen=True)
class Design:
    """What each column of `X` is."""

    genes: dict[str, str]
    """The model's feature for each column of genes."""
    covariates: list[str]
    further: list[str]
    """The covariates beside age, sex, stage and grade, as the clinical table's reader is asked for them."""
    has_bags: bool

    @classmethod
    def of(cls, X: pd.DataFrame, asked: Sequence[str]) -> Self:
        """Covariates are the four usual ones, those that are `asked` for, and every column that is not of numbers."""
        keys = {name: column_key(name) for name in X.columns if name != BAG}
        usual = {key for role in LEVELS for key in keys_named(role, list(keys.values()))}
        named = usual | set(covariate_keys(asked))
        words = [name for name in X.select_dtypes(exclude="number") if name in keys and keys[name] not in named]
        covariates = [name for name, key in keys.items() if key in named] + words
        genes = {name: f"{any_gene(name)[0]}_{split_feature(name)[1]}" for name in keys if name not in covariates}
        if others := [name for name in genes if not may_be_gene(name)]:
            text = f"The column '{others[0]}' of X is not a gene, and as one it could give the outcome away."
            raise FlowSurvError(text, option=Option("covariates"), remedy="Drop it, or name it in {option}.")
        if len(set(genes.values())) < len(genes):
            twice = pd.Series(genes).loc[lambda features: features.duplicated(keep=False)].sort_values().index
            raise FlowSurvError(f"The columns '{twice[0]}' and '{twice[1]}' of X are the same gene. Keep one.")
        if not genes and BAG not in X:
            raise FlowSurvError(f"X has only covariates. It needs columns of genes, a column '{BAG}' or both.")
        return cls(genes, covariates, [*asked, *words], BAG in X)

    def cohort(
        self, X: pd.DataFrame, y: np.ndarray, gene_sets: Mapping[str, set[str]], encoder: str | None, **options: Any
    ) -> Cohort:
        """The genes are taken as they are, so that no guess at their unit can differ from one split to the next."""
        ids, (event, time) = _ids(X.index), outcomes(y, len(X))
        table = X[self.covariates].set_axis(ids).assign(time=time, event=event.astype(int))
        bags = {case_id: own for case_id, own in zip(ids, self._bags(X), strict=True) if own}
        if not any(isinstance(bag, str | Path | Bag) for own in bags.values() for bag in own):
            encoder = encoder or _UNNAMED
        columns = {"time": "time", "event": "event"}
        cohort = load_without_genes(table, encoder, bags=bags, covariates=self.further, columns=columns, **options)
        genes = self._genes(X).set_axis(ids).dropna(how="all").sort_index().sort_index(axis=1)
        cohort = cohort.with_genes(genes)
        seen = cohort.description.covariates.seen_in(cohort.patients)
        return replace(
            cohort,
            description=cohort.description.model_copy(update={"covariates": seen}),
            groups=group_features(list(genes.columns), gene_sets),
            rna=RnaScale(unit=AS_GIVEN),
        )

    def patients(self, X: pd.DataFrame, model: Checkpoint) -> list[Patient]:
        """Named by their position, so that only their data can tell that the model has learned from them."""
        ids = pd.Index([f"row{row}" for row in range(len(X))], name="case_id")
        words = pd.DataFrame(index=ids)
        if model.covariates:
            words = read_covariates(X[self.covariates].set_axis(ids), model.covariates)[0][model.covariates.names]
        genes, known = self._genes(X)[model.card.layout.genes].to_numpy(), words.to_dict("index")
        return [
            Patient(
                name,
                known[name],
                [GeneInput(name, values)] if np.isfinite(values).any() else [],
                [(name, bag) for bag in bags] if model.card.recipe else [],
            )
            for name, values, bags in zip(ids, genes, self._bags(X), strict=True)
        ]

    def _genes(self, X: pd.DataFrame) -> pd.DataFrame:
        values = X[list(self.genes)].to_numpy(np.float64, na_value=np.nan)
        if (extreme := (np.abs(values) > np.finfo(np.float32).max).any(0)).any():
            raise FlowSurvError(f"The column '{list(self.genes)[extreme.argmax()]}' of X holds an infinite value.")
        return pd.DataFrame(values.astype(np.float32), columns=list(self.genes.values()))

    def _bags(self, X: pd.DataFrame) -> list[list[BagSource]]:
        """A cell holds one bag, a list of a patient's bags, or None or NaN."""
        cells = X[BAG] if self.has_bags else pd.Series([None] * len(X))
        return [
            [] if absent else list(cell) if isinstance(cell, list | tuple) else [cell]
            for cell, absent in zip(cells, cells.isna(), strict=True)
        ]


def _ids(index: pd.Index) -> pd.Index:
    """The index, where it holds a name for each patient, and otherwise their positions."""
    names = [patient_id(label.strip()) for label in index if isinstance(label, str) and label.strip()]
    if len({name.casefold() for name in names}) < len(index):
        names = [f"patient{row:06d}" for row in range(len(index))]
    return pd.Index(names, name="case_id")
