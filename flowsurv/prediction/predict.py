"""Survival curves for cases, from any subset of their inputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from flowsurv.checkpoint.card import Card
from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Severity
from flowsurv.input_sets import members_of, set_name
from flowsurv.model.batches import Inputs
from flowsurv.model.ensemble import Ensemble
from flowsurv.model.readout import BAND_ENDS
from flowsurv.prediction.case import Case, clinical_values
from flowsurv.prediction.results import Prediction

_CASES_A_BATCH = 32


def predict(model: Checkpoint, cases: Sequence[Case], inputs: str | None = None) -> list[Prediction]:
    """One prediction a case, from all that it has, or from `inputs` (such as `slide+genes`) alone."""
    found = dict[Case, Prediction]()
    for batch, used in batches(model, cases, inputs):
        found.update(zip(batch, score(model, batch, encode(model, batch, used), used), strict=True))
    return [found[case] for case in cases]


def batches(model: Checkpoint, cases: Sequence[Case], inputs: str | None = None) -> Iterator[tuple[list[Case], str]]:
    """Cases that can be encoded together, each time with the inputs that they are scored from."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.fold, usable(model, case, inputs)].append(case)
    for (_, used), alike in groups.items():
        for start in range(0, len(alike), _CASES_A_BATCH):
            yield alike[start : start + _CASES_A_BATCH], used


def usable(model: Checkpoint, case: Case, inputs: str | None) -> str:
    """The standard name of `inputs`, or of all the case's, if this model can predict from them."""
    if case.read_for not in (None, model.identity):
        raise FlowSurvError(f"{case.case_id} was read for another model. Read its files again with this one.")
    if not isinstance(inputs, str | None):
        raise FlowSurvError(f"Name the inputs in one string, such as '{case.inputs}', not as {inputs!r}.")
    wanted = members_of(inputs or case.inputs)
    if not wanted or set(wanted).difference(members_of(case.inputs)):
        raise FlowSurvError(f"Cannot predict from '{inputs}': the case has {case.inputs} ({case.case_id}).")
    return set_name(wanted)


def encode(model: Checkpoint, cases: Sequence[Case], inputs: str) -> Ensemble:
    """Cases of one `fold`, under the fold models that may see them. Any subset of `inputs` can be scored from it."""
    layout = model.card.layout
    no_bag, no_genes = np.empty((0, layout.tile_features), np.float32), np.full(len(layout.genes), np.nan)
    bags = [torch.from_dlpack(case.slide.features if case.slide and "slide" in inputs else no_bag) for case in cases]
    genes = np.stack([case.genes.values if case.genes else no_genes for case in cases], dtype=np.float32)
    folds = [fold for number, fold in model.folds.items() if cases[0].fold in (None, number)]
    return Ensemble.encode(folds, Inputs(bags, torch.from_numpy(genes), clinical_values(cases, layout)))


def score(model: Checkpoint, cases: Sequence[Case], ensemble: Ensemble, inputs: str) -> list[Prediction]:
    """The predictions for cases that `encode` has turned into `ensemble`."""
    times = _time_grid(min(edges[-1] for edges in model.card.bins.values()))
    risk, percentile, survival = (values.double().numpy() for values in ensemble.outlook(inputs, times))
    drawn = ensemble.drawn_curves(inputs, times).double().numpy()
    lower, upper = np.quantile(drawn, BAND_ENDS, axis=-1)
    of_model = list(_model_notes(model.card, inputs))
    made_with = {"title": model.card.cohort.title, "identity": model.identity}
    predictions = []
    for row, case in enumerate(cases):
        if not (np.isfinite(risk[row]) and np.isfinite(drawn[row]).all()):
            text = f"The inputs of {case.case_id} ({inputs}) hold values too extreme to give a result. Check the files."
            raise FlowSurvError(text, kind="not-finite")
        genes = case.genes if "genes" in inputs else None
        prediction = Prediction(
            case_id=case.case_id,
            inputs=inputs,
            risk=round(float(risk[row]), 5),
            percentile=round(float(percentile[row]), 2),
            times=times.double().numpy().round(4).tolist(),
            survival=survival[row].round(5).tolist(),
            lower=lower[row].round(5).tolist(),
            upper=upper[row].round(5).tolist(),
            notes=sorted([*of_model, *case.notes_on(inputs)], key=lambda note: -note.severity),
            recovered=ensemble.folds[0].missing(inputs),
            fold=case.fold,
            gene_unit=genes.unit if genes else None,
            gene_reference=genes.reference if genes else None,
            gene_coverage=genes.coverage if genes else None,
            endpoint=model.card.cohort.endpoint,
            made_from={"model": made_with} | case.record(inputs),
        )
        predictions.append(prediction)
    return predictions


def _model_notes(card: Card, inputs: str) -> Iterator[Note]:
    """What holds for every prediction from these inputs."""
    for text in card.doubts(inputs):
        yield Note("no-signal", f"These inputs tell nothing about this patient. {text}", Severity.UNRELIABLE)
    if card.recalibration:
        yield from card.recalibration.notes(inputs)
    if (outcome := card.cohort.outcome).name != "os":  # A table's `survival` would be read as overall survival.
        text = f"The endpoint is {outcome.curve.lower()}: survival here is the chance of being {outcome.spared}."
        yield Note("endpoint", text, Severity.INFO)


def _time_grid(horizon: float) -> Tensor:
    """Whole months, or finer steps where follow-up is shorter than a year."""
    return torch.arange(int(horizon) + 1.0) if horizon >= 12 else torch.linspace(0, horizon, 25)
