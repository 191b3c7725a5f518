"""Linear fits: principal components, ridge regression and Cox regression."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from flowsurv.model.hazards import cox_loss
from flowsurv.training.optimise import seeded

_NEWTON_STEPS = 25
_STEEP_AXES = 32


def row_length(x: Tensor) -> Tensor:
    """The root mean square length of the rows, kept away from zero."""
    return (x.norm() / max(1, len(x)) ** 0.5).clamp(min=1e-3)


def unit_gain(centred: Tensor) -> Tensor:
    """For each column, one over its SD; zero if it does not vary."""
    sd = centred.norm(dim=0) / max(1, len(centred)) ** 0.5
    return torch.where(sd > 1e-4, 1 / sd, 0)


def principal_axes(x: Tensor, count: int) -> Tensor:
    """The first `count` axes of centred x [rows, columns], as [columns, count]; zero beyond its rank.

    They come from a seeded random sketch, whose cost grows only in step with the size of x.
    """
    axes = x.new_zeros(x.shape[1], count)
    if x.numel():
        with seeded(0):
            _, lengths, found = torch.svd_lowrank(x, min(count + 16, *x.shape), niter=3)
        kept = min(count, int((lengths > 1e-3 * lengths[0]).sum()))
        axes[:, :kept] = found[:, :kept]
    return axes


class Ridge:
    """Penalised fits on one centred design x [patients, columns], several at a time.

    Each is solved by L-BFGS, with the steepest principal axes flattened so that a few dozen passes over x suffice.
    """

    def __init__(self, x: Tensor, axes: Tensor | None = None) -> None:
        self.x, self.axes = x, principal_axes(x, _STEEP_AXES) if axes is None else axes
        self.steepness = (x @ self.axes).square().sum(0)

    def cox(self, time: Tensor, event: Tensor, rows: Tensor, penalty: float, prior: Tensor | None = None) -> Tensor:
        """Coefficients [fits, columns] from the outcomes of `rows` [fits, patients], shrunk towards `prior`."""
        curvature = (rows & event).float().mean()
        prior = self.x.new_zeros(len(rows), self.x.shape[1]) if prior is None else prior
        return self._solve(lambda risk: cox_loss(risk, time, event, rows), curvature, penalty, prior)

    def imitate(self, targets: Tensor, penalty: float) -> Tensor:
        """Coefficients [fits, columns] of the ridge regression of `targets` [fits, patients]."""
        centred, zero = targets - targets.mean(1, keepdim=True), self.x.new_zeros(len(targets), self.x.shape[1])
        return self._solve(lambda fitted: (fitted - centred).square() / 2, 1.0, penalty, zero)

    def _solve(
        self, loss: Callable[[Tensor], Tensor], curvature: Tensor | float, penalty: float, prior: Tensor
    ) -> Tensor:
        flatten = 1 - (1 + curvature * self.steepness / penalty).rsqrt()
        free = torch.zeros_like(prior, requires_grad=True)
        optimiser = torch.optim.LBFGS(
            [free], max_iter=100, tolerance_change=1e-4, history_size=8, line_search_fn="strong_wolfe"
        )

        def change() -> Tensor:
            return (free - (free @ self.axes * flatten) @ self.axes.T) / penalty**0.5

        def objective() -> Tensor:
            optimiser.zero_grad()
            moved = change()
            total = loss(((prior + moved) @ self.x.T).double()).sum() + penalty * moved.double().square().sum() / 2
            total.backward()
            return total

        optimiser.step(objective)
        return prior + change().detach()


class Regression:
    """Ridge regressions on one centred design x [patients, columns], with exact leave-one-out predictions."""

    def __init__(self, x: Tensor) -> None:
        self.u, self.s, self.vt = torch.linalg.svd(x, full_matrices=False)

    def fit(self, y: Tensor, penalties: Sequence[float]) -> tuple[Tensor, Tensor]:
        """The weights [columns, targets], and each row as predicted without it, at the penalty that predicts best."""
        y = y - y.mean(0)
        along, left_out = self.u.T @ y, []
        for penalty in penalties:
            kept = self.s.square() / (self.s.square() + penalty)
            leverage = 1 / len(y) + self.u.square() @ kept
            left_out.append(y - (y - (self.u * kept) @ along) / (1 - leverage).clamp(min=1e-3)[:, None])
        best = int(torch.stack([(own - y).square().sum() for own in left_out]).argmin())
        return (self.vt.T * (self.s / (self.s.square() + penalties[best]))) @ along, left_out[best]


def cox(x: Tensor, time: Tensor, event: Tensor, precision: Tensor, prior: Tensor) -> tuple[Tensor, float]:
    """Cox regression on a few columns, under a Gaussian prior. Returns the coefficients and their log posterior."""
    order = time.argsort(descending=True, stable=True)
    x, time, died = x[order], time[order], event[order]
    last = (torch.searchsorted(-time, -time, right=True) - 1)[died]  # Rows up to here are at risk at each death.

    def objective(beta: Tensor) -> Tensor:
        score = x @ beta
        return (score.logcumsumexp(0)[last] - score[died]).sum() + (beta - prior) @ precision @ (beta - prior) / 2

    beta = prior
    for _ in range(_NEWTON_STEPS):
        score = x @ beta
        weight = (score - score.amax() if len(x) else score).clamp(min=-40).exp()
        at_risk = weight.cumsum(0)[last]
        expected = weight * torch.zeros_like(weight).index_add(0, last, 1 / at_risk).flip(0).cumsum(0).flip(0)
        means = (weight[:, None] * x).cumsum(0)[last] / at_risk[:, None]
        gradient = x.T @ (died.to(x.dtype) - expected) - precision @ (beta - prior)
        step = torch.linalg.solve((x.T * expected) @ x - means.T @ means + precision, gradient)
        converged = gradient @ step < 1e-2
        while not converged and objective(beta + step) > objective(beta):
            step = step / 2
        beta = beta + step
        if converged:
            break
    return beta, -float(objective(beta))
