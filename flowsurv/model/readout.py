"""From each modality's part of the score to a calibrated risk, a percentile and hazards, for each input set."""

import torch
from torch import Tensor, nn

from flowsurv.input_sets import MODALITIES, input_sets, members_of, set_name
from flowsurv.model.hazards import hazard_logits, survival_curve

SETS = input_sets()
LEVELS = 101
BAND = 0.9

# Slide and gene gains before calibration. Two modalities share information, and recovered tokens add little.
_GAINS = {"slide+genes": (0.45, 0.8), "slide": (0.9, 0.4), "genes": (0.15, 0.8), "": (0.0, 0.0)}


def starting_gains(inputs: str) -> Tensor:
    slide, genes = _GAINS[set_name(set(members_of(inputs)) - {"clinical"})]
    return torch.tensor([0.8 * slide, 0.8 * genes, 1.0] if "clinical" in inputs else [slide, genes, 0.0])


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
        self.register_buffer("centre", torch.zeros(members, 1, len(MODALITIES)))
        self.register_buffer("gains", torch.stack([starting_gains(name) for name in SETS]))
        self.register_buffer("edges", torch.arange(bins + 1.0))
        self.register_buffer("baseline", torch.zeros(len(SETS), bins))
        self.register_buffer("reference", torch.zeros(len(SETS), LEVELS))
        self.register_buffer("spread", torch.ones(len(SETS)))

    def risk(self, parts: Tensor, inputs: str) -> Tensor:
        """[members, patients, 3] to the log hazard ratio against an average training patient."""
        return (parts - self.centre) @ self.gains[SETS.index(inputs)]

    def percentile(self, risk: Tensor, inputs: str) -> Tensor:
        """The share of training patients, in percent, with a lower risk on the same inputs."""
        knots = self.reference[SETS.index(inputs)]
        below = (risk[..., None] - knots[:-1]) / knots.diff()
        return below.nan_to_num(0.5).clamp(0, 1).mean(-1) * 100

    def survival(self, risk: Tensor, inputs: str, times: Tensor) -> Tensor:
        return survival_curve(hazard_logits(self.baseline[SETS.index(inputs)], risk), self.edges, times)
