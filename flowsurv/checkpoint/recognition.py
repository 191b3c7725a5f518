"""Whether a patient is one of those that a model learned from.

The data decide. An id alone decides only if it is a TCGA barcode, or if the data cannot be compared.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from flowsurv.cohorts.fingerprints import Fingerprints, Likeness, extremes
from flowsurv.errors import FlowSurvError, Note, Severity
from flowsurv.identifiers import Roster, barcode
from flowsurv.model.batches import Inputs
from flowsurv.model.ensemble import Ensemble
from flowsurv.model.fold import FoldModel
from flowsurv.runtime.device import CPU

_SAME_RISK, _OTHER_RISK = 3e-4, 0.01


@dataclass(frozen=True)
class Known:
    """One of a model's own patients. Only the model of `fold` never saw them."""

    case_id: str
    """Their id in the training cohort."""
    fold: int
    by_data: bool

    @property
    def note(self) -> Note:
        who = f"These are the data of {self.case_id}, who" if self.by_data else self.case_id
        text = f"{who} is in the training cohort, so only the model that never saw them (fold {self.fold}) is used."
        return Note("training-patient", text, Severity.INFO)


@dataclass(frozen=True)
class Evidence:
    """What speaks for a patient being one or another of the training patients, who are given by id."""

    names: Sequence[str]
    by_data: list[str]
    by_barcode: list[str]
    by_id: list[str]
    """Namesakes whose data agree, or cannot be compared."""
    refuted: list[str]
    """Namesakes whose data differ."""

    def verdict(self, folds: pd.Series, trust_ids: bool = True) -> Known | None:
        found = sorted({*self.by_data, *self.by_barcode} or (self.by_id if trust_ids else ()))
        if not found:
            return None
        if len({folds.at[case_id] for case_id in found}) > 1:
            raise FlowSurvError(
                f"The inputs named {', '.join(dict.fromkeys(self.names))} belong to different patients of the training "
                f"cohort ({', '.join(found)}). Give one patient's.",
                kind="different-patients",
            )
        named = [case_id for case_id in found if case_id in (*self.by_barcode, *self.by_id)]
        return Known((named or found)[0], int(folds[found[0]]), by_data=not named)


def weigh(names: Sequence[str], roster: Roster, ids: pd.Index, likenesses: Sequence[Likeness]) -> Evidence:
    """`likenesses` have an entry for each of `ids`."""
    same, differs = (np.any(side, axis=0) for side in zip(*likenesses, strict=True))
    named = sorted({case_id for name in names if (case_id := roster.find(name))})
    refuted = [case_id for case_id in named if (differs & ~same)[ids.get_loc(case_id)] and not barcode(case_id)]
    return Evidence(
        names=names,
        by_data=list(ids[same]),
        by_barcode=[case_id for case_id in named if barcode(case_id)],
        by_id=[case_id for case_id in named if not barcode(case_id) and case_id not in refuted],
        refuted=refuted,
    )


def patient_extremes(inputs: Inputs, width: int) -> np.ndarray:
    """[patients, 2 × width]. Bags on disk are read one at a time."""
    return np.stack([extremes(bag.to(CPU).numpy().reshape(len(bag), width)) for bag in inputs.bags])


def by_fingerprints(prints: Fingerprints, inputs: Inputs, width: int) -> list[Sequence[Likeness]]:
    return [prints.compare(*own) for own in zip(inputs.genes.numpy(), patient_extremes(inputs, width), strict=True)]


def by_risks(
    folds: Mapping[int, FoldModel], heldout: pd.DataFrame, patients: pd.DataFrame, inputs: Inputs, namesakes: bool
) -> list[Sequence[Likeness]]:
    """For a model that was stored without fingerprints: the same data give the same held-out risk again.

    One number can agree by chance, so it takes both the slide and the genes to know a patient under another name.
    With only one of them, and no `namesakes` to check, there is nothing to find out.
    """
    if not namesakes and not inputs.has[:, :2].all(1).any():
        return [[Likeness.unknown(len(patients))]] * len(inputs)
    encoded = {number: Ensemble.encode([fold], inputs) for number, fold in folds.items()}
    whole = {"slide": inputs.has[:, 0], "genes": inputs.genes.isfinite().all(1) & inputs.has[:, 1]}
    stored, risks = [], []
    for name, comparable in whole.items():
        rows = heldout[(heldout["inputs"] == name) & (heldout["observed"] == name)]
        stored.append(rows.set_index("case_id")["risk"].reindex(patients.index).to_numpy())
        by_fold = [own.outlook(name, torch.zeros(1)).risk.where(comparable, torch.nan) for own in encoded.values()]
        risks.append(torch.stack(by_fold, 1).numpy())
    column = pd.Index(folds).get_indexer(patients["fold"])
    gaps = (np.abs(own[:, column] - stored) for own in np.stack(risks, 1))
    return [[Likeness((gap < _SAME_RISK).all(0), (gap > _OTHER_RISK).any(0))] for gap in gaps]
