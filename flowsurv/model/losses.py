"""The training objective (Eq. 20, with the flow likelihoods that it leaves out)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flowsurv.model.hazards import hazard_logits, survival_loss
from flowsurv.model.network import Network
from flowsurv.model.readout import starting_gains
from flowsurv.model.recovery import GENES, SLIDE
from flowsurv.model.summaries import Summaries

_SUBSETS = {"slide+genes": (True, True), "slide": (True, False), "genes": (False, True)}
JITTER = 0.1
"""Tokens lie near a subspace, where a density has no maximum; the likelihoods see them with this much noise."""


@dataclass(frozen=True)
class Outcomes:
    time: Tensor
    event: Tensor
    classes: Tensor
    """[patients, classes]: the risk classes that are possible"""


def losses(
    network: Network, batch: Summaries, outcomes: Outcomes, edges: Tensor, baseline: Tensor
) -> dict[str, Tensor]:
    """Each term as [members, patients]. `baseline` [members, bins] holds the log hazards of an average patient.

    A patient counts once in each subset of the inputs that they have. Terms over tokens are per dimension.
    """
    tokens, _ = network.encode(batch)
    recovered = network.recover(tokens.detach())
    has, paired = batch.has[:, :2], batch.has[:, :2].all(-1)
    subsets = torch.tensor(list(_SUBSETS.values()), device=has.device)
    fused = network.fuse(torch.cat([tokens.where(subset[:, None, None], recovered) for subset in subsets], 1))

    gains = torch.stack([starting_gains(name)[:2] for name in _SUBSETS]).to(tokens)
    risk = (fused.parts.unflatten(1, (len(subsets), -1)) * gains[:, None]).sum(-1)
    survival = survival_loss(hazard_logits(baseline[:, None, None], risk), edges, outcomes.time, outcomes.event)
    available = (has | ~subsets[:, None]).all(-1)

    real, *others = fused.hidden.chunk(len(subsets), 1)
    alignment = torch.stack([(other - real.detach()).square().mean((2, 3, 4)) for other in others]).mean(0)

    # Detached: a flow that could move its own inputs would collapse them.
    fixed = tokens.detach() + JITTER * torch.randn_like(tokens)
    error = fixed - recovered.detach()
    log_prob = torch.zeros_like(alignment)
    for side in (SLIDE, GENES):
        log_prob = log_prob + has[:, side] * network.recovery.class_log_prob(fixed[:, :, side], side, outcomes.classes)
        log_prob = log_prob + paired * network.recovery.density(side).log_prob(error[:, :, side], fixed[:, :, 1 - side])

    return {
        "survival": (survival * available).mean(1),
        "likelihood": -log_prob / tokens.shape[-2:].numel(),
        "reconstruction": paired * (recovered - tokens.detach()).square().mean((2, 3, 4)),
        "alignment": paired * alignment,
    }
