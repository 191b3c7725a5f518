"""Ways to fill in a missing modality, compared in one trained model's frozen token space."""

from copy import deepcopy

import pandas as pd
import torch
from torch import Tensor, nn

from flowsurv.input_sets import MODALITIES
from flowsurv.metrics.summary import CURVE_MONTHS
from flowsurv.model.batches import Summarised
from flowsurv.model.fold import DRAWS, FoldModel
from flowsurv.model.layers import mlp
from flowsurv.model.recovery import GENES, SLIDE
from flowsurv.training.calibrate import calibrate
from flowsurv.training.crossval import score
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import Fit
from flowsurv.training.linear import regression
from flowsurv.training.optimise import optimise, seeded
from flowsurv.training.settings import Descent, Settings

FLOW = "Flow"
_LATENT = 8
_VAE_STEPS_A_STEP = 4


class Fill(nn.Module):
    """Zeros. Like the model's own recovery, a fill maps observed tokens to the missing ones, for each member."""

    def forward(self, observed: Tensor, missing: int) -> Tensor:
        return torch.zeros_like(observed)

    def sample(self, observed: Tensor, missing: int) -> Tensor:
        """[members, patients, draws, tokens, width]"""
        return self(observed, missing)[:, :, None].expand(-1, -1, 2, -1, -1)


class LinearFill(Fill):
    """Ridge regression at full rank; with `rank` 0, the training mean."""

    def __init__(self, tokens: Tensor, rows: Tensor, rank: int) -> None:
        super().__init__()
        flat = tokens.flatten(-2)
        self.maps = [
            [regression(flat[m, chosen, 1 - missing], flat[m, chosen, missing], rank) for m, chosen in enumerate(rows)]
            for missing in (SLIDE, GENES)
        ]

    def forward(self, observed: Tensor, missing: int) -> Tensor:
        pairs = zip(observed.flatten(-2), self.maps[missing], strict=True)
        return torch.stack([x @ down @ up + bias for x, (down, up, bias) in pairs]).view_as(observed)


class VariationalFill(Fill):
    """A conditional VAE with a standard normal prior and a learned noise level."""

    def __init__(self, tokens: Tensor, rows: Tensor, settings: Settings) -> None:
        super().__init__()
        flat = tokens.flatten(-2)
        members, patients, _, size = flat.shape
        self.encoders = nn.ModuleList(mlp(members, 2 * size, 32, 2 * _LATENT) for _ in range(2))
        self.decoders = nn.ModuleList(mlp(members, size + _LATENT, 32, size) for _ in range(2))
        self.log_sd = nn.Parameter(torch.zeros(2, members, 1, size))
        self.to(tokens.device)

        def loss(batch: Tensor) -> Tensor:
            total = flat.new_zeros(())
            for missing in (SLIDE, GENES):
                x, y = flat[:, batch, 1 - missing], flat[:, batch, missing]
                mean, log_sd = self.encoders[missing](torch.cat([x, y], -1)).chunk(2, -1)
                decoded = self.decoders[missing](torch.cat([x, mean + log_sd.exp() * torch.randn_like(mean)], -1))
                error = (((y - decoded) / self.log_sd[missing].exp()).square() / 2 + self.log_sd[missing]).sum(-1)
                divergence = ((mean.square() + (2 * log_sd).exp() - 1) / 2 - log_sd).sum(-1)
                total = total + ((error + divergence) * rows[:, batch]).mean(1).sum()
            return total

        descent = Descent(steps=_VAE_STEPS_A_STEP * settings.steps, batch=settings.batch, learning_rate=3e-3)
        optimise(self.parameters(), loss, patients, descent)
        self.requires_grad_(False)

    def _decode(self, observed: Tensor, missing: int) -> Tensor:
        x = observed.flatten(-2)[:, :, None].expand(-1, -1, DRAWS, -1)
        latent = torch.randn(DRAWS // 2, _LATENT, generator=torch.Generator().manual_seed(0)).to(x)
        return self.decoders[missing](torch.cat([x, torch.cat([latent, -latent]).expand(*x.shape[:2], -1, -1)], -1))

    def forward(self, observed: Tensor, missing: int) -> Tensor:
        return self._decode(observed, missing).mean(2).view_as(observed)

    def sample(self, observed: Tensor, missing: int) -> Tensor:
        decoded = self._decode(observed, missing)
        noisy = decoded + self.log_sd[missing, :, None].exp() * torch.randn_like(decoded)
        return noisy.unflatten(-1, observed.shape[-2:])


def energy_score(draws: Tensor, real: Tensor) -> Tensor:
    """E‖X − y‖ − ½ E‖X − X'‖ for draws [..., draws, size] and real [..., size]. Lower is better."""
    count = draws.shape[-2]
    apart = torch.cdist(draws, draws, compute_mode="donot_use_mm_for_euclid_dist").sum((-1, -2)) / (count * (count - 1))
    return (draws - real[..., None, :]).norm(dim=-1).mean(-1) - apart / 2


def compare_fills(fit: Fit, test: Dataset, fold: int, settings: Settings, seed: int) -> pd.DataFrame:
    """Held-out rows for `slide` and for `genes` under each fill, for the patients who have both.

    Each fill learns from the same tokens as the flows did, and gets a calibration of its own.
    """
    model, tokens = fit.model, fit.encoded.tokens
    members = torch.arange(len(tokens), device=model.device)[:, None]
    rows = (fit.left_out_by != members) & fit.encoded.having("slide+genes")
    test = test[test.inputs.has[:, :2].all(1).numpy()]
    real = Summarised(model, test.inputs).encode(model).tokens
    tables = []
    with seeded(seed):
        fills = {
            FLOW: None,
            "Zero": Fill(),
            "Mean": LinearFill(tokens, rows, rank=0),
            "Regression": LinearFill(tokens, rows, rank=tokens.shape[-2:].numel()),
            "Conditional VAE": VariationalFill(tokens, rows, settings),
        }
        for name, fill in fills.items():
            filled = model if fill is None else _with_fill(fit, fill, settings)
            scored = score(filled, test, fold, CURVE_MONTHS).set_index("case_id")
            for missing in (SLIDE, GENES):
                observed, truth = real[:, :, 1 - missing], real[:, :, missing]
                point = filled.network.recovery(observed, missing)
                if fill is None:
                    draws = point[:, :, None] + model.network.recovery.density(missing).sample(observed, DRAWS, seed)
                else:
                    draws = fill.sample(observed, missing)
                part = scored[scored["inputs"] == MODALITIES[1 - missing]].loc[test.patients.index].reset_index()
                part["squared_error"] = (point - truth).square().mean((0, 2, 3)).cpu().numpy()
                part["energy_score"] = energy_score(draws.flatten(-2), truth.flatten(-2)).mean(0).cpu().numpy()
                tables.append(part.assign(method=name))
    return pd.concat(tables)


def _with_fill(fit: Fit, fill: Fill, settings: Settings) -> FoldModel:
    model = deepcopy(fit.model)
    model.network.set_submodule("recovery", fill)
    calibrate(model, fit.encoded, fit.outcomes, fit.left_out_by, settings)
    return model
