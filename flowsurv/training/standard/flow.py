"""Fit the distribution of what recovery gets wrong, on the training patients who have both modalities."""

import torch
from torch import Tensor

from flowsurv.model.fold import Encoded
from flowsurv.model.readout import GENES, SLIDE
from flowsurv.model.standard.density import BENT
from flowsurv.model.standard.fold import StandardModel
from flowsurv.training.calibrate import MIN_PAIRS
from flowsurv.training.optimise import Stopping, optimise
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.prepare import halved
from flowsurv.training.settings import Descent, Settings

_DESCENT = Descent(steps=400, batch=128, learning_rate=1e-2, weight_decay=0.1)
_EVERY, _PATIENCE, _MARGIN = 10, 40, 1.0
_ROTATIONS = 30


def real_and_recovered(encoded: Encoded) -> tuple[Tensor, Tensor]:
    """Both are [members, patients, 2, 1 + components]."""
    sides = (SLIDE, GENES)
    real = torch.stack([encoded.codes[:, :, side, side] for side in sides], 2)
    return real, torch.stack([encoded.codes[:, :, 1 - side, side] for side in sides], 2)


@torch.no_grad()
def fit_flow(model: StandardModel, encoded: Encoded, outcomes: Outcomes, settings: Settings) -> None:
    """The flow starts as a Gaussian, and leaves it only as far as the first member's left-out part agrees."""
    flow, paired = model.error_flow, encoded.having("slide+genes")
    if paired.sum() < MIN_PAIRS:
        return
    own = outcomes[paired]
    real, recovered = (own.unseen(values).transpose(0, 1) for values in real_and_recovered(encoded[paired]))
    sources, flow.mixing = (torch.stack(parts) for parts in zip(*map(_unmix, real - recovered), strict=True))
    learners, judges = own.learns[0].nonzero()[:, 0], (~own.learns[0]).nonzero()[:, 0]

    def log_prob(rows: Tensor) -> Tensor:
        return flow.log_prob(sources[:, rows], recovered[:, rows])

    if settings.loss_weights["likelihood"] and len(learners) and len(judges):
        descent = _DESCENT.model_copy(update={"steps": min(_DESCENT.steps, settings.steps)})
        stopping = Stopping(lambda: log_prob(judges).sum(1), _EVERY, _PATIENCE, _MARGIN)
        parameters = flow.requires_grad_().parameters()
        optimise(parameters, lambda rows: -log_prob(learners[rows]).mean(1).sum(), len(learners), descent, stopping)
    for parameter in flow.requires_grad_(False).parameters():
        parameter.copy_(halved(parameter))


def _unmix(errors: Tensor) -> tuple[Tensor, Tensor]:
    """Uncorrelated sources [patients, size] of variance 1, and the matrix that mixes them into the errors.

    The leading ones are turned by FastICA to be as far from normal as they can, since the flow bends one at a time.
    """
    variance, axes = (part.flip(-1) for part in torch.linalg.eigh(errors.T @ errors / len(errors)))
    sd = variance.clamp(min=1e-8).sqrt()
    sources, turn = errors @ axes / sd, torch.eye(len(sd)).to(errors)
    leading = sources[:, :BENT]
    for _ in range(_ROTATIONS):
        bent = (leading @ turn[:BENT, :BENT]).tanh()
        u, _, vt = torch.linalg.svd(leading.T @ bent / len(bent) - (1 - bent.square()).mean(0) * turn[:BENT, :BENT])
        turn[:BENT, :BENT] = u @ vt
    return sources @ turn, turn.T @ (axes * sd).T
