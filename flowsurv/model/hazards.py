"""Hazards: their likelihood in discrete time (Eq. 1–4), Cox's partial likelihood, and the survival curve."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def hazard_logits(baseline: Tensor, risk: Tensor) -> Tensor:
    """Logits [..., bins] under proportional hazards: h = 1 − exp(−exp(baseline + risk)), for risks [...].

    So risk is a log hazard ratio, whatever the width of the bins.
    """
    cumulative = (baseline + risk[..., None]).clamp(-30, 5).exp()
    return cumulative + (-(-cumulative).expm1()).log()


def exposure(edges: Tensor, time: Tensor) -> Tensor:
    """The share of each bin that lies before each time: [times, bins] for `edges` [bins + 1] from 0."""
    return ((time[:, None] - edges[:-1]) / edges.diff()).clamp(0, 1)


def survival_loss(logits: Tensor, edges: Tensor, time: Tensor, event: Tensor) -> Tensor:
    """Negative log-likelihood [..., patients] of hazard logits [..., patients, bins].

    A death in bin y has likelihood S(y−1)·h(y). A censored patient survived the share of their last bin that was
    seen. Follow-up past the last edge counts as censored there.
    """
    lived = exposure(edges, time)
    bins = torch.arange(len(edges) - 1, device=edges.device)
    died = event[:, None] & (torch.bucketize(time, edges[1:])[:, None] == bins)
    return -torch.where(died, logsigmoid(logits), lived * logsigmoid(-logits)).sum(-1)


def cox_loss(risk: Tensor, time: Tensor, event: Tensor, counted: Tensor) -> Tensor:
    """Cox's negative log partial likelihood [...], with Breslow's ties, of the `counted` risks [..., patients]."""
    time, order = time.sort(descending=True, stable=True)
    last = torch.searchsorted(-time, -time, right=True) - 1  # The patients up to here are at risk.
    risk, counted = risk[..., order], counted[..., order]
    risk = (risk - risk.detach().amax(-1, keepdim=True)).clamp(min=-60)
    at_risk = (risk.exp() * counted).cumsum(-1)[..., last].clamp(min=1e-30)
    return ((at_risk.log() - risk) * (counted & event[order])).sum(-1)


def survival_curve(logits: Tensor, edges: Tensor, times: Tensor) -> Tensor:
    """S(t) [..., times] from logits [..., bins] (Eq. 2), with a constant hazard inside each bin."""
    return (logsigmoid(-logits) @ exposure(edges, times).T).exp()


def possible_classes(cuts: Tensor, time: Tensor, event: Tensor) -> Tensor:
    """[patients, classes]: the interval between `cuts` in which a patient died, or each one still open to them."""
    reached = torch.bucketize(time, cuts)[:, None]
    classes = torch.arange(len(cuts) + 1, device=cuts.device)
    return torch.where(event[:, None], classes == reached, classes >= reached)
