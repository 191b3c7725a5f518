"""The Models page: every model's card."""

from pathlib import Path

import streamlit as st

from flowsurv.dashboard.session import card_of, model_title, models, use_model
from flowsurv.dashboard.widgets import plain, refusals, show_part
from flowsurv.runtime.paths import CHECKPOINTS


def show() -> None:
    st.header("Models", anchor=False)
    st.caption("Every score is on patients whom the scoring model never saw. A C-index of 0.5 is chance.")
    for name, folder in models().items():
        with st.container(border=True), refusals():
            _card(name, folder)


def _card(name: str, folder: Path) -> None:
    used = name == st.session_state["model"]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(plain(model_title(folder)), anchor=False)
        label = "In use" if used else "Use this model"
        st.button(label, key=f"choose-{name}", on_click=use_model, args=(name,), disabled=used)
    card = card_of(folder)
    facts, scores = st.columns([5, 4], gap="large")
    with facts:
        show_part("model", card)
    with scores:
        show_part("scores", card, True)
        st.caption(f"On the command line: {plain(name if folder.parent == CHECKPOINTS else str(folder))}")
