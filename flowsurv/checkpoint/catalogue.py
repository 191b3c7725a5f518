"""The shipped models, from their cards alone. Nothing here imports torch, so a listing takes no time."""

import json
from dataclasses import dataclass

from flowsurv.input_sets import input_sets
from flowsurv.runtime.paths import CHECKPOINTS

CARD = "card.json"


@dataclass(frozen=True)
class Listing:
    name: str
    title: str
    patients: int
    events: int
    encoder: str | None
    """What its slides are encoded with; None if it takes none."""
    gene_features: int
    covariates: list[str]
    c_index: dict[str, dict[str, float] | None]
    """For each input set, the held-out `value` with the `lower` and `upper` end of its 95% interval."""


def shipped_names() -> list[str]:
    return sorted(card.parent.name for card in CHECKPOINTS.glob(f"[!.]*/{CARD}"))


def shipped_models() -> list[Listing]:
    return [_listing(name) for name in shipped_names()]


def _listing(name: str) -> Listing:
    card = json.loads((CHECKPOINTS / name / CARD).read_text(encoding="utf-8"))
    layout, scores = card["layout"], card["scores"]
    return Listing(
        name=name,
        title=card["cohort"]["title"],
        patients=card["patients"],
        events=card["deaths"],
        encoder=card["recipe"] and card["recipe"]["encoder"],
        gene_features=len(layout["genes"]),
        covariates=list(dict.fromkeys(column.partition("=")[0] for column in layout["clinical"])),
        c_index={inputs: scores[inputs]["c_index"] for inputs in input_sets() if inputs in scores},
    )
