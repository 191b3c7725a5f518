"""A cohort with outcomes, read as a trained model takes it."""

from collections import defaultdict
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.cohort import Cohort, Stated, load_without_genes, read_cohort_genes
from flowsurv.cohorts.folder import cohort_table
from flowsurv.cohorts.samples import none_named_alike, rows_by_patient
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.tables import Source
from flowsurv.genes.read import Paths
from flowsurv.prediction.gene_input import GeneInput, read_genes


class CohortOptions(Stated, total=False):
    """Here, further `covariates` are adjusted for and form subgroups."""

    cancer_type: str | None
    """The type of every patient. Without it, the cohort's `type` column gives each one's."""
    genes: Paths | None
    """For a cohort that is given as a clinical table."""


def read_for(
    model: Checkpoint, source: Source, encoder: str | None, reference: Source | None, **options: Unpack[CohortOptions]
) -> Cohort:
    """The genes are on the model's scale, and the bags are checked against its encoder."""
    if unknown := sorted(set(options) - set(CohortOptions.__annotations__)):
        raise TypeError(f"There is no option '{unknown[0]}'.")
    card, table, cancer_type = model.card, options.pop("genes", None), options.pop("cancer_type", None)
    trained = card.cohort.model_copy(update={"covariates": model.covariates})  # A card of format 1 lacks them.
    cohort = load_without_genes(source, encoder, for_model=trained, **options)  # type: ignore[misc]
    if card.recipe and cohort.recipe:
        width = next(iter(cohort.bags.values())).shape[1]
        if cohort.recipe.conflicts(card.recipe) or width != card.layout.tile_features:
            text = f"The cohort's bags were made with {cohort.recipe}, but this model needs {card.recipe}."
            raise FlowSurvError(text, kind="other-encoder", option=Option("encoder"))

    notes: list[Note] = []
    if table is None and cohort.folder:
        table = cohort_table(cohort.folder, "genes")
    if table is None:
        genes = pd.DataFrame()
    elif not card.layout.genes:  # Patients who have only genes still count for the covariates.
        genes = pd.DataFrame(index=read_cohort_genes(table, cohort, notes)[0].index)
    else:
        types = cancer_type or cohort.patients.get("type", pd.Series()).dropna().to_dict()
        samples = read_genes(model, table, reference=reference, unit=cohort.description.rna_unit, cancer_type=types)
        genes = _by_patient(samples, cohort, card.layout.genes, notes)
    return cohort.with_genes(genes, notes)


def _by_patient(samples: list[GeneInput], cohort: Cohort, features: list[str], notes: list[Note]) -> pd.DataFrame:
    for genes in samples:
        if genes.refusal:
            text = f"The genes of {genes.sample} are left out. {genes.refusal.note.text}"
            notes.append(Note("genes-left-out", text))
    samples = [genes for genes in samples if not genes.refusal]
    if not (rows := rows_by_patient([genes.sample for genes in samples], "genes", cohort.roster, notes)):
        raise none_named_alike(samples[0].sample)
    samples = [samples[row] for row in rows.values()]
    for unit, against in dict.fromkeys((genes.unit, genes.reference) for genes in samples if genes.unit):
        notes.append(Note("rna-scale", f"RNA unit: {unit}; reference: {against or 'none needed'}.", Severity.INFO))
    notes += _counted(samples)
    return pd.DataFrame(np.stack([genes.values for genes in samples]), list(rows), features)


def _counted(samples: list[GeneInput]) -> list[Note]:
    """One note of each kind. What holds for a few samples does not make the whole study unreliable."""
    by_kind: dict[str, dict[str, Note]] = defaultdict(dict)
    for genes in samples:
        for note in genes.notes:
            by_kind[note.kind].setdefault(genes.sample, note)
    notes = []
    for by_sample in by_kind.values():
        name, note = next(iter(by_sample.items()))
        if len(by_sample) < len(samples) or len(set(by_sample.values())) > 1:
            note = replace(
                note, text=f"In {len(by_sample)} of {len(samples)} gene samples, such as {name}: {note.text}"
            )
        few = len(by_sample) <= len(samples) / 2
        notes.append(replace(note, severity=min(note.severity, Severity.WARNING)) if few else note)
    return notes
