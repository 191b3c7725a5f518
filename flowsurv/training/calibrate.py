"""Fit the readout on training patients, each seen through the one member that left them out."""

import torch
from torch import Tensor

from flowsurv.input_sets import MODALITIES, input_sets, members_of, set_name
from flowsurv.model.fold import Encoded, FoldModel, wanted
from flowsurv.model.readout import BAND, BAND_ENDS, CLINICAL, LEVELS, NETWORK, PARTS, SETS
from flowsurv.training.linear import cox
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.settings import Settings
from flowsurv.training.timeline import fit_baseline

MIN_PAIRS = 8
_PATIENTS_FOR_BANDS = 300
_PATIENTS_AT_ONCE = 32
_LEAST_GAIN = 0.05
"""As a share of the starting gain. A modality with no signal fades out, and is never turned upside down."""
_EVIDENCE = 3.0
"""The log-likelihood that the network must add before it is used, or free gains before they leave the usual ones."""
_LINEAR_GAINS = {"slide+genes": (0.6, 0.8), "slide": (0.8, 0.8), "genes": (0.0, 0.8)}
"""Of the slide's and the genes' scores, before calibration. A recovered slide score was found to add nothing."""
_BESIDE_CLINICAL = 0.65
_FREE_SD = 0.5


def seen_sets(encoded: Encoded) -> list[str]:
    return input_sets([name for name, seen in zip(MODALITIES, encoded.has.any(0), strict=True) if seen])


@torch.no_grad()
def fit_gains(model: FoldModel, encoded: Encoded, outcomes: Outcomes, settings: Settings, name: str) -> Tensor:
    """Set the centre and the gains of one input set. Returns each patient's risk as they were left out."""
    readout, row, having = model.readout, SETS.index(name), encoded.having(name)
    parts, rows = model.parts(encoded, name), having & outcomes.left_out
    readout.centre[row, :, 0] = parts[:, having].mean(1).nan_to_num()
    unseen, own = outcomes.unseen(parts - readout.centre[row]), outcomes[rows]

    def fitted(start: Tensor, gain_sd: float) -> tuple[Tensor, float]:
        """The linear parts' gains move together and each by `gain_sd`; the network's moves freely."""
        used, linear = start > 0, start * ~is_network
        alone = torch.where(is_network, _FREE_SD, gain_sd) ** 2
        covariance = (settings.slope_sd**2 * linear.outer(linear) + alone.diag())[used][:, used]
        gains, merit = cox(unseen[rows][:, used], own.time, own.event, covariance.inverse(), start[used])
        return start.masked_scatter(used, gains.maximum(_LEAST_GAIN * start[used])), merit

    start, is_network = _starting_gains(name).to(unseen), torch.arange(len(PARTS), device=model.device) == NETWORK
    starts = [start * ~is_network, start] if model.sizes.kind == "standard" and start[NETWORK] else [start]
    # From the plainest fit to the freest: each freedom must earn its place.
    fits = [
        (*fitted(own_start, sd), with_network + freed)
        for with_network, own_start in enumerate(starts)
        for freed, sd in enumerate((settings.gain_sd, _FREE_SD))
    ]
    gains = max(fits, key=lambda fit: fit[1] - _EVIDENCE * fit[2])[0]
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
            moved = own.unseen(model.risk(chosen, full) - model.risk(chosen, name))
            shifts = torch.cat([model.shifts(encoded[part], name) for part in rows.split(_PATIENTS_AT_ONCE)], 1)
            ends = torch.tensor(BAND_ENDS).to(shifts)
            lower, upper = shifts.transpose(0, 1).flatten(1).quantile(ends, dim=1)
            reach = torch.where(moved > 0, upper, -lower).clamp(min=1e-6)
            model.readout.spread[SETS.index(name)] = (moved.abs() / reach).quantile(BAND)


def _starting_gains(inputs: str) -> Tensor:
    start = torch.zeros(len(PARTS))
    if measured := set_name(set(members_of(inputs)) - {"clinical"}):
        start[:CLINICAL] = torch.tensor([*_LINEAR_GAINS[measured], 1.0])
    if "clinical" in inputs:
        start *= _BESIDE_CLINICAL
        start[CLINICAL] = 1.0
    return start
