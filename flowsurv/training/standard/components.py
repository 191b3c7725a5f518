"""The few values of each modality that the network sees: principal components, detectors and curved genes."""

from statistics import NormalDist

import torch
from torch import Tensor
from torch.nn.functional import normalize

from flowsurv.model.hazards import cox_loss
from flowsurv.runtime.blocks import blocks
from flowsurv.training.linear import principal_axes, unit_gain
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.prepare import Slides

_LEAST_TILES = 32
"""In the median bag. In smaller bags no focus is rare, and pooling would tell the network how many tiles there are."""
_ROUNDS, _SEEDS, _ITERATIONS = 3, 23, 10
_ALIKE, _FIRES = 0.95, 3.0
_MOST_EXCESS = 6.0
"""Beyond this a tile pulls no harder. With a lower limit, two rare kinds would be found as one."""
_FALSE_ALARM = 1e-3


def ranked_axes(x: Tensor, axes: Tensor, count: int) -> Tensor:
    """The first `count` principal axes, scaled so that the first has an SD of 1 and the lesser ones start smaller."""
    axes = torch.nn.functional.pad(axes, (0, count))[:, :count]
    gain = unit_gain(x @ axes)
    return axes * (gain * gain[0]).sqrt()


def curved_axes(x: Tensor, candidates: Tensor, outcomes: Outcomes, count: int) -> Tensor:
    """The principal axes of the genes whose square goes with the outcome beyond doubt. Usually there are none.

    It is a score test at a level that one cohort in a thousand passes by chance, so all members may share it.
    """
    with torch.enable_grad():
        risk = torch.zeros_like(outcomes.time, requires_grad=True)
        loss = cox_loss(risk, outcomes.time, outcomes.event, torch.ones_like(outcomes.event))
        (residual,) = torch.autograd.grad(loss, risk)
    z = x.new_empty(x.shape[1])
    for genes in blocks(*x.T.shape):
        squares = x[:, genes].square()
        evidence = (squares - squares.mean(0)) * residual[:, None]
        z[genes] = evidence.sum(0) / evidence.norm(dim=0).clamp(min=1e-30)
    chosen = candidates & (z.abs() > -NormalDist().inv_cdf(_FALSE_ALARM / 2 / len(z)))
    axes = x.new_zeros(x.shape[1], count)
    axes[chosen] = ranked_axes(x[:, chosen], principal_axes(x[:, chosen], count), count)
    return axes


def find_detectors(slides: Slides, tiles: Tensor, count: int) -> Tensor:
    """[features, count]: directions in which a few tiles lie far from the rest of their slide; zeros if fewer.

    No outcome is used. The tiles are whitened in place, so a rare kind is found however little variance it has. Each
    search starts at an unusual tile and climbs to a heavy tail by the fixed-point iteration of FastICA.
    """
    detectors = slides.means.new_zeros(slides.means.shape[1], count)
    if slides.median_tiles < _LEAST_TILES:
        return detectors
    covariance, eye = tiles.T @ tiles / len(tiles), torch.eye(tiles.shape[1]).to(tiles)
    factor = torch.linalg.cholesky(covariance + (0.01 * covariance.diagonal().mean() + 1e-12) * eye)
    whiten = torch.linalg.solve_triangular(factor, eye, upper=False).T
    for rows in blocks(*tiles.shape):
        tiles[rows] = tiles[rows] @ whiten

    lengths, directions, strengths = tiles.norm(dim=1).square(), [], []
    unusual, known = lengths - lengths.mean(), tiles[:0].T
    for _ in range(_ROUNDS):
        # The long tiles lean towards a rare kind together, even where no single one stands out.
        lean = (lengths - lengths.mean()) @ tiles
        seeds = torch.cat(
            [(lean - known @ (known.T @ lean))[None], tiles[unusual.topk(min(_SEEDS, len(tiles))).indices]]
        )
        found, strength = _climb(tiles, normalize(seeds).T)
        # A direction can be bent to fit chance outliers, the better the more features there are.
        real = strength > 1 + 1.25 * tiles.shape[1] ** 0.5
        directions.append(found[:, real])
        strengths.append(strength[real])
        if not ((known.T @ found[:, real]).norm(dim=0) < _ALIKE).any():  # Nothing new.
            break
        unusual = unusual * ~(tiles @ found[:, real] > _FIRES).any(1)
        known = _span(torch.cat(directions, 1))
    found = torch.cat(directions, 1)[:, torch.cat(strengths).argsort(descending=True, stable=True)]
    distinct = found[:, ~((found.T @ found).triu(1) > _ALIKE).any(0)][:, :count]
    detectors[:, : distinct.shape[1]] = slides.gain[:, None] * (whiten @ distinct)
    return detectors


def _span(directions: Tensor) -> Tensor:
    """Orthonormal axes for unit vectors of which many are nearly the same."""
    axes, lengths, _ = torch.linalg.svd(directions, full_matrices=False)
    return axes * (lengths > 0.5)


def _climb(tiles: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The directions after climbing, and how many standard errors heavier than a normal's each one's upper tail is."""
    for _ in range(_ITERATIONS):
        excess = (tiles @ directions).sub_(1).clamp_(0, _MOST_EXCESS)
        slope = 2 * (excess.sum(0) - _MOST_EXCESS * (excess == _MOST_EXCESS).sum(0))
        pull = tiles.T @ excess.square_() - slope * directions
        strength = (pull * directions).sum(0)
        directions = normalize(pull * strength.sign(), dim=0)
    return directions, strength / len(tiles) ** 0.5
