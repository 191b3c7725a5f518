"""Closed-form fits: principal components, ridge Cox and reduced-rank regression."""

from dataclasses import dataclass

import torch
from torch import Tensor

_NEWTON_STEPS = 25
_MOST_AXES = 1024


@dataclass(frozen=True)
class Teacher:
    """Scores [fits, patients] to imitate: a Cox fit is shrunk towards their ridge regression instead of zero."""

    scores: Tensor
    penalty: float


def row_length(x: Tensor) -> Tensor:
    """The root mean square length of the rows, kept away from zero."""
    return x.square().sum(1).mean().sqrt().clamp(min=1e-3)


def principal_axes(x: Tensor, count: int) -> Tensor:
    """The first `count` axes of centred x [rows, columns], as [columns, count]; zero beyond its rank."""
    axes = x.new_zeros(x.shape[1], count)
    if x.numel():
        wide = x.shape[1] > x.shape[0]
        variance, vectors = torch.linalg.eigh((x @ x.T if wide else x.T @ x).double())
        keep = torch.nonzero(variance > 1e-6 * variance[-1])[:, 0].flip(0)[:count]
        found = x.T @ (vectors[:, keep] / variance[keep].sqrt()).to(x) if wide else vectors[:, keep].to(x)
        axes[:, : len(keep)] = found
    return axes


def cox(
    x: Tensor, time: Tensor, event: Tensor, precision: Tensor, prior: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Cox regression (Breslow's ties) under a Gaussian prior with mean `prior` and matrix `precision`.

    Returns the coefficients, and for each row how its score would change if the fit had left it out (one Newton step).
    """
    order = time.argsort(descending=True, stable=True)
    x, time, died = x[order], time[order], event[order]
    last = (torch.searchsorted(-time, -time, right=True) - 1)[died]  # Rows up to here are at risk at each death.
    prior = x.new_zeros(x.shape[1]) if prior is None else prior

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
        factor = torch.linalg.cholesky((x.T * expected) @ x - means.T @ means + precision)
        residual = died.to(x.dtype) - expected
        gradient = x.T @ residual - precision @ (beta - prior)
        step = torch.cholesky_solve(gradient[:, None], factor)[:, 0]
        converged = gradient @ step < 1e-2
        while not converged and objective(beta + step) > objective(beta):
            step = step / 2
        beta = beta + step
        if converged:
            break
    leverage = torch.linalg.solve_triangular(factor, x.T, upper=False).square().sum(0)
    return beta, (-leverage * residual / (1 - leverage * expected).clamp(min=0.1))[order.argsort()]


def ridge_cox(
    x: Tensor, time: Tensor, event: Tensor, penalty: float, rows: Tensor, teacher: Teacher | None = None
) -> tuple[Tensor, Tensor]:
    """One ridge Cox fit on each of `rows` [fits, patients]: coefficients [fits, columns] and `cox`'s changes.

    Wide data is first rotated onto its principal axes. Up to `_MOST_AXES` patients, that leaves the fit as it is.
    """
    rank = min(len(x), _MOST_AXES)
    axes = principal_axes(x, rank) if x.shape[1] > rank else None
    z = x if axes is None else x @ axes
    eye = torch.eye(z.shape[1], device=x.device)
    coefficients, changes = z.new_zeros(len(rows), z.shape[1]), z.new_zeros(rows.shape)
    for fit, chosen in enumerate(rows):
        own, prior = z[chosen], None
        if teacher is not None:
            target = teacher.scores[fit, chosen] - teacher.scores[fit, chosen].mean()
            solved = torch.cholesky_solve(own.T, torch.linalg.cholesky(own.T @ own + teacher.penalty * eye))
            prior, leverage = solved @ target, (own * solved.T).sum(1)
            changes[fit, chosen] = (own @ prior - target) * leverage / (1 - leverage)
        coefficients[fit], change = cox(own, time[chosen], event[chosen], penalty * eye, prior)
        changes[fit, chosen] += change
    return coefficients if axes is None else coefficients @ axes.T, changes


def regression(x: Tensor, y: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """(down, up, bias) with y ≈ x · down · up + bias: ridge, its penalty by leave-one-out error, cut to `rank`."""
    x_mean, y_mean = x.mean(0), y.mean(0)
    u, s, vt = torch.linalg.svd(x - x_mean, full_matrices=False)
    target = u.T @ (y - y_mean)
    penalties = len(x) * torch.logspace(-2, 3, 11, device=x.device)
    kept = s.square() / (s.square() + penalties[:, None])
    errors = (y - y_mean - (u * kept[:, None]) @ target) / (1 - 1 / len(x) - kept @ u.square().T)[..., None]
    best = errors.square().mean((1, 2)).nan_to_num(torch.inf).argmin()
    up = principal_axes(kept[best, :, None] * target, rank).T
    down = (vt.T * (s / (s.square() + penalties[best]))) @ target @ up.T
    return down, up, y_mean - x_mean @ down @ up
