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
    """For another input set, the part of it whose baseline hazard and slope it took. The rest are as they were."""
    patient_digests: list[str]

    def count_among(self, patients: pd.DataFrame) -> int:
        """How many patients in a table by id are among those that were used."""
        return len(set(patient_digests(patients)) & set(self.patient_digests))

    def notes(self, inputs: str) -> list[Note]:
        """What must be said beside a prediction from these inputs."""
        where = f"{self.patients} patients of {self.cohort.title}"
        if inputs in self.checks:
            return [Note("recalibrated", f"The curve and the percentile were recalibrated on {where}.", Severity.INFO)]
        text = (
            f"This model was recalibrated on {where}, too few of whom had {inputs.replace('+', ' and ')}. "
            f"The curve {self.fallback(inputs)}, and the percentile is among the training patients."
        )
        return [Note("not-recalibrated", text)]

    def fallback(self, inputs: str) -> str:
        """Completes "The curve …" for an input set that was not fitted."""
        if donor := self.borrowed.get(inputs):
            return f"takes the correction for {donor.replace('+', ' and ')}, unchecked"
        return "is not corrected"


def patient_digests(patients: pd.DataFrame) -> list[str]:
    """A short hash of each patient's id and outcome."""
    lines = (
        f"{case_id},{time:.2f},{event:d}"
        for case_id, time, event in zip(patients.index, patients["time"], patients["event"].astype(int), strict=True)
    )
    return sorted(hashlib.sha256(line.encode()).hexdigest()[:10] for line in lines)
