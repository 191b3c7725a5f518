"""Print the tables of docs/results.md.

python -m benchmarks.results COHORTS COMPARISONS [PEERS]

COHORTS holds the folders that `flowsurv data get` made, and COMPARISONS those of `flowsurv compare`, by cohort name.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.comparison.experiments import OURS
from flowsurv.comparison.fills import FLOW
from flowsurv.comparison.paper import PAPER
from flowsurv.comparison.statistics import fill_samples, paired_samples
from flowsurv.comparison.tables import read_rows
from flowsurv.evaluate import evaluate
from flowsurv.files.tables import plain_name
from flowsurv.metrics.concordance import Estimate, fold_mean_samples

COHORTS = list(PAPER)
SETS = ["slide+genes", "genes", "slide", "slide+genes+clinical"]


def show(header: list[str], rows: Iterable[list[object]]) -> None:
    lines = [
        header,
        ["---"] * len(header),
        *([f"{c:.3f}" if isinstance(c, float) else str(c) for c in row] for row in rows),
    ]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n")


def run_rows(folder: Path, cohort: str, experiment: str, method: str) -> pd.DataFrame:
    name = plain_name(f"{experiment} {method}")
    return pd.concat(map(read_rows, sorted((folder / cohort / "runs").glob(f"{name}_[0-9].csv"))))


def c_indexes(folder: Path, peers: Path | None) -> None:
    """Each method's five cohorts, their mean, and FlowSurv's lead. Cohorts are resampled independently."""
    listed = read_rows(folder / COHORTS[0] / "scores.csv")
    table = []
    for experiment, method, inputs in listed.loc[
        listed["inputs"].isin([*SETS, "clinical"]), ["experiment", "method", "inputs"]
    ].to_numpy():
        own, lead = [], []
        for seed, cohort in enumerate(COHORTS):
            ours = run_rows(folder, cohort, "hospitals" if experiment == "hospitals" else "baselines", OURS)
            ours = ours[ours["inputs"] == inputs]
            if experiment == "peers" and peers:
                rows = read_rows(peers).query("model == @method and case_id in @ours.case_id")
            else:
                rows = run_rows(folder, cohort, experiment, method).query("inputs == @inputs")
            own.append(fold_mean_samples(rows, seed))
            lead.append(paired_samples(ours, rows, seed))
        difference = "" if method == OURS else Estimate.of(np.mean(lead, 0))
        table.append(
            [
                experiment,
                method,
                inputs,
                *(float(samples[0]) for samples in own),
                Estimate.of(np.mean(own, 0)),
                difference,
            ]
        )
    show(["Experiment", "Method", "Inputs", *COHORTS, "Mean", "FlowSurv minus this"], table)


def fills(folder: Path) -> None:
    samples = defaultdict(list)
    coverage = defaultdict(list)
    for seed, cohort in enumerate(COHORTS):
        rows = run_rows(folder, cohort, "fills", OURS)
        for (inputs, method), part in rows[rows["table"] == "fills"].groupby(["inputs", "method"], sort=False):
            samples[inputs, method].append(list(fill_samples(part, seed).values()))
        for inputs, part in rows[rows["table"] == "coverage"].groupby("inputs"):
            coverage[inputs].append(f"{part['covered'].astype(float).mean():.1%}")
    means = {key: np.mean(values, 0) for key, values in sorted(samples.items(), key=lambda item: item[0][0])}
    show(
        ["Observed", "Fill", "Squared error", "Energy score", "C-index", "Brier score"],
        [
            [
                inputs,
                method,
                *(map(float, own[:, 0]) if method == FLOW else map(Estimate.of, means[inputs, FLOW] - own)),
            ]
            for (inputs, method), own in means.items()
        ],
    )
    show(["Observed", *COHORTS], [[inputs, *shares] for inputs, shares in coverage.items()])


def missing_rates(folder: Path) -> None:
    rows = pd.concat(read_rows(folder / cohort / "missing.csv") for cohort in COHORTS)
    table = rows.pivot_table("c_index", ["modality", "phase"], "rate").reset_index()
    show([str(name) for name in table.columns], table.to_numpy().tolist())


def calibration(cohorts: Path) -> None:
    measures = {cohort: evaluate(cohort, cohorts / cohort).measures for cohort in [*COHORTS, "tcga-coadread"]}
    for field in ("calibration_slope", "brier_minus_kaplan_meier"):
        rows = [
            [inputs, *(getattr(own[inputs], field) for own in measures.values())] for inputs in measures[COHORTS[0]]
        ]
        show([field, *measures], rows)


if __name__ == "__main__":
    cohorts, comparisons, *peers = map(Path, sys.argv[1:])
    calibration(cohorts)
    c_indexes(comparisons, peers[0] if peers else None)
    fills(comparisons)
    missing_rates(comparisons)
