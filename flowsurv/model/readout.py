"""From the parts of the score to a calibrated risk, a percentile and hazards, for each input set."""

import torch
from torch import Tensor, nn

from flowsurv.input_sets import input_sets
from flowsurv.model.hazards import hazard_logits, survival_curve

SETS = input_sets()
LEVELS = 101
BAND = 0.9
BAND_ENDS = (0.5 - BAND / 2, 0.5 + BAND / 2)
PARTS = SLIDE, GENES, NETWORK, CLINICAL = range(4)
"""`SLIDE` and `GENES` are also the modalities' places wherever the two stand side by side."""


class Readout(nn.Module):
    """All of it is fitted on predictions for training patients that the predicting member left out."""

    centre: Tensor
    gains: Tensor
    edges: Tensor
    baseline: Tensor
    reference: Tensor
    spread: Tensor

    def __init__(self, members: int, bins: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(len(SETS), members, 1, len(PARTS)))
        self.register_buffer("gains", torch.zeros(len(SETS), len(PARTS)))
        self.register_buffer("edges", torch.arange(bins + 1.0))
        self.register_buffer("baseline", torch.zeros(len(SETS), bins))
        self.register_buffer("reference", torch.zeros(len(SETS), LEVELS))
        self.register_buffer("spread", torch.ones(len(SETS)))

    def risk(self, parts: Tensor, inputs: str) -> Tensor:
        """[members, patients, 4] to the log hazard ratio against an average training patient."""
        row = SETS.index(inputs)
        return (parts - self.centre[row]) @ self.gains[row]

    def percentile(self, risk: Tensor, inputs: str) -> Tensor:
        """The share of training patients, in percent, with a lower risk on the same inputs."""
        knots = self.reference[SETS.index(inputs)]
        below = (risk[..., None] - knots[:-1]) / knots.diff()
        return below.nan_to_num(0.5).clamp(0, 1).mean(-1) * 100

    def survival(self, risk: Tensor, inputs: str, times: Tensor) -> Tensor:
        return survival_curve(hazard_logits(self.baseline[SETS.index(inputs)], risk), self.edges, times)
