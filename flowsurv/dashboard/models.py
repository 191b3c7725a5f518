"""The model that this user has chosen."""

import streamlit as st

from flowsurv.api import Model, load
from flowsurv.checkpoint import CARD, find_checkpoint, load_card, shipped_names
from flowsurv.dashboard.text import plain


@st.cache_resource(show_spinner=False, max_entries=16)
def _load(name: str, written: float) -> Model:
    return load(name)


@st.cache_resource(show_spinner=False)
def _title(name: str) -> str:
    return load_card(name).cohort.title


def choose_model() -> None:
    names = shipped_names()
    st.sidebar.selectbox("Model", names, index=names.index("simulated"), key="model", format_func=_title)


def current_model() -> Model:
    name = st.session_state["model"]
    return _load(name, (find_checkpoint(name) / CARD).stat().st_mtime)


def show_card(model: Model) -> None:
    facts = model.card.cohort
    with st.expander("About this model"):
        st.markdown(f"{plain(facts.title)}: {model.card.patients} patients, {model.card.deaths} deaths.")
        st.markdown("\n".join(f"- {plain(line)}" for line in [*facts.notes, *facts.sources]))
        if facts.terms:
            st.caption(f"Terms: {plain(facts.terms)}")
