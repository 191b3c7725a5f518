"""Time bins and baseline hazards, from training outcomes."""

import torch
from torch import Tensor

from flowsurv.errors import FlowSurvError
from flowsurv.model.hazards import hazard_logits, survival_loss

_STILL_FOLLOWED = 10


def bin_edges(time: Tensor, event: Tensor, bins: int) -> Tensor:
    """[bins + 1] from 0 to where follow-up runs out, with about as many deaths in each bin."""
    horizon = time.sort(descending=True).values[min(_STILL_FOLLOWED, len(time) // 5)]
    if horizon <= 0:
        raise FlowSurvError("Nearly every patient has a time of 0, so there is no follow-up to learn from.")
    inner = time[event & (time > 0) & (time < horizon)].unique()
    points = torch.cat([time.new_zeros(1), inner, horizon[None]])
    return points.quantile(torch.linspace(0, 1, bins + 1, device=time.device))


def fit_baseline(edges: Tensor, time: Tensor, event: Tensor, risk: Tensor) -> Tensor:
    """The log hazards [bins] under which these risks explain the outcomes best.

    A weak pull towards a constant hazard keeps a bin with no death finite.
    """
    rate = (event.sum() + 0.5) / (time * risk.exp()).sum().clamp(min=1e-6)
    constant = (rate * edges.diff()).log()
    baseline = constant.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([baseline], max_iter=40, tolerance_change=1e-4, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        loss = (
            survival_loss(hazard_logits(baseline, risk), edges, time, event).sum()
            + (baseline - constant).square().sum() / 8
        )
        loss.backward()
        return loss

    optimiser.step(objective)
    return baseline.detach()
