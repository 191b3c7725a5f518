"""A cohort as tensors, one row a patient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowsurv.checkpoint.recognition import patient_extremes
from flowsurv.cohorts.cohort import Cohort
from flowsurv.cohorts.fingerprints import Fingerprints
from flowsurv.model.batches import Inputs, Tiles
from flowsurv.model.layout import Layout


@dataclass(frozen=True)
class Dataset:
    layout: Layout
    patients: pd.DataFrame
    inputs: Inputs
    twins: np.ndarray | None = None
    """A number for each patient, which those with the same data share. Dealing the folds sets it."""

    @classmethod
    def of(cls, cohort: Cohort, layout: Layout | None = None) -> "Dataset":
        """With `layout`, the cohort as that model takes it; otherwise with all that the cohort has."""
        layout = layout or Layout(
            tile_features=next((bag.shape[1] for bag in cohort.bags.values()), 0),
            genes=list(cohort.genes.columns),
            groups=cohort.groups,
            clinical=list(cohort.clinical.columns),
        )
        ids, no_bag = cohort.patients.index, np.empty((0, layout.tile_features), dtype=np.float32)
        found = (cohort.bags.get(case_id, no_bag) if layout.tile_features else no_bag for case_id in ids)
        bags: list[Tiles] = [torch.from_numpy(bag) if isinstance(bag, np.ndarray) else bag for bag in found]
        genes, clinical = (
            torch.tensor(table.reindex(index=ids, columns=columns).to_numpy(np.float32))
            for table, columns in ((cohort.genes, layout.genes), (cohort.patients, layout.clinical))
        )
        return cls(layout, cohort.patients, Inputs(bags, genes, clinical))

    def __getitem__(self, chosen: np.ndarray) -> "Dataset":
        """The patients where `chosen` is true."""
        inputs, twins = self.inputs[torch.tensor(np.flatnonzero(chosen))], self.twins
        return Dataset(self.layout, self.patients[chosen], inputs, None if twins is None else twins[chosen])

    @property
    def duplicates(self) -> list[list[int]]:
        """The rows of each set of patients who must stay together in any split."""
        twins = np.arange(0) if self.twins is None else self.twins
        return [np.flatnonzero(twins == number).tolist() for number in np.flatnonzero(np.bincount(twins) > 1)]

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return Fingerprints.of(self.inputs.genes.numpy(), patient_extremes(self.inputs, self.layout.tile_features))

    @property
    def time(self) -> Tensor:
        return torch.tensor(self.patients["time"].to_numpy(np.float32))

    @property
    def event(self) -> Tensor:
        return torch.tensor(self.patients["event"].to_numpy(bool))
