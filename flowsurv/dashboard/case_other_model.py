"""The offer of another model, for RNA that is of another cancer than the chosen model's."""

from functools import partial

import streamlit as st

from flowsurv.dashboard.open_case import OpenCase
from flowsurv.dashboard.session import model_title, models, use_model
from flowsurv.dashboard.widgets import plain, show_refusal
from flowsurv.errors import FlowSurvError, Wording
from flowsurv.prediction.resemblance import resembles

KINDS = ("too-few-genes", "other-cancer")
"""The refusals that another model may not give."""


def refuse_and_offer(opened: OpenCase, error: FlowSurvError, wording: Wording, simulated: bool) -> None:
    """The simulated model's genes are made up, so its own refusal would ask for genes that no real file has."""
    files = tuple(opened.files("genes"))
    like = opened.remembered("resemblance", files, partial(resembles, files)) if files else None
    name = like.model if like and like.model != st.session_state["model"] else None
    if simulated and files:
        text = f"{files[0].name} lacks the made-up genes of the simulated model."
        text += f" Its RNA is most like {like.tissue}." if like else ""
        st.warning(plain(text if name else f"{text} Choose the patient's cancer under “Model”."))
    else:
        show_refusal(error, wording)
    if name:
        label = plain(f"Use the model {model_title(models()[name])}")
        st.button(label, type="primary", on_click=_change, args=(opened, name))


def _change(opened: OpenCase, name: str) -> None:
    opened.model = None
    use_model(name)
