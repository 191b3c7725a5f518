"""The Case page: one patient's curves, slide and genes, with each input on a switch."""

from functools import partial

import streamlit as st

from flowsurv.api import Model
from flowsurv.dashboard.case_board import show_board
from flowsurv.dashboard.case_controls import leave_out_button, leave_out_panel, left_out_of, show_exports, switches
from flowsurv.dashboard.case_given import Given
from flowsurv.dashboard.case_inputs import clear_case, gather
from flowsurv.dashboard.case_patient import offer_real_patients
from flowsurv.dashboard.case_reading import UNNAMED, Reading
from flowsurv.dashboard.open_case import ChosenModel, OpenCase
from flowsurv.dashboard.session import current_model, model_folder, model_title, models, page_file, use_model, workspace
from flowsurv.dashboard.widgets import component, plain, refusals, show_part
from flowsurv.prediction.case import Case
from flowsurv.reporting.case_results import CaseResults


def show() -> None:
    st.session_state.pop("outdated", None)
    opened, model, name = workspace().case, current_model(), st.session_state["model"]
    chosen = ChosenModel(name, model_title(model_folder()), model.checkpoint.identity)
    if not opened.has_inputs:
        opened.model = None
    if opened.model and opened.model.identity != chosen.identity:
        _ask_about_model(opened, opened.model, chosen)
        return
    given, sample_box = gather(opened, model)
    if not given:
        _welcome(opened, model, name)
        return
    if not opened.has_inputs:
        with st.sidebar:
            offer_real_patients(opened, model, name)
    with st.container(key="case"):
        with st.container(key="status"):
            reading = Reading(opened, model, given)
            case = reading.case(sample_box)
        if opened.has_inputs and (case or reading.encoding):
            opened.model = chosen
        _show_case(opened, model, given, case, reading.encoding)


def _ask_about_model(opened: OpenCase, earlier: ChosenModel, chosen: ChosenModel) -> None:
    """A model of another cancer would give a confident result for the wrong patient."""
    st.header(plain(chosen.title), anchor=False)
    text = f"The open case was given to another model: {earlier.title}. A model is right only for its own cancer."
    st.warning(plain(text), icon=":material/swap_horiz:")
    with st.container(horizontal=True):
        hint = "Deletes the open case's uploads."
        st.button("Start a new case", type="primary", help=hint, on_click=partial(clear_case, opened))
        if earlier.name in models() and earlier.name != chosen.name:
            st.button("Go back to that model", on_click=use_model, args=(earlier.name,))
        st.button("This patient has this cancer", on_click=setattr, args=(opened, "model", chosen))
    _follow_other_tabs(opened)


def _welcome(opened: OpenCase, model: Model, name: str) -> None:
    st.header(plain(model.card.cohort.title), anchor=False)
    wanted = {"slide": "a slide", "genes": "a gene profile", "clinical": "clinical details"}
    names = ", ".join(wanted[modality] for modality in model.card.layout.modalities)
    st.info(f"Give what you have in the sidebar: {names}. Any one is enough.", icon=":material/arrow_back:")
    if not opened.has_inputs:
        offer_real_patients(opened, model, name)
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        st.button("Open the simulated example", on_click=use_model, args=("simulated",), icon=":material/science:")
        st.page_link(page_file("cohort"), label="See this model's held-out patients", icon=":material/groups:")
    with st.container(border=True):
        show_part("model", model.card)
    _follow_other_tabs(opened)


@st.fragment
def _show_case(opened: OpenCase, model: Model, given: Given, case: Case | None, provisional: bool) -> None:
    """A switch reruns only this, to point the exports at what the board already shows."""
    if st.session_state.pop("outdated", None):
        st.rerun()
    bar, results = st.container(horizontal=True, vertical_alignment="center", key="bar"), None
    with st.container(key="aside"), refusals(given.controls):
        if case:
            leave_out_panel(opened, case, model.card.layout)
            results = _results(opened, model, case)
    with bar:
        title = case.case_id if case else given.patient or (given.slides[0].name if given.slides else UNNAMED)
        st.header(plain(title), anchor=False, width="stretch")
        on = switches(opened, model.card.layout, case)
        leave_out_button(opened, case)
        show_exports(opened, None if provisional else results, on)
    show_board(opened, given, results, on, provisional, model.card.recipe, _outdate)
    _follow_other_tabs(opened)


def _results(opened: OpenCase, model: Model, case: Case) -> CaseResults:
    """The slide and the genes are encoded once, for every input set and for any change of the covariates."""
    left_out, (_, earlier) = left_out_of(opened, case, model.card.layout), opened.memory.get("results", (None, None))
    return opened.remembered(
        "results", (case, left_out), partial(CaseResults, model.checkpoint, case, left_out, earlier)
    )


def _outdate() -> None:
    """For a callback within the fragment, after which the whole page must be drawn again."""
    st.session_state["outdated"] = True


def _follow_other_tabs(opened: OpenCase) -> None:
    """A browser's tabs share one case. Each tells the others what it has drawn, and one that differs draws again."""
    component("tabs")(key="other-tabs", data=opened.state, on_changed_change=_outdate)
