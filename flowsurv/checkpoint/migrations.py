"""Bring a checkpoint of format 1 up to the present one as it is read. Its files are left as they are."""

from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from flowsurv.model.readout import CLINICAL, NETWORK, SETS


def card_from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """It knew one kind of model. `focus` was only the start of a weight that is stored."""
    sizes = {name: value for name, value in dict(content.get("sizes", {})).items() if name != "focus"}
    return content | {"sizes": sizes | {"kind": "format1"}}


def weights_from_format_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """For one fold. Its score had no part for the network, and one centre for all input sets."""
    moved = dict(tensors)
    moved["network.slide.coefficients"] = moved.pop("tile_summary.coefficients")
    for name in ("readout.centre", "readout.gains"):
        moved[name] = pad(moved[name], (0, 1))[..., [*range(NETWORK), CLINICAL, NETWORK]]
    moved["readout.centre"] = moved["readout.centre"].expand(len(SETS), -1, -1, -1)
    return moved
