"""The Models page: a table of every model, and its card on demand. It reads cards only, and loads no model."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st

from flowsurv.checkpoint.card import Card
from flowsurv.dashboard import library_edits
from flowsurv.dashboard.library_widgets import manage
from flowsurv.dashboard.session import card_of, model_title, models, workspace
from flowsurv.dashboard.study_widgets import clickable_table, go_to
from flowsurv.dashboard.widgets import plain, refusals, show_part, upload_box
from flowsurv.errors import FlowSurvError
from flowsurv.input_sets import set_name
from flowsurv.metrics.concordance import Estimate
from flowsurv.runtime.paths import CHECKPOINTS

_SETS = {"slide": "Slide", "genes": "Genes", "slide+genes": "Slide + genes", "clinical": "Clinical", "": "All inputs"}


@dataclass(frozen=True)
class _Row:
    name: str
    title: str
    card: Card | None = None
    problem: str = ""

    @property
    def scores(self) -> list[Estimate | None]:
        if self.card is None:
            return []
        found = (self.card.scores.get(name or set_name(self.card.layout.modalities)) for name in _SETS)
        return [score.c_index if score else None for score in found]


def show() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.header("Models", anchor=False)
        with st.container(width=340):
            upload_box("model", "Add a model", "A zip that was downloaded here", several=True)
    with refusals():
        _take_upload()
    found = models()
    rows = [_row(name, folder) for name, folder in found.items()]
    name, action = clickable_table("model_table", rows=rows, sets=_SETS, used=st.session_state["model"])
    st.caption(
        "Click a model for its card. The C-index is the chance that, of two patients whom the model never saw, the "
        "one whose event came first had the higher risk. 0.5 is a coin toss; a score in brackets is not clearly better."
    )
    if name in found and action == "use":
        go_to("models", name)
    elif name in found:
        st.dialog(plain(model_title(found[name])), width="large")(_card)(name, found[name])


def _row(name: str, folder: Path) -> _Row:
    try:
        return _Row(name, model_title(folder), card_of(folder))
    except FlowSurvError as error:
        return _Row(name, model_title(folder), problem=error.note.text)


def _take_upload() -> None:
    space = workspace()
    if files := space.files("model"):
        try:
            folder = library_edits.take_model(files, space.name)
        finally:
            space.empty("model")
        go_to("models", folder.name)


def _card(name: str, folder: Path) -> None:
    used = name == st.session_state["model"]
    with st.container(horizontal=True):
        if st.button("In use" if used else "Use this model", type="primary", disabled=used):
            go_to("models", name)
        manage("model", folder, models(), partial(_follow_rename, used))
    with refusals():
        card = card_of(folder)
        description, scores = st.columns([5, 4], gap="large")
        with description:
            show_part("model", card)
        with scores:
            show_part("scores", card, True)
            st.caption(f"On the command line: {plain(name if folder.parent == CHECKPOINTS else str(folder))}")


def _follow_rename(used: bool, name: str | None) -> None:
    if used and name:
        go_to("models", name)
