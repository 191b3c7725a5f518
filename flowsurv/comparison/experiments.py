"""The runs of a comparison. Each takes a fold's training and scored patients, and returns tables of held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from flowsurv.comparison.fills import band_coverage, compare_fills
from flowsurv.comparison.linear_baselines import hospital_alone, hospitals, ridge
from flowsurv.comparison.network_baselines import NETWORKS, fit_and_score
from flowsurv.input_sets import MODALITIES, input_sets, members_of
from flowsurv.model.batches import Inputs
from flowsurv.model.fold import encode
from flowsurv.training.calibrate import MIN_PAIRS
from flowsurv.training.crossval import score
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import Fit, fit_bands, fit_risks, fit_start
from flowsurv.training.programmes import programme_rows
from flowsurv.training.settings import Settings

OURS, PAPERS = "FlowSurv", "Paper's model"
USUAL_EXPERIMENTS = ("baselines", "fills", "hospitals", "ablations", "missing", "paper")
EXPERIMENTS = (*USUAL_EXPERIMENTS, "paper-ablations")
_PAIRS, _HOSPITALS = 5 * MIN_PAIRS, 5
NEEDS = {
    "hospitals": f"TCGA barcodes from {_HOSPITALS} or more hospitals",
    **dict.fromkeys(("fills", "missing"), f"{_PAIRS} patients who have both a slide and genes"),
}
"""The experiments that not every cohort allows."""
RATES = (0, 25, 50, 75, 100)


@dataclass(frozen=True)
class Run:
    experiment: str
    method: str
    work: Callable[[Dataset, Dataset], pd.DataFrame]


def plan(data: Dataset, settings: Settings, paper: Settings, seed: int) -> Iterator[Run]:
    """Every run that this cohort allows."""
    modalities = data.layout.modalities
    paired = int(data.inputs.has[:, :2].all(1).sum()) >= _PAIRS
    ours = partial(_flowsurv, settings=settings, seed=seed)
    linear = partial(ridge, sets=[name for name in input_sets(modalities) if name != "clinical"])

    yield Run("baselines", OURS, ours)
    yield Run("baselines", "Ridge Cox", linear)
    if "clinical" in modalities:
        yield Run("baselines", "Clinical Cox", partial(ridge, sets=["clinical"]))
    for name, network in NETWORKS.items():
        if set(members_of(network.inputs)) <= set(modalities):
            yield Run("baselines", name, partial(fit_and_score, network, settings=settings, seed=seed))
    if hospitals(data.patients).notna().all() and hospitals(data.patients).nunique() >= _HOSPITALS:
        yield Run("baselines", "Hospital alone", hospital_alone)
        yield Run("hospitals", OURS, ours)
        yield Run("hospitals", "Ridge Cox", linear)
    for name, changed in _ablations(settings, paired, "clinical" in modalities).items():
        yield Run("ablations", name, partial(_flowsurv, settings=changed, seed=seed))
    yield Run("paper", PAPERS, partial(_flowsurv, settings=paper, seed=seed))
    for name, changed in _paper_ablations(paper).items():
        yield Run("paper-ablations", name, partial(_flowsurv, settings=changed, seed=seed))
    if paired:
        yield Run("fills", OURS, partial(fill_rows, settings=settings, seed=seed))
        for modality in MODALITIES[:2]:
            for rate in RATES[1:]:
                yield Run(
                    "missing",
                    f"{modality} {rate}",
                    partial(_trained_without, modality, rate, settings=settings, seed=seed),
                )


def _ablations(settings: Settings, paired: bool, clinical: bool) -> dict[str, Settings]:
    ablations = {
        "No recovery": settings.changed(loss_weights={"reconstruction": 0}) if paired else None,
        "No network": settings.changed(steps=0),
        "No transformer": settings.changed({"transformer": False}),
        "No clinical teacher": settings.changed(teacher_weight=0) if clinical else None,
    }
    return {name: changed for name, changed in ablations.items() if changed}


def _paper_ablations(paper: Settings) -> dict[str, Settings]:
    """The four of its Fig. 3b."""
    return {
        "No transformer": paper.changed({"transformer": False}),
        "No reconstruction": paper.changed(loss_weights={"reconstruction": 0}),
        "No alignment": paper.changed(loss_weights={"alignment": 0}),
        "No flow": paper.changed({"flow_layers": 0}, loss_weights={"likelihood": 0}),
    }


def _fit(train: Dataset, settings: Settings, seed: int) -> Fit:
    fit = fit_start(train, settings, seed)
    fit_risks(fit, settings, seed)
    return fit


def _flowsurv(train: Dataset, test: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    return score(_fit(train, settings, seed).model, test, int(test.patients["fold"].iloc[0]), {})


def chosen_share(count: int, rate: int, seed: int) -> np.ndarray:
    """A random `rate` percent of `count`. A higher rate's choice contains a lower one's."""
    return np.random.default_rng(seed).permutation(count) < count * rate / 100


def _trained_without(
    modality: str, rate: int, train: Dataset, test: Dataset, settings: Settings, seed: int
) -> pd.DataFrame:
    """A share of the training patients lose a modality. Where all do, it is never learned, and not scored."""

    def thinned(data: Dataset, lose: np.ndarray) -> Dataset:
        bags, genes = list(data.inputs.bags), data.inputs.genes.clone()
        if modality == "slide":
            bags = [torch.empty(0) if lost else bag for bag, lost in zip(bags, lose, strict=True)]
        else:
            genes[lose] = torch.nan
        data = replace(data, inputs=Inputs(bags, genes, data.inputs.clinical))
        return data[data.inputs.has[:, :2].any(1).numpy()]

    train = thinned(train, chosen_share(len(train.inputs), rate, seed))
    rows = _flowsurv(train, thinned(test, np.full(len(test.inputs), rate == 100)), settings, seed)
    return rows[rows["inputs"] == "slide+genes"]


def fill_rows(train: Dataset, test: Dataset, settings: Settings, seed: int) -> pd.DataFrame:
    """Three kinds of rows, told apart by `table`."""
    fold, test = int(test.patients["fold"].iloc[0]), test[test.inputs.has[:, :2].all(1).numpy()]
    if not len(test.inputs):
        return pd.DataFrame()
    fit = _fit(train, settings, seed)
    fit_bands(fit, settings, seed)
    (encoded,) = encode([fit.model], test.inputs)
    tables = {
        "fills": compare_fills(fit, encoded, test, fold, settings, seed),
        "coverage": band_coverage(fit.model, encoded),
        "programmes": programme_rows(fit.model, test),
    }
    return pd.concat(table.assign(table=name, fold=fold) for name, table in tables.items() if len(table))
