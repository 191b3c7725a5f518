"""What a small study gains by starting from another model.

python -m benchmarks.parents COHORTS FREIJE

The parent learns from about half of a cohort's hospitals. Studies are drawn from the other hospitals, and scored on
the rest of those. A useless parent is the same parent with its slopes shuffled. FREIJE is that cohort's table.
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import flowsurv
from benchmarks.results import BENCHMARK, show
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.comparison.linear_baselines import hospitals
from flowsurv.metrics.concordance import Estimate, concordance, paired_samples
from flowsurv.training.crossval import score
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import fit_fold
from flowsurv.training.parent import Inherited, inherit
from flowsurv.training.settings import Settings
from flowsurv.training.train import train_cohort

SIZES, STUDIES = (60, 150), 4


def _studies(folder: Path, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    cohort = load_cohort(folder)
    sites = hospitals(cohort.patients)
    counts = sites.value_counts().sample(frac=1, random_state=rng).cumsum()
    outside = sites.isin(counts.index[counts <= 0.6 * len(sites)]).to_numpy()
    parent = train_cohort(replace(cohort, patients=cohort.patients[~outside]))
    data = Dataset.of(cohort)[outside]
    good = inherit(parent, data.layout, cohort.recipe, [])
    slide, genes = (own[torch.from_numpy(rng.permutation(len(own)))] for own in (good.slide, good.genes))
    starts = {"none": None, "parent": good, "useless": Inherited(slide, genes, 0 * good.clinical)}
    for size in SIZES * STUDIES:
        chosen = rng.permutation(len(data.patients)) < size
        for start, inherited in starts.items():
            model = fit_fold(data[chosen], Settings(), 0, inherited)
            for inputs, rows in score(model, data[~chosen], 0, {}).groupby("inputs"):
                columns = rows["time"].to_numpy(), rows["event"].to_numpy(bool), rows["risk"].to_numpy()
                c_index = concordance(*columns, np.ones((1, len(rows))))[0]
                yield {"size": size, "start": start, "inputs": inputs, "c": c_index}


def main(cohorts: Path, freije: Path) -> None:
    draws = [np.random.default_rng(seed) for seed in (1, 2)]
    rows = pd.DataFrame(row for rng in draws for name in BENCHMARK for row in _studies(cohorts / name, rng))
    means = rows.query("inputs in ['slide+genes', 'genes', 'slide']").pivot_table("c", ["size", "inputs"], "start")
    table = means[["none"]].join(means[["parent", "useless"]].sub(means["none"], axis=0)).reset_index()
    show(
        ["Patients", "Inputs", "From nothing", "Gain from the parent", "From a useless one"], table.to_numpy().tolist()
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "freije"
        flowsurv.make_cohort(freije, folder, genes=freije, columns={"time": "survival"}, time_unit="months")
        cohort = load_cohort(folder)
        for parent in ("tcga-gbmlgg", "tcga-luad"):
            pairs = [[train_cohort(cohort, seed, parent=p).heldout for p in (parent, None)] for seed in range(3)]
            gains = [paired_samples(*(own[own["inputs"] == "genes"] for own in pair)) for pair in pairs]
            print(f"Freije from {parent}, genes, mean gain over three seeds: {Estimate.of(np.mean(gains, 0))}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
