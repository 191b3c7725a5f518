"""Ways to fill in a missing modality, compared in one trained model.

A fill gives a modality's score and components from the other's. Its tensors are [2, patients, ...], where the first
axis is the modality that is missing.
"""

from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor, nn

from flowsurv.input_sets import MODALITIES
from flowsurv.metrics.calibration import CURVE_MONTHS
from flowsurv.model.ensemble import Ensemble
from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.layers import mlp
from flowsurv.model.readout import BAND_ENDS, GENES, SLIDE
from flowsurv.model.standard.fold import StandardModel
from flowsurv.training.calibrate import calibrate
from flowsurv.training.crossval import score_ensemble
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import Fit
from flowsurv.training.optimise import optimise, seeded
from flowsurv.training.settings import Descent, Settings
from flowsurv.training.standard.flow import real_and_recovered

FLOW = "Flow"
_DRAWS, _LATENT, _HIDDEN = 128, 8, 32
_VAE_DESCENT = Descent(steps=200, batch=32, learning_rate=3e-3, weight_decay=0)


class _Fill(NamedTuple):
    draws: Tensor
    """For the scored patients: [2, patients, draws, size]."""
    point: Tensor
    for_training: Tensor | None = None
    """The point for the training patients, where it is not the model's own."""


class ConditionalVae(nn.Module):
    """With a standard normal prior and a learned noise level."""

    def __init__(self, real: Tensor, steps: int) -> None:
        super().__init__()
        size = real.shape[-1]
        self.encoder, self.decoder = mlp(2, 2 * size, _HIDDEN, 2 * _LATENT), mlp(2, size + _LATENT, _HIDDEN, size)
        self.log_sd = nn.Parameter(real.std(1, keepdim=True).clamp(min=0.05).log())
        self.to(real.device)

        def loss(rows: Tensor) -> Tensor:
            y, x = real[:, rows], real.flip(0)[:, rows]
            mean, log_sd = self.encoder(torch.cat([x, y], -1)).chunk(2, -1)
            decoded = self.decoder(torch.cat([x, mean + log_sd.exp() * torch.randn_like(mean)], -1))
            error = (((y - decoded) / self.log_sd.exp()).square() / 2 + self.log_sd).sum(-1)
            return (error + ((mean.square() + (2 * log_sd).exp() - 1) / 2 - log_sd).sum(-1)).mean(1).sum()

        descent = _VAE_DESCENT.model_copy(update={"steps": min(steps, _VAE_DESCENT.steps)})
        optimise(self.parameters(), loss, real.shape[1], descent)
        self.requires_grad_(False)

    def forward(self, real: Tensor) -> tuple[Tensor, Tensor]:
        """Draws of each modality given the other, and their mean."""
        x = real.flip(0)[:, :, None].expand(-1, -1, _DRAWS, -1)
        latent = torch.randn(_DRAWS // 2, _LATENT).to(x)
        decoded = self.decoder(torch.cat([x, torch.cat([latent, -latent]).expand(*x.shape[:2], -1, -1)], -1))
        return decoded + self.log_sd[:, None].exp() * torch.randn_like(decoded), decoded.mean(2)


def energy_score(draws: Tensor, real: Tensor) -> Tensor:
    """E‖X − y‖ − ½ E‖X − X'‖ for draws [..., draws, size] and real [..., size]. Lower is better."""
    count = draws.shape[-2]
    apart = torch.cdist(draws, draws).triu(1).sum((-1, -2)) * 2 / (count * (count - 1))
    return (draws - real[..., None, :]).norm(dim=-1).mean(-1) - apart / 2


def compare_fills(fit: Fit, encoded: Encoded, test: Dataset, fold: int, settings: Settings, seed: int) -> pd.DataFrame:
    """Held-out rows for `slide` and for `genes` under each fill, for `test` patients, who have both."""
    model, outcomes = fit.model, fit.outcomes
    assert isinstance(model, StandardModel)
    real, own = (values.mean(0).transpose(0, 1) for values in real_and_recovered(encoded))
    learned = outcomes.unseen(real_and_recovered(fit.encoded)[0]).transpose(0, 1)
    paired = learned[:, fit.encoded.having("slide+genes")]
    # The score counts as much as the first component, and the components in proportion to their share of the data.
    scale = torch.cat([1 / paired[..., :1].std(1).clamp(min=1e-6), paired[..., 1:].std(1)], -1)
    with seeded(seed):
        vae = ConditionalVae(paired, settings.steps)
        draws, point = vae(real)
        fills = {
            FLOW: _Fill(own[:, :, None] + model.error_flow.sample(own, _DRAWS), own),
            "Gaussian": _Fill(own[:, :, None] + model.error_flow.sample(own, _DRAWS, bend=False), own),
            "Mean": _Fill(0 * own[:, :, None].expand(-1, -1, 2, -1), 0 * own, 0 * learned),
            "Conditional VAE": _Fill(draws, point, vae(learned)[1]),
        }
    tables = []
    for name, fill in fills.items():
        filled: tuple[FoldModel, Encoded] = model, encoded
        if fill.for_training is not None:
            filled = deepcopy(model), _with_recovered(encoded, fill.point)
            calibrate(filled[0], _with_recovered(fit.encoded, fill.for_training), outcomes, settings)
        scored = score_ensemble(Ensemble([filled[0]], [filled[1]]), test, fold, CURVE_MONTHS)
        for missing in (SLIDE, GENES):
            errors = {
                "squared_error": ((fill.point - real)[missing] * scale[missing]).square().mean(-1).cpu().numpy(),
                "energy_score": energy_score(*(x[missing] * scale[missing] for x in (fill.draws, real))).cpu().numpy(),
            }
            inputs = MODALITIES[1 - missing]
            tables.append(scored[scored["observed"] == inputs].assign(inputs=inputs, method=name, **errors))
    return pd.concat(tables)


def band_coverage(model: FoldModel, encoded: Encoded) -> pd.DataFrame:
    """For each patient and single modality: whether the central share `BAND` of the draws spans the risk from both."""
    full, tables = model.risk(encoded, "slide+genes").mean(0), []
    for inputs in MODALITIES[:2]:
        draws = model.risk(encoded, inputs).mean(0)[:, None] + model.shifts(encoded, inputs).transpose(0, 1).flatten(1)
        lower, upper = draws.quantile(torch.tensor(BAND_ENDS).to(draws), dim=1)
        tables.append(pd.DataFrame({"inputs": inputs, "covered": ((lower <= full) & (full <= upper)).cpu().numpy()}))
    return pd.concat(tables)


def _with_recovered(encoded: Encoded, point: Tensor) -> Encoded:
    codes = encoded.codes.clone()
    for missing in (SLIDE, GENES):
        codes[:, :, 1 - missing, missing] = point[missing]
    return replace(encoded, codes=codes)
