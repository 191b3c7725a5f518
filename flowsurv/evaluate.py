"""`flowsurv evaluate`: score a checkpoint on a cohort."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.checkpoint.store import Checkpoint, load_checkpoint
from flowsurv.cohorts.cohort import Cohort, load_without_genes
from flowsurv.cohorts.folder import cohort_table
from flowsurv.cohorts.samples import genes_by_patient, none_named_alike, rows_by_patient
from flowsurv.errors import FlowSurvError
from flowsurv.genes.read import read_profiles
from flowsurv.identifiers import Roster
from flowsurv.input_sets import MODALITIES, input_sets
from flowsurv.metrics.kaplan_meier import kaplan_meier
from flowsurv.metrics.summary import CURVE_MONTHS, Measures, measure
from flowsurv.prediction.gene_input import read_genes
from flowsurv.training.crossval import YEARS, cohort_types, score
from flowsurv.training.dataset import Dataset

NEW = -1
"""The `fold` of a patient whom no fold model saw."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    rows: pd.DataFrame
    """As a checkpoint's held-out rows, with survival every three months to five years."""
    measures: dict[str, Measures]
    notes: list[str]


def evaluate(
    checkpoint: Checkpoint | str | Path,
    cohort: str | Path,
    encoder: str | None = None,
    reference: str | Path | None = None,
) -> Evaluation:
    """New patients get the whole ensemble; the model's own get the one fold model that never saw them."""
    model = checkpoint if isinstance(checkpoint, Checkpoint) else load_checkpoint(checkpoint)
    loaded, lines = load_without_genes(Path(cohort), encoder, for_model=model.card.cohort), []
    table = cohort_table(Path(cohort), "genes")
    genes = _genes(model, reference, table, loaded.roster, lines, loaded.description.rna_unit) if table else None
    loaded = loaded.with_genes(pd.DataFrame() if genes is None else genes, lines)
    data, notes = _as_model_takes(model, loaded)
    own = data.patients.index.map(model.roster.find)
    fold_of = pd.Series(model.patients["fold"].reindex(own).fillna(NEW).to_numpy(int), index=data.patients.index)

    tables = []
    for fold, network in model.folds.items():
        if (unseen := fold_of.isin([fold, NEW]).to_numpy()).any():
            tables.append(score(network, data[unseen], fold, YEARS | CURVE_MONTHS))
    scored = pd.concat(tables).groupby(["inputs", "case_id"], as_index=False)
    averaged = ["risk", "percentile", *YEARS, *CURVE_MONTHS]
    rows = scored.first()[tables[0].columns]
    rows[averaged] = (
        scored[averaged].mean()[averaged].where(scored[averaged].count()[averaged].eq(scored.size()["size"], axis=0))
    )
    average = _training_curves(model, rows["case_id"].map(fold_of))
    # The mean over folds is the headline for the model's own cohort. Any other is scored as one.
    rows["fold"] = NEW if (fold_of == NEW).any() else rows["case_id"].map(fold_of)
    if known := int((fold_of != NEW).sum()):
        notes.append(
            f"{known} patients are in the training cohort, and are scored by the fold model that never saw them."
        )

    present = [name for name, seen in zip(MODALITIES, data.inputs.has.any(0), strict=True) if seen]
    rows = rows[rows["inputs"].isin(input_sets(present))].join(cohort_types(data.patients), on="case_id")
    measures = {
        name: measure(rows[chosen], average.loc[rows.index[chosen]])
        for name in input_sets(present)
        if (chosen := rows["inputs"] == name).any()
    }
    return Evaluation(rows, measures, notes)


def _genes(
    model: Checkpoint, reference: str | Path | None, table: Path, patients: Roster, notes: list[str], unit: str | None
) -> pd.DataFrame:
    features = model.card.layout.genes
    if not features:
        return pd.DataFrame(
            index=genes_by_patient(read_profiles(table, is_sample=patients.find), patients, notes).index
        )
    samples = read_genes(model, table, reference=reference, unit=unit)
    if not (rows := rows_by_patient([genes.sample for genes in samples], "genes", patients, notes)):
        raise none_named_alike(samples[0].sample)
    if samples[0].unit:
        notes.append(f"RNA unit: {samples[0].unit}; reference: {samples[0].reference or 'none needed'}.")
    counts = pd.Series([line for genes in samples for line in genes.warnings], dtype=str).value_counts()
    notes += [f"{line} ({count} of {len(samples)} samples)" for line, count in counts.head(5).items()]
    return pd.DataFrame(np.stack([samples[row].values for row in rows.values()]), list(rows), features)


def _as_model_takes(model: Checkpoint, cohort: Cohort) -> tuple[Dataset, list[str]]:
    card, notes = model.card, list(map(str, cohort.notes))
    if card.cohort.simulated or cohort.description.simulated:
        notes.append("The model or the cohort is simulated: these scores say nothing about real patients.")
    if card.recipe and cohort.recipe:
        width = next(iter(cohort.bags.values())).shape[1]
        if cohort.recipe.conflicts(card.recipe) or width != card.layout.tile_features:
            raise FlowSurvError(
                f"The cohort's bags were made with {cohort.recipe}, but this model needs {card.recipe}."
            )
    data = Dataset.of(cohort, card.layout)
    if not (usable := data.inputs.has.any(1).numpy()).any():
        raise FlowSurvError(
            f"No patient of this cohort has an input that the model takes ({', '.join(card.layout.modalities)})."
        )
    return data[usable], notes


def _training_curves(model: Checkpoint, folds: pd.Series) -> pd.DataFrame:
    """For each row, the Kaplan-Meier curve of the patients that its model learned from."""
    curves = {}
    for fold in folds.unique():
        learned = model.patients[model.patients["fold"] != fold]
        curve = kaplan_meier(learned["time"].to_numpy(), learned["event"].to_numpy(bool))
        curves[fold] = curve.at(np.array(list(CURVE_MONTHS.values())))
    return pd.DataFrame([curves[fold] for fold in folds], index=folds.index, columns=list(CURVE_MONTHS))
