"""Train the standard model's network on what the linear scores leave unexplained."""

from itertools import count

import torch
from torch import Tensor

from flowsurv.model.fold import Encoded, wanted
from flowsurv.model.hazards import cox_loss
from flowsurv.model.readout import GENES, NETWORK, SETS, SLIDE
from flowsurv.model.standard.fold import StandardModel
from flowsurv.training.calibrate import fit_gains, seen_sets
from flowsurv.training.optimise import Stopping, optimise
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.prepare import halved
from flowsurv.training.settings import Settings

_EVERY, _PATIENCE, _MARGIN = 10, 60, 0.5
_WARM_UP = 80
"""Steps. A penalty from the start would switch off the two sides of an interaction before they meet."""


@torch.no_grad()
def fit_network(model: StandardModel, encoded: Encoded, outcomes: Outcomes, settings: Settings) -> None:
    """A patient counts once in each input set that they have, on top of that set's linear risk as they were left out.

    A member's best step is chosen by the parts that the other members leave out. Its own part is thus still new to it,
    and can say how far to trust it.
    """
    network, sets = model.network, [name for name in seen_sets(encoded) if "clinical" not in name]
    linear = torch.stack([fit_gains(model, encoded, outcomes, settings, name) for name in sets])
    having = torch.stack([encoded.having(name) for name in sets])
    shown = torch.stack([wanted(name)[:2] for name in sets]).to(linear)[:, None, :, None]
    components = model.completed(encoded.codes, "slide+genes")[0, ..., 1:]
    (members, patients), steps = outcomes.learns.shape, count()

    def cost(rows: Tensor, counted: Tensor) -> Tensor:
        """[members]: Cox's loss on these patients, as the mean over the input sets."""
        scores = network((components[rows] * shown).flatten(0, 1).expand(members, -1, -1, -1))
        risk, own = linear[:, rows] + scores.unflatten(1, (len(sets), -1)), outcomes[rows]
        return cox_loss(risk, own.time, own.event, having[:, rows] & counted[:, None, rows]).mean(1)

    def loss(rows: Tensor) -> Tensor:
        penalty = min(1, next(steps) / _WARM_UP) ** 2 * settings.input_penalty * network.use_of_inputs() / patients
        return (cost(rows, outcomes.learns) / len(rows) + penalty).sum()

    def merit() -> Tensor:
        own = cost(torch.arange(patients), ~outcomes.learns)
        return own - own.sum()

    if settings.loss_weights["survival"]:
        stopping = Stopping(merit, _EVERY, _PATIENCE, _MARGIN)
        optimise(network.requires_grad_().parameters(), loss, patients, settings, stopping)
    for parameter in network.requires_grad_(False).parameters():
        parameter.copy_(halved(parameter))
    if with_slide := [name for name in sets if "slide" in name and encoded.having(name).any()]:
        fit_gains(model, encoded, outcomes, settings, with_slide[-1])
        _share_attention(model, encoded[encoded.having(with_slide[-1])], with_slide[-1])


def _share_attention(model: StandardModel, encoded: Encoded, inputs: str) -> None:
    """The heatmap follows the linear score and each detector as far as the risk varies with them."""
    gains, completed = model.readout.gains[SETS.index(inputs)], model.completed(encoded.codes, inputs)
    if not gains[NETWORK] or len(encoded.has) < 2:
        return
    whole, moved = model.scores(completed, inputs), []
    for detector in range(-model.bag_pool.detectors.shape[1], 0):
        without = completed.clone()
        without[:, :, SLIDE, detector] = 0
        moved.append(gains[NETWORK] * (whole - model.scores(without, inputs))[..., NETWORK])
    linear = whole[..., SLIDE] * gains[SLIDE] + whole[..., GENES] * gains[GENES] * ("genes" not in inputs)
    variance = torch.stack([linear, *moved]).mean(1).var(1)
    model.attention_shares = variance / variance.sum().clamp(min=1e-12)
