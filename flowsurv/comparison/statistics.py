"""From the runs' held-out rows to tables with bootstrap intervals and paired differences."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from flowsurv.comparison.experiments import OURS, PAPERS, RATES, chosen_share
from flowsurv.comparison.fills import FLOW
from flowsurv.metrics.concordance import Estimate, cells, fold_mean_samples, paired_samples, resample
from flowsurv.metrics.summary import brier_by_patient

Runs = Mapping[tuple[str, str], pd.DataFrame]
"""Held-out rows by (experiment, method)."""


def _interval(samples: np.ndarray, name: str) -> dict[str, float]:
    return cells(Estimate.of(samples), name, prefix="")


def _difference(samples: np.ndarray) -> dict[str, float]:
    return cells(Estimate.of(samples), "difference")


def scores_table(runs: Runs) -> pd.DataFrame:
    """`difference` is FlowSurv minus the method. Held-out hospitals are paired with FlowSurv on those folds."""
    table = []
    for (experiment, method), rows in runs.items():
        if experiment in ("fills", "missing"):
            continue
        ours = runs.get((experiment, OURS), runs["baselines", OURS])
        ours = runs["paper", PAPERS] if experiment == "paper-ablations" else ours
        for inputs, part in rows.groupby("inputs", sort=False):
            if experiment in ("ablations", "paper", "paper-ablations") and "clinical" in str(inputs):
                continue
            row = {"experiment": experiment, "method": method, "inputs": inputs, "patients": len(part)}
            row |= _interval(fold_mean_samples(part), "c_index")
            table.append(
                row
                | _difference(paired_samples(ours[ours["inputs"] == inputs], part) * (np.nan if rows is ours else 1))
            )
    return pd.DataFrame(table)


def seeds_table(scores: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """From each seed's `scores_table`: how the C-index and the paired difference vary from seed to seed."""
    grouped = pd.concat(scores).groupby(["experiment", "method", "inputs"], sort=False, as_index=False)
    spread = {
        name: ("c_index", how) for name, how in {"mean": "mean", "sd": "std", "lowest": "min", "highest": "max"}.items()
    }
    paired = {"difference_mean": ("difference", "mean"), "difference_sd": ("difference", "std")}
    return grouped.agg(seeds=("c_index", "count"), **spread, **paired).round(5)


def missing_table(runs: Runs, seed: int) -> pd.DataFrame:
    """C-index against the share of patients who lack a modality, in training or in testing."""
    by_inputs = {name: rows.set_index("case_id") for name, rows in runs["baselines", OURS].groupby("inputs")}
    table = []
    for modality, other in (("slide", "genes"), ("genes", "slide")):
        for rate in RATES if ("missing", f"{modality} 100") in runs else ():
            full = by_inputs["slide+genes"]
            lost = full.index[chosen_share(len(full), rate, seed)]
            tested = pd.concat([full.drop(lost), by_inputs[other].filter(items=lost, axis=0)]).rename_axis("case_id")
            trained = runs["missing", f"{modality} {rate}"] if rate else full.reset_index()
            for phase, rows in {"testing": tested.reset_index(), "training": trained}.items():
                row = {"phase": phase, "modality": modality, "rate": rate, "patients": len(rows)}
                table.append(row | _interval(fold_mean_samples(rows), "c_index"))
    return pd.DataFrame(table)


def fill_samples(rows: pd.DataFrame, seed: int = 0) -> dict[str, np.ndarray]:
    """Each measure of one fill and input set, then its bootstrap replicates."""
    rows = rows.sort_values("case_id")
    weights = resample(len(rows), seed) / len(rows)
    return {
        "squared_error": weights @ rows["squared_error"].to_numpy(float),
        "energy_score": weights @ rows["energy_score"].to_numpy(float),
        "c_index": fold_mean_samples(rows, seed),
        "brier": weights @ brier_by_patient(rows, rows),
    }


def recovery_table(rows: pd.DataFrame) -> pd.DataFrame:
    """`difference` is the flow minus the fill. `coverage` is the share of patients whose draws span the full risk."""
    table = []
    for inputs, part in rows[rows["table"] == "fills"].groupby("inputs"):
        samples = {method: fill_samples(own) for method, own in part.groupby("method", sort=False)}
        for method, measures in samples.items():
            for measure, values in measures.items():
                row = {"inputs": inputs, "method": method, "measure": measure} | _interval(values, "value")
                table.append(row | _difference((samples[FLOW][measure] - values) * (np.nan if method == FLOW else 1)))
        covered = rows.loc[(rows["table"] == "coverage") & (rows["inputs"] == inputs), "covered"].to_numpy(float)
        share = resample(len(covered), 0) @ covered / len(covered)
        table.append({"inputs": inputs, "method": FLOW, "measure": "coverage"} | _interval(share, "value"))
    return pd.DataFrame(table)
