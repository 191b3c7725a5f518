"""Bring a checkpoint of format 1 up to the present one as it is read. Its files are left as they are."""

from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from flowsurv.model.readout import CLINICAL, NETWORK, SETS

_ADDED = [f"gene_imputer.{name}" for name in ("kinds", "view", "blur", "shared")]


def card_from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """It knew one kind of model. `focus` was only the start of a weight that is stored."""
    sizes = {name: value for name, value in dict(content.get("sizes", {})).items() if name != "focus"}
    return content | {"sizes": sizes | {"kind": "format1"}}


def weights_from_format_1(tensors: dict[str, Tensor], new: dict[str, Tensor]) -> dict[str, Tensor]:
    """For one fold, where `new` holds an untrained model's tensors.

    Its score had no part for the network, and one centre for all input sets. Its imputer took the genes' noise as
    independent, as an untrained one does.
    """
    moved = {name: new[name] for name in _ADDED} | tensors
    moved["network.slide.coefficients"] = moved.pop("tile_summary.coefficients")
    for name in ("readout.centre", "readout.gains"):
        moved[name] = pad(moved[name], (0, 1))[..., [*range(NETWORK), CLINICAL, NETWORK]]
    moved["readout.centre"] = moved["readout.centre"].expand(len(SETS), -1, -1, -1)
    return moved
