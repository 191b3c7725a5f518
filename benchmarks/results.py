"""Print the tables of docs/results.md, and the README's.

python -m benchmarks.results COHORTS COMPARISONS [PEERS]

COHORTS and COMPARISONS are the folders that `make shipped` fills.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.checkpoint.store import load_card
from flowsurv.comparison.experiments import OURS, PAPERS
from flowsurv.comparison.fills import FLOW
from flowsurv.comparison.paper import PAPER
from flowsurv.comparison.statistics import fill_samples, paired_samples
from flowsurv.comparison.tables import read_rows
from flowsurv.evaluate import evaluate
from flowsurv.files.tables import plain_name
from flowsurv.metrics.concordance import Estimate, fold_mean_samples

BENCHMARK = list(PAPER)
FURTHER = [f"tcga-{name}" for name in ("coadread-hipt", "hnsc", "kirc", "kirp", "lihc", "lusc", "paad", "skcm", "stad")]
_SETS = ["slide+genes", "genes", "slide", "slide+genes+clinical", "clinical"]
_PAIRED_WITH = {"hospitals": ("hospitals", OURS), "paper-ablations": ("paper", PAPERS)}


def show(header: list[str], rows: Iterable[list[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def run_rows(folder: Path, cohort: str, experiment: str, method: str) -> pd.DataFrame:
    name = plain_name(f"{experiment} {method}")
    return pd.concat(map(read_rows, sorted((folder / cohort / "runs").glob(f"{name}_[0-9].csv"))))


def c_indexes(folder: Path, cohorts: list[str], peers: Path | None) -> Iterator[list[object]]:
    """Each method that all these cohorts have, its mean, and FlowSurv's lead. Cohorts are resampled independently."""
    listed = pd.concat(read_rows(folder / cohort / "scores.csv") for cohort in cohorts).query("inputs in @_SETS")
    counts = listed.value_counts(["experiment", "method", "inputs"], sort=False)
    for experiment, method, inputs in counts.index[counts == len(cohorts)]:
        own, lead = [], []
        for seed, cohort in enumerate(cohorts):
            ours = run_rows(folder, cohort, *_PAIRED_WITH.get(experiment, ("baselines", OURS)))
            ours = ours[ours["inputs"] == inputs]
            if experiment == "peers" and peers:
                rows = read_rows(peers).query("model == @method and case_id in @ours.case_id")
            else:
                rows = run_rows(folder, cohort, experiment, method).query("inputs == @inputs")
            own.append(fold_mean_samples(rows, seed))
            lead.append(paired_samples(ours, rows, seed))
        each, difference = (float(samples[0]) for samples in own), Estimate.of(np.mean(lead, 0))
        yield [experiment, method, inputs, *each, Estimate.of(np.mean(own, 0)), "" if method == OURS else difference]


def fills(folder: Path, cohorts: list[str]) -> None:
    samples, coverage = defaultdict(list), defaultdict(list)
    for seed, cohort in enumerate(cohorts):
        rows = run_rows(folder, cohort, "fills", OURS)
        for (inputs, method), part in rows[rows["table"] == "fills"].groupby(["inputs", "method"], sort=False):
            samples[inputs, method].append(list(fill_samples(part, seed).values()))
        for inputs, part in rows[rows["table"] == "coverage"].groupby("inputs"):
            coverage[inputs].append(f"{part['covered'].astype(float).mean():.1%}")
    means = {key: np.mean(values, 0) for key, values in sorted(samples.items(), key=lambda item: item[0][0])}
    show(
        ["Observed", "Fill", "Squared error", "Energy score", "C-index", "Brier score"],
        [
            [inputs, fill, *(map(float, own[:, 0]) if fill == FLOW else map(Estimate.of, means[inputs, FLOW] - own))]
            for (inputs, fill), own in means.items()
        ],
    )
    show(["Coverage", *cohorts], [[inputs, *shares] for inputs, shares in coverage.items()])


def missing_rates(folder: Path) -> None:
    rows = pd.concat(read_rows(folder / cohort / "missing.csv") for cohort in BENCHMARK)
    table = rows.pivot_table("c_index", ["modality", "phase"], "rate").reset_index()
    show([str(name) for name in table.columns], table.to_numpy().tolist())


def by_cohort(cohorts: Path) -> Iterator[list[object]]:
    for name in [*BENCHMARK, *FURTHER, "tcga-coadread"]:
        measures, card = evaluate(name, cohorts / name).measures, load_card(name)
        slopes = {inputs: own.calibration_slope for inputs, own in measures.items()}
        off = [inputs for inputs, slope in slopes.items() if not (slope and slope.lower <= 1 <= slope.upper)]
        both, found = measures["slide+genes"], [estimate.value for estimate in card.programmes.values()]
        added = [both.added_value.hazard_ratio, both.added_value.c_index_gain] if both.added_value else ["", ""]
        programmes = f"{np.median(found):.3f}; {len(card.shown_programmes)} of {len(found)}" if found else ""
        yield [name, slopes["slide+genes"], ", ".join(off), both.brier_minus_kaplan_meier, *added, programmes]


def main(cohorts: Path, comparisons: Path, peers: Path | None = None) -> None:
    for names in (BENCHMARK, FURTHER, ["tcga-blca", "tcga-luad"]):
        show(["Experiment", "Method", "Inputs", *names, "Mean", "Difference"], c_indexes(comparisons, names, peers))
    for names in (BENCHMARK, FURTHER):
        fills(comparisons, names)
    missing_rates(comparisons)
    header = ["Slope", "Slopes that exclude 1", "Brier", "Adjusted hazard ratio", "Gain in C", "Programmes"]
    show(["Model", *header], by_cohort(cohorts))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
