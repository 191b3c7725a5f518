"""Survival curves for cases, from any subset of their inputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from flowsurv.checkpoint import Checkpoint
from flowsurv.errors import FlowSurvError
from flowsurv.frozen import is_frozen
from flowsurv.genes.coverage import Coverage
from flowsurv.input_sets import members_of, set_name
from flowsurv.intake.case import Case, clinical_values
from flowsurv.intake.genes import GeneInput
from flowsurv.intake.slides import SlideInput
from flowsurv.model.ensemble import Ensemble, Part
from flowsurv.model.fold import Encoded
from flowsurv.model.readout import BAND

_CASES_A_BATCH = 32
_Encodings = WeakKeyDictionary[SlideInput | GeneInput, tuple[list[np.ndarray], Part]]
_predictors: "WeakKeyDictionary[Checkpoint, Predictor]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Prediction:
    """`times` are months from diagnosis, up to where the training cohort's follow-up runs out.

    The band (`lower`, `upper`) holds 90% of the ensemble's members and, with a modality missing, of the flow's draws
    for it. It is not a confidence interval.
    """

    case_id: str
    inputs: str
    risk: float
    """Log hazard ratio against an average training patient. Higher means earlier death."""
    percentile: float
    """From 0 to 100, among the training patients on the same inputs."""
    times: list[float]
    survival: list[float]
    lower: list[float]
    upper: list[float]
    warnings: list[str]
    recovered: str | None
    fold: int | None
    """For one of the model's own patients, the one fold model that was used."""
    gene_unit: str | None = None
    gene_reference: str | None = None
    gene_coverage: Coverage | None = None
    """With genes among the inputs: what the RNA was read as and placed against, and which features were known."""

    def at(self, months: float) -> float | None:
        """None beyond the follow-up."""
        return float(np.interp(months, self.times, self.survival)) if months <= self.times[-1] else None

    @property
    def median(self) -> float | None:
        """Months; None if the curve stays above one half."""
        return float(np.interp(-0.5, -np.array(self.survival), self.times)) if self.survival[-1] <= 0.5 else None


class Predictor:
    """A slide or gene profile that cannot change is encoded once, and remembered for as long as it exists.

    So predicting from another subset of a case's inputs, or with other clinical facts, redoes nothing about the slide.
    """

    def __init__(self, model: Checkpoint) -> None:
        self._card, self._folds, self._identity = model.card, model.folds, model.identity
        self._times = _time_grid(min(edges[-1] for edges in model.card.bins.values()))
        self._ensembles: dict[int | None, tuple[Ensemble, _Encodings]] = {}

    @torch.inference_mode()
    def predict(self, cases: Sequence[Case], inputs: str | None = None) -> list[Prediction]:
        """One prediction a case, from all that it has, or from `inputs` (such as `slide+genes`) alone."""
        groups, found = defaultdict(list), dict[Case, Prediction]()
        for case in cases:
            groups[case.fold, self.usable(case, inputs)].append(case)
        for (_, used), alike in groups.items():
            for start in range(0, len(alike), _CASES_A_BATCH):
                batch = alike[start : start + _CASES_A_BATCH]
                found.update(zip(batch, self._predict(batch, used), strict=True))
        return [found[case] for case in cases]

    def usable(self, case: Case, inputs: str | None) -> str:
        """The standard name of `inputs`, or of all the case's, if this model can predict from them."""
        if case.read_for not in (None, self._identity):
            raise FlowSurvError(f"{case.case_id} was read for another model. Read its files again with this one.")
        wanted = members_of(inputs or case.inputs)
        if not wanted or set(wanted).difference(members_of(case.inputs)):
            raise FlowSurvError(f"Cannot predict from '{inputs}': the case has {case.inputs} ({case.case_id}).")
        return set_name(wanted)

    def _predict(self, cases: Sequence[Case], inputs: str) -> Iterator[Prediction]:
        ensemble, encoded = self.encode(cases, inputs)
        results = ensemble.predict(encoded, inputs, self._times)
        risk, percentile, survival, drawn = (values.cpu().numpy() for values in results)
        survival, (lower, upper) = survival.astype(float), _band(drawn)
        times = self._times.double().numpy().round(4)
        for row, case in enumerate(cases):
            genes = case.genes if "genes" in inputs else None
            yield Prediction(
                case_id=case.case_id,
                inputs=inputs,
                risk=round(float(risk[row]), 5),
                percentile=round(float(percentile[row]), 2),
                times=times.tolist(),
                survival=survival[row].round(5).tolist(),
                lower=np.minimum(lower[row], survival[row]).round(5).tolist(),
                upper=np.maximum(upper[row], survival[row]).round(5).tolist(),
                warnings=[*case.warnings(inputs), *self._card.doubts(inputs)],
                recovered=ensemble.folds[0].missing(inputs),
                fold=case.fold,
                gene_unit=genes.unit if genes else None,
                gene_reference=genes.reference if genes else None,
                gene_coverage=genes.coverage if genes else None,
            )

    @torch.inference_mode()
    def encode(self, cases: Sequence[Case], inputs: str) -> tuple[Ensemble, Encoded]:
        """For cases of one `fold`: the fold models that may see them, and the cases' `inputs` as those encode them."""
        if (fold := cases[0].fold) not in self._ensembles:
            chosen = [network for number, network in self._folds.items() if fold in (None, number)]
            self._ensembles[fold] = Ensemble(chosen), WeakKeyDictionary()
        ensemble, known = self._ensembles[fold]
        slides = [case.slide for case in cases if case.slide and "slide" in inputs]
        genes = [case.genes for case in cases if case.genes and "genes" in inputs]
        every: list[SlideInput | GeneInput] = [*slides, *genes]
        parts = {given: part for given in every if (part := _recall(known, given))}
        new: dict[SlideInput | GeneInput, Part] = {
            slide: ensemble.encode_slide(torch.from_dlpack(slide.features)) for slide in slides if slide not in parts
        }
        if samples := [sample for sample in genes if sample not in parts]:
            values = torch.from_numpy(np.stack([sample.values for sample in samples], dtype=np.float32))
            new.update(zip(samples, ensemble.encode_genes(values), strict=True))
        known.update({given: (_arrays(given), part) for given, part in new.items() if _is_fixed(given)})
        parts, facts = parts | new, clinical_values(cases, self._card.layout)
        return ensemble, ensemble.join([parts[slide] for slide in slides], [parts[sample] for sample in genes], facts)


def _arrays(given: SlideInput | GeneInput) -> list[np.ndarray]:
    return [bag.features for bag in given.bags] if isinstance(given, SlideInput) else [given.values]


def _is_fixed(given: SlideInput | GeneInput) -> bool:
    return all(map(is_frozen, _arrays(given)))


def _recall(known: _Encodings, given: SlideInput | GeneInput) -> Part | None:
    """Its encoding, if it still holds the very arrays that this was made from."""
    arrays, part = known.get(given, ([], None))
    return part if list(map(id, arrays)) == list(map(id, _arrays(given))) and _is_fixed(given) else None


def predictor(model: Checkpoint) -> Predictor:
    """The model's one predictor, which lasts as long as it does."""
    if model not in _predictors:
        _predictors[model] = Predictor(model)
    return _predictors[model]


def _band(drawn: np.ndarray) -> np.ndarray:
    """Its two edges, from curves [cases, times, draws]. Sorting is several times faster than `np.quantile`."""
    ranks = np.array([0.5 - BAND / 2, 0.5 + BAND / 2]) * (drawn.shape[-1] - 1)
    ordered, below = np.sort(drawn), ranks.astype(int)
    return np.moveaxis(ordered[..., below] * (1 - ranks % 1) + ordered[..., below + 1] * (ranks % 1), -1, 0)


def _time_grid(horizon: float) -> Tensor:
    """Whole months, or finer steps where follow-up is shorter than a year."""
    return torch.arange(int(horizon) + 1.0) if horizon >= 12 else torch.linspace(0, horizon, 25)
