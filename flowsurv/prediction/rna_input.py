"""Put RNA values, in whatever unit they came, on the scale of a model's training table."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.tables import Source
from flowsurv.genes.profiles import Profiles, some
from flowsurv.genes.reference import MIN_GENES_PLACED, MIN_PATIENTS, row_medians, spread_of, unpack
from flowsurv.genes.rna_scale import AS_GIVEN, TRAINING, TYPE_SCORES, at_scores, own_depth
from flowsurv.genes.units import Z_SCORES, Unit, unit_of
from flowsurv.identifiers import Roster
from flowsurv.model.gene_scaler import KNOT_SCORES
from flowsurv.prediction.population import tissue_notes
from flowsurv.prediction.rna_references import BATCH, FAR, MIXED, OWN_REFERENCE, Choice, References, Rna, named
from flowsurv.prediction.z_score_input import from_training_table, own_ranks, scored_among_themselves, training_ranks

CancerType: TypeAlias = str | Mapping[str, str] | pd.Series
"""Every sample's, or each patient's by id."""

_FAR_IN_RANKS = 2.25
_OFF_THE_SCALE = 2.3
_TYPE_WORDS = {
    "GBM": re.compile(r"glioblastoma|gliosarcoma|\bgbm\b|(grade|who) ?(4|iv)\b", re.IGNORECASE),
    "LGG": re.compile(r"low(er)?[- ]grade|astrocytoma|oligodendroglioma|mixed glioma|\blgg\b", re.IGNORECASE),
}


@dataclass(frozen=True, eq=False)
class Placed:
    """One sample's RNA on the model's scale, or the reason why it cannot be put there."""

    values: np.ndarray
    unit: str | None = None
    reference: str | None = None
    notes: list[Note] = field(default_factory=list)
    refusal: FlowSurvError | None = None


class RnaPlacer:
    """`reference` is one of the model's by name, `batch`, or a table. `unit` and `cancer_type` are the user's word."""

    def __init__(
        self,
        model: Checkpoint,
        symbols: list[str],
        reference: Source | None,
        unit: str | None,
        cancer_type: CancerType | None,
    ) -> None:
        self.scale, self.symbols, self.stated = model.card.rna, symbols, Unit.parse(unit) if unit else None
        self.references = References(model, symbols, reference, unit_is_sure=self.stated is not None)
        self.scalers = [fold.gene_scaler for fold in model.folds.values()]
        by_patient = {} if cancer_type is None or isinstance(cancer_type, str) else dict(cancer_type)
        self.by_patient = {str(patient): word for patient, word in by_patient.items() if isinstance(word, str)}
        self.patients, self.cancer_type = Roster(self.by_patient), None
        if isinstance(cancer_type, str) and cancer_type:
            self.cancer_type = named(cancer_type, [MIXED]) or self._type_called(cancer_type)

    def place(self, files: Sequence[Profiles]) -> list[list[Placed]]:
        """For each sample of each file. Raw files are one batch, in which each cancer type has one reference."""
        batch = [self._read(file) for file in files]
        placed: dict[tuple[int, int], Placed] = {}
        groups: dict[str | None, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for number, rna in enumerate(batch):
            if self.scale.unit == AS_GIVEN or rna.unit.measure == Z_SCORES:
                placed |= {(number, row): one for row, one in enumerate(self._scored(rna))}
                continue
            for row in range(len(rna.names)):
                try:
                    self._check(rna, row)
                    groups[self._type_of(rna.names[row])][number].append(row)
                except FlowSurvError as error:
                    placed[number, row] = self._refused(error)
        parts = {kind: [batch[number][rows] for number, rows in group.items()] for kind, group in groups.items()}
        raw = [rna for chosen in parts.values() for rna in chosen]
        for kind, chosen in parts.items():
            try:
                choice = self.references.choose(raw, chosen, kind)
                results = [one for rna in chosen for one in self._against(choice, rna)]
            except FlowSurvError as error:
                if len(parts) == 1:
                    raise
                results = [self._refused(error) for rna in chosen for _ in rna.names]
            places = [(number, row) for number, rows in groups[kind].items() for row in rows]
            placed |= dict(zip(places, results, strict=True))
        return [[placed[number, row] for row in range(len(rna.names))] for number, rna in enumerate(batch)]

    def _read(self, file: Profiles) -> Rna:
        values, unit = file.of_genes(self.symbols), Unit()
        if self.scale.unit != AS_GIVEN:
            typical = next((reference.typical for reference in self.scale.references.values()), None)
            unit = unit_of(values, file.path.name, self.stated, file.measure, typical)
        return Rna(file.path.name, list(file.values.index), values, unit)

    def _refused(self, error: FlowSurvError) -> Placed:
        return Placed(np.full(len(self.symbols), np.nan), refusal=error)

    def _check(self, rna: Rna, row: int) -> None:
        found, least = np.isfinite(rna.values[row]).sum(), min(MIN_GENES_PLACED, len(self.symbols) // 2)
        if found < least:
            raise FlowSurvError(
                f"The sample {rna.names[row]} has {found} of this model's {len(self.symbols)} RNA genes. Raw values "
                f"need at least {least}, from which to tell the sample's depth.",
                kind="too-few-genes",
            )
        if rna.unit.impossible(rna.values[row]).sum() > max(2, found / 500):
            text = f"The values in {rna.source} read as {rna.unit}, but those of {rna.names[row]} cannot be logs."
            raise FlowSurvError(f"{text} Give every sample in one unit.", kind="rna-unit")

    def _type_of(self, sample: str) -> str | None:
        if self.scale.types and (word := self.by_patient.get(self.patients.find(sample) or "")):
            return self._type_called(word)
        return self.cancer_type

    def _type_called(self, word: str) -> str:
        """Gliomas are known by their diagnoses too. TCGA's lower-grade gliomas are those of grades 2 and 3."""
        types = list(self.scale.types) or [*self.scale.references, *(self.scale.atlas.own if self.scale.atlas else ())]
        described = (name for name, pattern in _TYPE_WORDS.items() if name in types and pattern.search(word))
        if found := named(word, types) or next(described, None):
            return found
        raise FlowSurvError(
            f"This model has no scale for the cancer type '{word}'.",
            kind="cancer-type",
            option=Option("cancer_type"),
            remedy=f"Set {{option}} to {', '.join(types)} or {MIXED}." if self.scale.types else "Leave out {option}.",
        )

    @cached_property
    def _knots(self) -> np.ndarray:
        return torch.stack([scaler.knots for scaler in self.scalers]).median(0).values.cpu().double().numpy()

    def _scored(self, rna: Rna) -> list[Placed]:
        """Z-scores, or the values of a model that takes them as they are."""
        if self.scale.is_raw:
            text = "This model learned from raw values, so each z-score was taken as a rank among its patients."
            values = self._at(rna.values, None)
            return [Placed(row, Z_SCORES, None, [Note("z-scores-as-ranks", text)]) for row in values]
        unit, scores = self.scale.unit, training_ranks(self.scalers[0], rna.values)
        wanted = self.references.name or self.references.table is not None
        notes = [Note("reference-unused", f"The values were read as {unit}, so the reference was not used.")]
        placed = []
        for name, row, middle, spread in zip(
            rna.names, rna.values, row_medians(scores), spread_of(scores), strict=True
        ):
            if abs(middle) > _OFF_THE_SCALE:
                text = (
                    f"The RNA values of {name} in {rna.source} are not on the scale that this model was trained on. "
                    f"Give every sample in {'one unit' if unit == Z_SCORES else 'the unit of the training table'}."
                )
                placed.append(self._refused(FlowSurvError(text, kind="rna-unit")))
            else:
                far = _far("the model's tumours", spread, _FAR_IN_RANKS)
                placed.append(Placed(row, unit, None, far + notes * bool(wanted)))
        return self._of_other_cohorts(rna, placed) if unit == Z_SCORES else placed

    def _of_other_cohorts(self, rna: Rna, placed: list[Placed]) -> list[Placed]:
        """Z-scores from elsewhere have another shape than the table's, and have lost which cancer type they are of.

        So a cohort that was standardised by itself is placed by its own ranks, and a sample on its type's scale.
        """
        batch = bool(self.scale.types or self.scale.atlas) and scored_among_themselves(rna.values)
        if not (batch or self.scale.types):
            return placed
        groups: dict[str | None, list[int]] = defaultdict(list)
        for row in np.flatnonzero(~from_training_table(self.scalers, rna.values)).tolist():
            try:
                if not placed[row].refusal:
                    groups[self._type_of(rna.names[row])].append(row)
            except FlowSurvError as error:
                placed[row] = self._refused(error)
        for kind, rows in groups.items():
            if kind is None and len(self.scale.types) > 1:
                question = self.references.which_type(f"{rna.source} holds z-scores", several=batch)
                text = f"{question.note.text} Without the type, the curve is that of a mix of them."
                note = replace(question.note, text=text, severity=Severity.WARNING)
                for row in rows:
                    placed[row] = (
                        self._refused(question) if batch else replace(placed[row], notes=[*placed[row].notes, note])
                    )
            elif (ranked := batch and len(rows) >= MIN_PATIENTS) or kind in self.scale.types:
                values = self._at(own_ranks(rna.values[rows]) if ranked else rna.values[rows], kind)
                label = (BATCH if ranked else "the training patients") + f", as {kind}" * (kind in self.scale.types)
                for row, own in zip(rows, values, strict=True):
                    placed[row] = Placed(own, Z_SCORES, label, [*placed[row].notes, *[OWN_REFERENCE] * ranked])
        return placed

    def _at(self, scores: np.ndarray, cancer_type: str | None) -> np.ndarray:
        """The training table's values at these normal scores, among the patients of a type if it has its own scale."""
        if cancer_type in self.scale.types:
            return at_scores(unpack(self.scale.types[cancer_type]).reshape(len(self.symbols), -1), TYPE_SCORES, scores)
        return at_scores(self._knots, KNOT_SCORES.numpy(), scores)

    def _against(self, choice: Choice, rna: Rna) -> list[Placed]:
        reference, atlas = choice.reference, self.scale.atlas
        linear, unit = self.references.align(reference, rna)
        if self.scale.is_raw and reference is self.scale.references.get(TRAINING):
            values = own_depth(linear, reference.typical)
        else:
            values = self._at(reference.normal_scores(linear), choice.cancer_type)
        notes = [_far("the reference tumours", distance, FAR) for distance in reference.distance(linear)]
        if atlas:
            likenesses = atlas.compare(unit.per_base(rna.values, self.references.lengths))
            notes = [tissue_notes(atlas, likeness) + far for likeness, far in zip(likenesses, notes, strict=True)]
        for row in np.flatnonzero((strays := rna.unit.impossible(rna.values)).any(1)):
            genes = some([self.symbols[gene] for gene in np.flatnonzero(strays[row])])
            notes[row].append(Note("stray-values", f"Too large to be a log, and so taken as unknown: {genes}."))
        return [
            Placed(row, str(unit), choice.label, [*own, *choice.notes]) for row, own in zip(values, notes, strict=True)
        ]


def _far(what: str, distance: float, limit: float) -> list[Note]:
    text = (
        f"This RNA profile is far from {what} (distance {distance:.1f}, where 1 is typical). It may be another tissue, "
        "platform or unit, so do not rely on this result."
    )
    return [Note("far-profile", text, Severity.UNRELIABLE)] if distance > limit else []
