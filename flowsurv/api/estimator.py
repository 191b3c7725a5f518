"""FlowSurv as a scikit-learn estimator, with scikit-survival's conventions."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from flowsurv.api.design_matrix import Design, Matrix, as_frame, outcomes
from flowsurv.api.inputs import log_notes
from flowsurv.api.model import Model
from flowsurv.checkpoint.store import AnyModel
from flowsurv.cohorts.columns import MONTHS
from flowsurv.cohorts.patients import unit_named
from flowsurv.errors import FlowSurvError, Note
from flowsurv.genes.groups import read_gmt
from flowsurv.genes.hgnc import symbol_of
from flowsurv.identifiers import as_names
from flowsurv.metrics.concordance import concordance
from flowsurv.model.ensemble import Ensemble
from flowsurv.prediction.many import few_at_a_time
from flowsurv.prediction.predict import batches, encode
from flowsurv.runtime.memory import enough_memory
from flowsurv.training.settings import Settings
from flowsurv.training.train import train_cohort


@dataclass(frozen=True, eq=False)
class SurvivalFunction:
    """One patient's curve as a step function: it is `y[i]` from the time `x[i]` on, and 1 before the first."""

    x: np.ndarray
    y: np.ndarray

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self.x[-1])

    def __call__(self, times: ArrayLike) -> np.ndarray:
        asked = np.asarray(times, float)
        if not ((asked >= 0) & (asked <= self.x[-1])).all():
            raise ValueError(f"The times must lie between 0 and {self.x[-1]:g}, the last of the training patients.")
        return np.append(1.0, self.y)[np.searchsorted(self.x, asked, side="right")]


class Estimator(TransformerMixin, BaseEstimator):
    """The model that `flowsurv.train` makes, from a table in memory.

    `X` is a DataFrame with a row for each patient. Its optional column `bag` holds their slide features, as arrays or
    paths. Age, sex, stage, grade, the columns named in `covariates` and every column of text are covariates. The other
    columns are genes. NaN is unknown anywhere. `y` is a structured array of a boolean event and a time in `time_unit`.

    After `fit`, `model_` is the trained `Model`, `unique_times_` are the times of its curves, and `horizon_` is the
    time at which the training patients' follow-up runs out.
    """

    def __init__(
        self,
        *,
        covariates: Sequence[str] = (),
        gene_sets: str | Path | Mapping[str, Iterable[str]] | None = None,
        encoder: str | None = None,
        endpoint: str = "os",
        time_unit: str = "months",
        parent: AnyModel | None = None,
        preset: str | None = None,
        settings: Settings | None = None,
        seed: int = 0,
    ) -> None:
        self.covariates, self.gene_sets, self.encoder = covariates, gene_sets, encoder
        self.endpoint, self.time_unit, self.settings, self.seed = endpoint, time_unit, settings, seed
        self.parent, self.preset = parent, preset

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @enough_memory()
    def fit(self, X: Matrix, y: np.ndarray) -> Self:
        frame, given = as_frame(X), self.gene_sets or {}
        design = Design.of(frame, as_names(self.covariates))
        sets = read_gmt(Path(given)) if isinstance(given, str | Path) else given
        sets = {name: set(map(symbol_of, genes)) for name, genes in sets.items()}
        cohort = design.cohort(frame, y, sets, self.encoder, endpoint=self.endpoint, time_unit=self.time_unit)
        log_notes(cohort.notes)
        told = logging.getLogger("flowsurv").warning
        trained = train_cohort(cohort, self.seed, self.settings, note=told, preset=self.preset, parent=self.parent)
        self.model_, self.design_ = Model(trained), design
        self.feature_names_in_, self.n_features_in_ = frame.columns.to_numpy(object), frame.shape[1]
        self.unique_times_ = np.unique(outcomes(y, len(frame))[1])
        self.horizon_ = self._last_month / self._months_a_unit
        return self

    def predict(self, X: Matrix) -> np.ndarray:
        """Each patient's risk, as a log hazard ratio. One of `fit`'s patients gets their held-out risk."""
        return self._each(X, lambda ensemble, inputs: ensemble.outlook(inputs, torch.zeros(1)).risk)

    def predict_survival_function(self, X: Matrix, return_array: bool = False) -> np.ndarray:
        """A `SurvivalFunction` for each patient, or with `return_array` their values [patients, `unique_times_`].

        Too few patients were followed beyond `horizon_` to fit a hazard there. So that metrics can ask for any time of
        the training patients, a curve goes on at the mean hazard of its second half.
        """
        check_is_fitted(self)
        last, months = self._last_month, self.unique_times_ * self._months_a_unit
        asked = torch.tensor([last / 2, last, *months.clip(max=last)], dtype=torch.float32)
        survival = self._each(X, lambda ensemble, inputs: ensemble.outlook(inputs, asked).survival)
        falls_by = survival[:, 1:2] / survival[:, :1].clip(min=1e-30)
        curves = survival[:, 2:] * falls_by ** ((months - last).clip(min=0) / (last / 2))
        return curves if return_array else np.array([SurvivalFunction(self.unique_times_, curve) for curve in curves])

    def transform(self, X: Matrix) -> np.ndarray:
        """An embedding of each patient, [patients, features]. All folds make it, so that patients share one space."""
        return self._each(X, lambda ensemble, inputs: ensemble.embedding(inputs), held_out=False)

    def score(self, X: Matrix, y: np.ndarray) -> float:
        """Harrell's C-index of `predict`."""
        risk = self.predict(X)
        event, time = outcomes(y, len(risk))
        if np.isnan(value := float(concordance(time, event, risk, np.ones((1, len(risk))))[0])):
            raise FlowSurvError("No two of these patients can be compared: nobody outlasted another's event.")
        return value

    @property
    def _months_a_unit(self) -> float:
        return MONTHS[unit_named(self.time_unit) or "months"]

    @property
    def _last_month(self) -> float:
        return min(edges[-1] for edges in self.model_.card.bins.values())

    @enough_memory()
    def _each(self, X: Matrix, read: Callable[[Ensemble, str], torch.Tensor], held_out: bool = True) -> np.ndarray:
        """What `read` gives for each row of `X`, from the inputs that this patient has."""
        check_is_fitted(self)
        model, refused, rows, notes = self.model_.checkpoint, dict[str, Note](), dict[str, np.ndarray](), list[Note]()
        patients = self.design_.patients(as_frame(X, list(self.feature_names_in_)), model)
        with_bags = {patient.case_id for patient in patients if patient.bags}
        for cases in few_at_a_time(model, patients, refused, self.encoder, other_cancer=True):
            refused |= {case.case_id: case.refused[0] for case in cases if case.case_id in with_bags and not case.slide}
            for name, note in refused.items():
                raise FlowSurvError(f"Row {name.removeprefix('row')} of X cannot be scored. {note.text}")
            notes += [note for case in cases for note in case.refused]
            for batch, inputs in batches(model, cases if held_out else [replace(case, fold=None) for case in cases]):
                values = read(encode(model, batch, inputs), inputs).cpu().double().numpy()
                rows |= {case.case_id: row for case, row in zip(batch, values, strict=True)}
        log_notes(notes)
        if not np.isfinite(result := np.stack([rows[patient.case_id] for patient in patients])).all():
            raise FlowSurvError("X holds values too extreme to give a result.", kind="not-finite")
        return result
