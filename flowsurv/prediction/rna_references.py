"""Choose the reference against which raw RNA is placed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.files.tables import Source
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.read import read_reference
from flowsurv.genes.reference import MIN_PATIENTS, Reference, row_medians, unpack
from flowsurv.genes.rna_scale import TRAINING
from flowsurv.genes.units import Unit
from flowsurv.identifiers import is_normal

BATCH, MIXED = "batch", "mixed"
MIN_BATCH = 20
FAR = 1.5
"""The distance beyond which a profile is flagged."""
OWN_REFERENCE = Note(
    "own-reference", "The batch is its own reference, so each risk is relative to the other samples in it."
)
_SAMPLES_JUDGED = 32


@dataclass(frozen=True, eq=False)
class Rna:
    """Samples of one file: [samples, the model's RNA genes]."""

    source: str
    names: list[str]
    values: np.ndarray
    unit: Unit

    def __getitem__(self, rows: Sequence[int]) -> "Rna":
        return Rna(self.source, [self.names[row] for row in rows], self.values[list(rows)], self.unit)

    @property
    def tumours(self) -> np.ndarray:
        return self.values[[not is_normal(name) for name in self.names]]


@dataclass(frozen=True, eq=False)
class Choice:
    reference: Reference
    label: str
    cancer_type: str | None = None
    notes: Sequence[Note] = ()


def named(given: object, names: Iterable[str]) -> str | None:
    """Which of the names a user's word is, in any letter case."""
    wanted = str(given).strip().casefold().removeprefix("tcga-") if isinstance(given, str | Path) else None
    return next((name for name in names if name.casefold() == wanted), None)


class References:
    """For one batch of raw files. `wanted` is one of the model's references by name, `batch`, or a table."""

    def __init__(self, model: Checkpoint, symbols: list[str], wanted: Source | None, unit_is_sure: bool) -> None:
        self.model, self.scale, self.symbols, self.sure = model, model.card.rna, symbols, unit_is_sure
        self.lengths = unpack(self.scale.lengths) if self.scale.lengths else None
        self.name = named(wanted, [*self.scale.references, BATCH])
        self.table = wanted if isinstance(wanted, pd.DataFrame) else Path(wanted) if wanted and not self.name else None
        if isinstance(self.table, Path) and not self.table.exists():
            names = ", ".join([*self.scale.references, BATCH])
            text = f"The reference '{wanted}' is neither a file nor one of: {names}."
            raise FlowSurvError(text, kind="rna-reference", option=Option("reference"))

    def align(self, reference: Reference, rna: Rna) -> tuple[np.ndarray, Unit]:
        return reference.align(rna.values, rna.unit, self.lengths, rna.source, self.sure)

    def choose(self, batch: Sequence[Rna], chosen: Sequence[Rna], cancer_type: str | None) -> Choice:
        """For those samples of the batch that are of one cancer type."""
        references = self.scale.references
        if self.table is not None:
            return self._from_table(self.table, cancer_type)
        if self.name and self.name != BATCH:
            if cancer_type in self.scale.types and cancer_type != self.name and self.name in self.scale.types:
                text = f"The reference is {self.name}, but the cancer type is {cancer_type}."
                raise FlowSurvError(text, kind="cancer-type", option=Option("reference"), remedy="Leave out {option}.")
            return self._carried(self.name, chosen)
        if len(self.scale.types) > 1 and not cancer_type:
            raise self.which_type(f"{chosen[0].source} holds raw values ({chosen[0].unit})", len(chosen[0].names) > 1)
        large = sum(len(rna.tumours) for rna in batch) >= MIN_BATCH
        if self.name == BATCH or (cancer_type == MIXED and self.scale.types) or (large and self._all_far(batch)):
            return self._from_batch(chosen, cancer_type)
        if name := named(cancer_type, references) or named(TRAINING, references):
            return self._carried(name, chosen)
        if len(references) == 1:
            return self._carried(next(iter(references)), chosen)
        remedy = (
            f"Say which with {{option}}: {' or '.join(references)}."
            if references
            else f"Give z-scores, a batch of {MIN_BATCH} or more tumours, or {{option}} with a table of at least "
            f"{MIN_PATIENTS} tumours of this cancer that were measured alike."
        )
        text = f"{chosen[0].source} holds raw values ({chosen[0].unit}), which need a reference for their cancer type."
        raise FlowSurvError(text, kind="rna-reference", option=Option("reference"), remedy=remedy)

    def which_type(self, subject: str, several: bool) -> FlowSurvError:
        mix = f" For a mix of them, give each patient's type in the clinical table, or else say {MIXED}." * several
        return FlowSurvError(
            f"{subject}, and this model has a scale for each cancer type: {' or '.join(self.scale.types)}.",
            kind="cancer-type",
            option=Option("cancer_type"),
            remedy=f"Say which with {{option}}.{mix}",
        )

    def _carried(self, name: str, chosen: Sequence[Rna]) -> Choice:
        """Where the model knows two pipelines, the one that these samples are nearer to."""
        reference = self.scale.references[name]
        if gdc := self.scale.gdc.get(name):
            linear = np.concatenate([self.align(gdc, rna)[0] for rna in _some(chosen)])
            reference = gdc if gdc.is_nearer(linear, than=reference) else reference
        return Choice(reference, f"{name} ({reference.source})", name)

    def _all_far(self, batch: Sequence[Rna]) -> bool:
        """Whether most samples are far from every reference that the model carries."""
        references = [*self.scale.references.values(), *self.scale.gdc.values()]
        nearest = [
            np.fmin.reduce([one.distance(self.align(one, rna)[0]) for one in references])
            for rna in _some(batch)
            if references
        ]
        return not references or bool(row_medians(np.concatenate(nearest)[None])[0] > FAR)

    def _from_batch(self, chosen: Sequence[Rna], cancer_type: str | None) -> Choice:
        if len({rna.unit for rna in chosen}) > 1:
            raise FlowSurvError(
                "The files of this batch are in different units, so it cannot be its own reference. Give them in one."
            )
        table = np.concatenate([rna.tumours for rna in chosen])
        if len(table) < MIN_PATIENTS:
            kind = f" of the type {cancer_type}" * (cancer_type in self.scale.types)
            text = f"A batch needs at least {MIN_PATIENTS} tumours{kind} to be its own reference, and this has"
            raise FlowSurvError(f"{text} {len(table)}.", kind="small-batch")
        return self._users(table, chosen[0].unit, BATCH, cancer_type, [OWN_REFERENCE])

    def _from_table(self, table: Path | pd.DataFrame, cancer_type: str | None) -> Choice:
        """A patient's type picks the scale. If none is given, the reference's own patients may tell it."""
        values, unit = read_reference(table, GeneNames(self.symbols).find, self.symbols)
        label = table.name if isinstance(table, Path) else "your table"
        if self.scale.types and not cancer_type:
            types = self.model.heldout.drop_duplicates("case_id").set_index("case_id").get("type", pd.Series())
            found = types.reindex(values.index.map(self.model.roster.find)).dropna()
            if len(found) < len(values) / 2:
                raise self.which_type(f"The reference ({label}) does not say what its tumours are", several=False)
            cancer_type = found.iloc[0] if found.nunique() == 1 else None
        return self._users(values.to_numpy(), unit, label, cancer_type, [])

    def _users(self, table: np.ndarray, unit: Unit, label: str, cancer_type: str | None, notes: list[Note]) -> Choice:
        if len(table) < MIN_BATCH:
            text = f"The reference has only {len(table)} tumours, so every percentile may be shifted."
            notes.append(Note("small-reference", text))
        if self.scale.references and self._all_far([Rna(label, [""] * len(table), table, unit)]):
            text = (
                "These samples are far from the model's tumours. Their own reference allows for another platform, "
                "but not for another cancer."
            )
            notes.append(Note("far-batch", text))
        if cancer_type == MIXED and self.scale.types:
            text = (
                "The tumours were taken to be the same mix of types as the training patients. If not, curves are wrong."
            )
            notes.append(Note("mixed-types", text))
        label += f", as {cancer_type}" if cancer_type in self.scale.types else ""
        return Choice(Reference.of(unit.linear(table), unit), f"{label} ({len(table)} tumours)", cancer_type, notes)


def _some(batch: Sequence[Rna]) -> list[Rna]:
    """Enough of the files, and of each file's samples, to judge the batch by."""
    files = batch[:: len(batch) // _SAMPLES_JUDGED + 1]
    return [rna[range(0, len(rna.names), len(rna.names) // _SAMPLES_JUDGED + 1)] for rna in files]
