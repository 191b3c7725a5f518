"""The card's record of a recalibration."""

import hashlib

import pandas as pd
from pydantic import BaseModel

from flowsurv.cohorts.description import CohortDescription
from flowsurv.errors import Note, Severity
from flowsurv.metrics.calibration import Calibration


class Check(BaseModel):
    """One input set on the local patients. In `after`, each was scored by a recalibration on the other folds."""

    patients: int
    deaths: int
    before: Calibration
    after: Calibration


class Recalibration(BaseModel):
    """The local cohort on which the baseline hazard, the slope and the cut-offs were fitted again."""

    cohort: CohortDescription
    patients: int
    deaths: int
    slopes: dict[str, float]
    """The factor by which each input set's risks were multiplied."""
    checks: dict[str, Check]
    """For the input sets that enough of the patients had."""
    borrowed: dict[str, str]
    """For each other input set, the one whose baseline hazard and slope it took."""
    patient_digests: list[str]

    def count_among(self, patients: pd.DataFrame) -> int:
        """How many patients in a table by id are among those that were used."""
        return len(set(patient_digests(patients)) & set(self.patient_digests))

    def notes(self, inputs: str) -> list[Note]:
        """What must be said beside a prediction from these inputs."""
        where = f"{self.patients} patients of {self.cohort.title}"
        if inputs not in self.borrowed:
            return [Note("recalibrated", f"The curve and the percentile were recalibrated on {where}.", Severity.INFO)]
        given, donor = (name.replace("+", " and ") for name in (inputs, self.borrowed[inputs]))
        text = (
            f"This model was recalibrated on {where}, too few of whom had {given}. The curve takes the correction "
            f"that was fitted for {donor}, unchecked, and the percentile is among the training patients."
        )
        return [Note("recalibration-borrowed", text)]


def patient_digests(patients: pd.DataFrame) -> list[str]:
    """A short hash of each patient's id and outcome."""
    lines = (
        f"{case_id},{time:.2f},{event:d}"
        for case_id, time, event in zip(patients.index, patients["time"], patients["event"].astype(int), strict=True)
    )
    return sorted(hashlib.sha256(line.encode()).hexdigest()[:10] for line in lines)
