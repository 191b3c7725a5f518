"""How well heatmaps agree between seeds, and how well they and the recovery find the simulator's truth.

python -m benchmarks.heatmaps COHORTS
"""

import sys
import tempfile
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import flowsurv
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.public.simulate import SLIDE_SIZE
from flowsurv.model.fold import encode
from flowsurv.prediction.case import Case
from flowsurv.prediction.explain import explain
from flowsurv.prediction.slide_input import SlideInput
from flowsurv.slides.bags import Bag
from flowsurv.slides.region import read_region
from flowsurv.training.crossval import splits
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import fit_fold
from flowsurv.training.settings import Settings
from flowsurv.training.standard.flow import real_and_recovered


def planted_auc(model: flowsurv.Model, cohort: Path) -> list[float]:
    """For each slide of a simulated cohort: how well attention ranks the tiles that are mostly lesion."""
    areas = []
    for path in sorted((cohort / "bags").iterdir()):
        (case,) = model.read(path)
        assert case.slide is not None
        bag, region = (
            case.slide.bags[0],
            read_region(cohort / "truth" / f"{path.stem}.geojson").mask(SLIDE_SIZE[::-1], 1),
        )
        assert bag.coords is not None
        planted = [region[y : y + bag.side, x : x + bag.side].mean() >= 0.5 for x, y in bag.coords]
        areas.append(roc_auc_score(planted, model.explain(case).tiles["attention"]))
    return areas


def planted_gene_auc(model: flowsurv.Model, cohort: Path) -> float:
    """How well the spread of a gene's contributions tells the two groups that carry the risk from the others."""
    spread = pd.DataFrame([model.explain(case).genes for case in model.read(genes=cohort / "genes.csv")]).std()
    return roc_auc_score(spread.index.str.startswith(("SIMPRO", "SIMIMM")), spread)


def recovery_ratios(model: flowsurv.Model, cohort: Path) -> torch.Tensor:
    """[folds, 2]: the squared error of recovered slide and gene codes, over that of mean filling.

    The mean is these patients' own, which is closer to them than any training mean.
    """
    inputs, ratios = Dataset.of(load_cohort(cohort), model.card.layout).inputs, []
    for fold in model.checkpoint.folds.values():
        (encoded,) = encode([fold], inputs)
        real, recovered = real_and_recovered(encoded[encoded.having("slide+genes")])
        ratios.append((recovered - real).square().mean((0, 1, 3)) / real.var(1, correction=0).mean((0, 2)))
    return torch.stack(ratios)


def seed_agreement(name: str, cohort: Path) -> str:
    """Three seeds on the first fold, compared on its held-out slides of ten or more tiles."""
    shipped = flowsurv.load(name).checkpoint
    assert shipped.card.recipe is not None
    fold, train, test = next(splits(Dataset.of(load_cohort(cohort), shipped.card.layout), 0))
    models = [replace(shipped, folds={fold: fit_fold(train, Settings(), seed)}) for seed in range(3)]
    ranks, tops = [], []
    for tiles in (bag.to(torch.device("cpu")).numpy() for bag in test.inputs.bags if len(bag) >= 10):
        case = Case("held out", SlideInput([Bag(tiles, shipped.card.recipe)], [], []))
        for first, second in combinations([explain(model, case, "slide") for model in models], 2):
            ranks.append(spearmanr(first.tiles["attention"], second.tiles["attention"]).statistic)
            tops.append(len(first.top_tiles().index.intersection(second.top_tiles().index)))
    return f"| `{name}` | {len(ranks) // 3} | {np.median(ranks):.2f} | {np.min(ranks):.2f} | {np.mean(tops):.1f} |"


if __name__ == "__main__":
    for cohort_name in ("simulated", "tcga-luad", "tcga-coadread"):
        print(seed_agreement(cohort_name, Path(sys.argv[1]) / cohort_name), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        unseen, simulated = Path(scratch) / "unseen", flowsurv.load("simulated")
        flowsurv.get_cohort("simulated", unseen, patients=30, seed=2)
        found = planted_auc(simulated, unseen)
        print(f"Tile AUC: mean {np.mean(found):.3f}, least {min(found):.3f}, on {len(found)} slides")
        print(f"Gene AUC: {planted_gene_auc(simulated, unseen):.3f}")
        print(f"Error of recovered slide and gene codes over the mean's: {recovery_ratios(simulated, unseen).mean(0)}")
