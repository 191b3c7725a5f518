"""Fit the readout on training patients, each seen through the one member that left them out."""

from statistics import NormalDist

import torch
from torch import Tensor

from flowsurv.input_sets import MODALITIES, input_sets, members_of, set_name
from flowsurv.model.fold import Encoded, FoldModel, wanted
from flowsurv.model.readout import BAND, CLINICAL, LEVELS, NETWORK, SETS
from flowsurv.training.linear import cox
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.settings import Settings
from flowsurv.training.timeline import fit_baseline

MIN_PAIRS = 8
_BAND_SDS = NormalDist().inv_cdf(0.5 + BAND / 2)
_PATIENTS_FOR_BANDS = 300
_PATIENTS_AT_ONCE = 32
_LEAST_GAIN = 0.05
"""As a share of the starting gain. A modality with no signal fades out, and is never turned upside down."""
_EVIDENCE = 3.0
"""The log-likelihood that the network must add to the linear scores before it is used at all."""
_LINEAR_GAINS = {"slide+genes": (0.6, 0.8), "slide": (0.8, 0.8), "genes": (0.0, 0.8)}
"""Of the slide's and the genes' scores, before calibration. A recovered slide score was found to add nothing."""
_BESIDE_CLINICAL = 0.75


def seen_sets(encoded: Encoded) -> list[str]:
    return input_sets([name for name, seen in zip(MODALITIES, encoded.has.any(0), strict=True) if seen])


@torch.no_grad()
def fit_gains(model: FoldModel, encoded: Encoded, outcomes: Outcomes, settings: Settings, name: str) -> Tensor:
    """Set the centre and the gains of one input set. Returns each patient's risk as they were left out."""
    readout, row, having = model.readout, SETS.index(name), encoded.having(name)
    parts, rows = model.parts(encoded, name), having & outcomes.left_out
    readout.centre[row, :, 0] = parts[:, having].mean(1).nan_to_num()
    unseen, own = outcomes.unseen(parts - readout.centre[row]), outcomes[rows]

    def fitted(start: Tensor) -> tuple[Tensor, float]:
        used = start > 0
        together = settings.slope_sd**2 * start[used].outer(start[used])
        covariance = together + settings.gain_sd**2 * torch.eye(len(together)).to(start)
        gains, merit = cox(unseen[rows][:, used], own.time, own.event, covariance.inverse(), start[used])
        return start.masked_scatter(used, gains.maximum(_LEAST_GAIN * start[used])), merit

    start = _starting_gains(name).to(unseen)
    gains, merit = fitted(start)
    if model.sizes.kind == "standard" and start[NETWORK]:
        linear, linear_merit = fitted(start * (torch.arange(len(start), device=start.device) != NETWORK))
        gains = gains if merit > linear_merit + _EVIDENCE else linear
    readout.gains[row] = gains
    return unseen @ gains


@torch.no_grad()
def calibrate(model: FoldModel, encoded: Encoded, outcomes: Outcomes, settings: Settings) -> None:
    readout = model.readout
    risks = {name: fit_gains(model, encoded, outcomes, settings, name) for name in seen_sets(encoded)}
    for name in risks:
        # All patients enter the baseline, each with what they have of these inputs: who lacks a slide is not random.
        risk = torch.zeros_like(outcomes.time)
        for subset in input_sets(members_of(name)):
            risk = risks[subset].where(encoded.having(subset) & outcomes.left_out, risk)
        readout.baseline[SETS.index(name)] = fit_baseline(readout.edges, outcomes.time, outcomes.event, risk)
        if (usable := encoded.has[:, wanted(name)].any(1) & outcomes.left_out).any():
            readout.reference[SETS.index(name)] = risk[usable].quantile(torch.linspace(0, 1, LEVELS).to(risk))


@torch.no_grad()
def calibrate_bands(model: FoldModel, encoded: Encoded, outcomes: Outcomes) -> None:
    """Scale the flow's draws so that the band holds the risk from complete inputs for the stated share of patients."""
    for name in seen_sets(encoded):
        if (missing := model.missing(name)) is None:
            continue
        full = set_name([*members_of(name), missing])
        rows = (encoded.having(full) & outcomes.left_out).nonzero()[:_PATIENTS_FOR_BANDS, 0]
        if len(rows) >= MIN_PAIRS:
            chosen, own = encoded[rows], outcomes[rows]
            moved = own.unseen(model.risk(chosen, full) - model.risk(chosen, name)).abs()
            shifts = torch.cat([model.shifts(encoded[part], name) for part in rows.split(_PATIENTS_AT_ONCE)], 1)
            reach = _BAND_SDS * own.unseen(shifts).std(-1)
            model.readout.spread[SETS.index(name)] = (moved / reach.clamp(min=1e-6)).quantile(BAND)


def _starting_gains(inputs: str) -> Tensor:
    start = torch.zeros(4)
    if measured := set_name(set(members_of(inputs)) - {"clinical"}):
        start[:CLINICAL] = torch.tensor([*_LINEAR_GAINS[measured], 1.0])
    if "clinical" in inputs:
        start *= _BESIDE_CLINICAL
        start[CLINICAL] = 1.0
    return start
