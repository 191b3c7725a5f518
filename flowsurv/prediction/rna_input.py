"""Put RNA values, in whatever unit they came, on the scale of a model's training table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.profiles import Profiles
from flowsurv.genes.read import read_reference
from flowsurv.genes.reference import MIN_PATIENTS, Reference, row_medians, spread_of, unpack
from flowsurv.genes.rna_scale import AS_GIVEN, TRAINING, TYPE_SCORES, at_scores, own_depth
from flowsurv.genes.units import Z_SCORES, Unit, unit_of
from flowsurv.identifiers import is_normal
from flowsurv.model.gene_scaler import KNOT_SCORES

BATCH, MIXED = "batch", "mixed"
MIN_BATCH = 20
FAR = 1.5
"""The distance beyond which a profile is flagged."""
_FAR_IN_RANKS = 2.25
_FAR_NOTE = (
    "This RNA profile is far from {} (distance {:.1f}, where 1 is typical). It may be another tissue, platform or "
    "unit, so do not rely on this result."
)


@dataclass(frozen=True, eq=False)
class Placed:
    """One file's RNA on the model's scale."""

    values: np.ndarray
    unit: str
    reference: str | None
    notes: list[list[Note]]
    """For each sample."""


@dataclass(frozen=True, eq=False)
class _Choice:
    reference: Reference
    label: str
    cancer_type: str | None = None
    notes: Sequence[Note] = ()


class RnaPlacer:
    """`reference` is one of the model's by name, `batch`, or a file. `unit` and `cancer_type` are the user's word."""

    def __init__(
        self,
        model: Checkpoint,
        symbols: list[str],
        reference: str | Path | None,
        unit: str | None,
        cancer_type: str | None,
    ) -> None:
        self.model, self.scale, self.symbols = model, model.card.rna, symbols
        self.wanted, self.stated = reference, Unit.parse(unit) if unit else None
        self.lengths = unpack(self.scale.lengths) if self.scale.lengths else None
        self.scalers = [fold.gene_scaler for fold in model.folds.values()]
        self.cancer_type = _named(cancer_type, [*self.scale.types, MIXED])
        if cancer_type and not self.cancer_type:
            raise FlowSurvError(
                f"This model has no scale for the cancer type '{cancer_type}'.",
                kind="cancer-type",
                option=Option("cancer_type"),
                remedy=f"Set {{option}} to {', '.join(self.scale.types)} or {MIXED}."
                if self.scale.types
                else "Leave out {option}.",
            )
        self.named = _named(reference, [*self.scale.references, BATCH])
        if reference and not self.named and not Path(reference).exists():
            names = ", ".join([*self.scale.references, BATCH])
            raise FlowSurvError(f"The reference '{reference}' is neither a file nor one of: {names}.")

    def place(self, files: Sequence[Profiles]) -> list[Placed]:
        """Raw files are one batch, and share one reference."""
        tables = [file.of_genes(self.symbols) for file in files]
        if self.scale.unit == AS_GIVEN:
            return [self._as_they_are(file, table, AS_GIVEN) for file, table in zip(files, tables, strict=True)]
        typical = next((reference.typical for reference in self.scale.references.values()), None)
        units = [
            unit_of(table, file.path.name, self.stated, file.measure, typical)
            for file, table in zip(files, tables, strict=True)
        ]
        raw = [part for part in zip(files, tables, units, strict=True) if part[2].measure != Z_SCORES]
        choice = self._choose(raw) if raw else None
        return [
            self._against(choice, file, table, unit)
            if choice and unit.measure != Z_SCORES
            else self._z_scores(file, table)
            for file, table, unit in zip(files, tables, units, strict=True)
        ]

    def _knots(self) -> np.ndarray:
        return torch.stack([scaler.knots for scaler in self.scalers]).median(0).values.cpu().double().numpy()

    def _z_scores(self, file: Profiles, table: np.ndarray) -> Placed:
        if not self.scale.is_raw:
            return self._as_they_are(file, table, Z_SCORES)
        note = Note(
            "z-scores-as-ranks",
            "This model learned from raw values, so each z-score was taken as a rank among its patients.",
        )
        return Placed(at_scores(self._knots(), KNOT_SCORES.numpy(), table), Z_SCORES, None, [[note]] * len(table))

    def _as_they_are(self, file: Profiles, table: np.ndarray, unit: str) -> Placed:
        scaler = self.scalers[0]
        values = torch.full((len(table), len(scaler.is_rna)), torch.nan).to(scaler.knots)
        values[:, scaler.is_rna] = torch.tensor(table).to(values)
        scores = scaler.ranked(values)[:, scaler.is_rna].cpu().numpy()
        if (wrong := np.abs(row_medians(scores)) > 2.3).any():
            remedy = "one unit" if unit == Z_SCORES else "the unit of the training table"
            raise FlowSurvError(
                f"The RNA values of {file.values.index[wrong.argmax()]} in {file.path.name} are not on the scale that "
                f"this model was trained on. Give every sample in {remedy}."
            )
        notes = (
            [Note("reference-unused", f"The values were read as {unit}, so the reference was not used.")]
            if self.wanted
            else []
        )
        far = [_far("the model's tumours", distance, _FAR_IN_RANKS) for distance in spread_of(scores)]
        return Placed(table, unit, None, [[*lines, *notes] for lines in far])

    def _align(self, reference: Reference, file: Profiles, table: np.ndarray, unit: Unit) -> tuple[np.ndarray, Unit]:
        return reference.align(table, unit, self.lengths, file.path.name, sure=self.stated is not None)

    def _against(self, choice: _Choice, file: Profiles, table: np.ndarray, unit: Unit) -> Placed:
        reference = choice.reference
        linear, unit = self._align(reference, file, table, unit)
        if self.scale.is_raw and reference is self.scale.references.get(TRAINING):
            values = own_depth(linear, reference.typical)
        elif choice.cancer_type in self.scale.types:
            quantiles = unpack(self.scale.types[choice.cancer_type]).reshape(len(self.symbols), -1)
            values = at_scores(quantiles, TYPE_SCORES, reference.normal_scores(linear))
        else:
            values = at_scores(self._knots(), KNOT_SCORES.numpy(), reference.normal_scores(linear))
        far = [_far("the reference tumours", distance, FAR) for distance in reference.distance(linear)]
        label = f"{choice.label} ({reference.patients} tumours)"
        return Placed(values, str(unit), label, [[*lines, *choice.notes] for lines in far])

    def _choose(self, raw: list[tuple[Profiles, np.ndarray, Unit]]) -> _Choice:
        references = self.scale.references
        if self.wanted and not self.named:
            return self._from_file(Path(self.wanted))
        name = self.named or _named(self.cancer_type, references)
        if name and name != BATCH:
            return _Choice(references[name], name, name)
        tumours = sum(not is_normal(sample) for file, _, _ in raw for sample in file.values.index)
        large = tumours >= MIN_BATCH
        if name == BATCH or (large and (not references or self._unlike_the_models([part[1:] for part in raw]))):
            return self._from_batch(raw)
        if TRAINING in references or len(references) == 1:
            name = TRAINING if TRAINING in references else next(iter(references))
            return _Choice(references[name], name, name)
        file, _, unit = raw[0]
        remedy = (
            f"Say which with {{option}} {' or '.join(references)}" + f", or {BATCH} for a mix of them" * large
            if references
            else f"Give z-scores, a batch of {MIN_BATCH} or more tumours, or {{option}} with a table of at least "
            f"{MIN_PATIENTS} tumours of this cancer that were measured alike"
        )
        raise FlowSurvError(
            f"{file.path.name} holds raw values ({unit}), which need a reference for their cancer type.",
            kind="rna-reference",
            option=Option("reference"),
            remedy=f"{remedy}.",
        )

    def _unlike_the_models(self, tables: list[tuple[np.ndarray, Unit]]) -> bool:
        """Whether most samples are far from every reference that the model carries."""
        nearest = []
        for table, unit in tables[:: len(tables) // 32 + 1]:
            table = table[:: len(table) // 32 + 1]
            distances = [
                reference.distance(reference.align(table, unit, self.lengths, "The gene file", bool(self.stated))[0])
                for reference in self.scale.references.values()
            ]
            nearest.append(np.fmin.reduce(distances))
        return bool(row_medians(np.concatenate(nearest)[None])[0] > FAR)

    def _from_batch(self, raw: list[tuple[Profiles, np.ndarray, Unit]]) -> _Choice:
        if len({unit for _, _, unit in raw}) > 1:
            raise FlowSurvError(
                "The files of this batch are in different units, so it cannot be its own reference. Give them in one."
            )
        table = np.concatenate([table[[not is_normal(name) for name in file.values.index]] for file, table, _ in raw])
        if len(table) < MIN_PATIENTS:
            raise FlowSurvError(
                f"A batch needs at least {MIN_PATIENTS} tumours to be its own reference, and this has {len(table)}."
            )
        note = Note(
            "own-reference", "The batch is its own reference, so each risk is relative to the other samples in it."
        )
        return self._users(table, raw[0][2], BATCH, self.cancer_type, [note])

    def _from_file(self, path: Path) -> _Choice:
        values, unit = read_reference(path, GeneNames(self.symbols).find, self.symbols)
        cancer_type = self.cancer_type
        if self.scale.types and not cancer_type:
            types = self.model.heldout.drop_duplicates("case_id").set_index("case_id").get("type", pd.Series())
            found = types.reindex(values.index.map(self.model.roster.find)).dropna()
            if len(found) < len(values) / 2:
                raise FlowSurvError(
                    "This model has a scale for each cancer type.",
                    kind="cancer-type",
                    option=Option("cancer_type"),
                    remedy=f"Say with {{option}} what {path.name} holds: {', '.join(self.scale.types)} or {MIXED}.",
                )
            cancer_type = found.iloc[0] if found.nunique() == 1 else None
        return self._users(values.to_numpy(), unit, path.name, cancer_type, [])

    def _users(self, table: np.ndarray, unit: Unit, label: str, cancer_type: str | None, notes: list[Note]) -> _Choice:
        if len(table) < MIN_BATCH:
            notes.append(
                Note(
                    "small-reference",
                    f"The reference has only {len(table)} tumours, so every percentile may be shifted.",
                )
            )
        if self.scale.references and self._unlike_the_models([(table, unit)]):
            notes.append(
                Note(
                    "far-batch",
                    "These samples are far from the model's tumours. Their own reference allows for another platform, "
                    "but not for another cancer.",
                )
            )
        label += f", as {cancer_type}" if cancer_type in self.scale.types else ""
        return _Choice(Reference.of(unit.linear(table), unit), label, cancer_type, notes)


def _named(given: str | Path | None, names: Iterable[str]) -> str | None:
    wanted = str(given).casefold().removeprefix("tcga-")
    return next((name for name in names if given and name.casefold() == wanted), None)


def _far(what: str, distance: float, limit: float) -> list[Note]:
    return [Note("far-profile", _FAR_NOTE.format(what, distance), Severity.UNRELIABLE)] if distance > limit else []
