"""The choices that place raw RNA on a model's scale. A cohort's hold on the Cohort page and for its patients' cases."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from flowsurv.checkpoint.card import Card
from flowsurv.dashboard.session import kept, workspace
from flowsurv.dashboard.slots import Slots
from flowsurv.prediction.rna_references import BATCH, MIXED

LABELS = {"reference": "Reference", "cancer_type": "Cancer type"}
"""By argument of `read_genes`."""
_HINTS = {"reference": "The tumours that raw RNA is compared with. “batch” means the gene table's own samples."}


def _offered(card: Card) -> dict[str, list[str]]:
    types = {"cancer_type": [*card.rna.types, MIXED]} if card.rna.types else {}
    return {"reference": [*card.rna.references, BATCH]} | types


def choose_scale(card: Card, prefix: str, first: Mapping[str, Any], within: Slots | None = None) -> dict[str, Any]:
    """A drop-down for each choice that this model has, starting from `first`. Returns arguments of `read_genes`."""
    chosen = {}
    for name, options in _offered(card).items():
        look: dict[str, Any] = {"options": options, "index": None, "placeholder": "Automatic", "help": _HINTS.get(name)}
        chosen[name] = kept(st.selectbox, LABELS[name], f"{prefix}.{name}", first.get(name), within, **look)
    return chosen


def chosen_scale(card: Card, prefix: str) -> dict[str, Any]:
    """What `choose_scale` would show. A choice that was made for another model counts only if this one has it too."""
    choices = workspace().choices
    return {
        name: one for name, options in _offered(card).items() if (one := choices.get(f"{prefix}.{name}")) in options
    }
