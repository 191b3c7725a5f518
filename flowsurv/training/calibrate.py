"""Fit the readout on training patients, each seen through the one member that left them out."""

from statistics import NormalDist

import torch
from torch import Tensor

from flowsurv.input_sets import MODALITIES, input_sets, members_of, set_name
from flowsurv.model.fold import Encoded, FoldModel, wanted
from flowsurv.model.losses import Outcomes
from flowsurv.model.readout import BAND, LEVELS, SETS, starting_gains
from flowsurv.training.linear import cox
from flowsurv.training.settings import Settings
from flowsurv.training.start import MIN_PAIRS
from flowsurv.training.timeline import fit_baseline

_BAND_SDS = NormalDist().inv_cdf(0.5 + BAND / 2)
_PATIENTS_FOR_BANDS = 300
_PATIENTS_AT_ONCE = 32
_LEAST_GAIN = 0.05
"""As a share of the starting gain. A modality with no signal fades out, and is never turned upside down."""


@torch.no_grad()
def calibrate(model: FoldModel, encoded: Encoded, outcomes: Outcomes, left_out_by: Tensor, settings: Settings) -> None:
    readout, everyone = model.readout, torch.arange(len(left_out_by), device=model.device)
    modalities = [name for name, seen in zip(MODALITIES, encoded.has.any(0), strict=True) if seen]
    parts = {name: model.parts(model.completed(encoded, name), encoded, name) for name in input_sets(modalities)}
    for name in modalities:
        column = MODALITIES.index(name)
        readout.centre[:, 0, column] = parts[name][:, encoded.having(name), column].mean(1)

    risks: dict[str, Tensor] = {}
    for name, by_member in parts.items():
        unseen, rows = (by_member - readout.centre)[left_out_by, everyone], encoded.having(name)
        start = starting_gains(name).to(unseen)
        start[:2] *= torch.tensor([modality in modalities for modality in MODALITIES[:2]]).to(start)
        used = start > 0
        covariance = settings.slope_sd**2 * start[used].outer(start[used]) + settings.gain_sd**2 * torch.eye(
            int(used.sum())
        ).to(start)
        gains, _ = cox(
            unseen[rows][:, used], outcomes.time[rows], outcomes.event[rows], covariance.inverse(), start[used]
        )
        readout.gains[SETS.index(name)] = start.masked_scatter(used, gains.maximum(_LEAST_GAIN * start[used]))
        risks[name] = unseen @ readout.gains[SETS.index(name)]

    for name in parts:
        # All patients enter the baseline, each with what they have of these inputs: who lacks a slide is not random.
        risk, usable = torch.zeros_like(outcomes.time), encoded.has[:, wanted(name)].any(1)
        for subset in input_sets(members_of(name)):
            risk = risks[subset].where(encoded.having(subset), risk)
        readout.baseline[SETS.index(name)] = fit_baseline(readout.edges, outcomes.time, outcomes.event, risk)
        readout.reference[SETS.index(name)] = risk[usable].quantile(torch.linspace(0, 1, LEVELS).to(risk))


@torch.no_grad()
def calibrate_bands(model: FoldModel, encoded: Encoded, left_out_by: Tensor) -> None:
    """Scale the flow's draws so that the band holds the risk from complete inputs for the stated share of patients."""
    for name in SETS:
        if (missing := model.missing(name)) is None:
            continue
        full = set_name([*members_of(name), missing])
        rows = encoded.having(full).nonzero()[:_PATIENTS_FOR_BANDS, 0]
        if len(rows) >= MIN_PAIRS:
            chosen, unseen = encoded[rows], (left_out_by[rows], torch.arange(len(rows)))
            moved = (model.risk(chosen, full) - model.risk(chosen, name))[unseen].abs()
            shifts = torch.cat([model.shifts(encoded[part], name) for part in rows.split(_PATIENTS_AT_ONCE)], 1)
            reach = _BAND_SDS * shifts[unseen].std(-1)
            model.readout.spread[SETS.index(name)] = (moved / reach.clamp(min=1e-6)).quantile(BAND)
