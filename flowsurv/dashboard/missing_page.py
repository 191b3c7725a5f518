"""The Missing modalities page: what each input is worth, for the cohort and for each patient."""

from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from flowsurv.api import Model
from flowsurv.comparison.paper import PAPER, PROTOCOL
from flowsurv.dashboard import missing_comparison as comparison
from flowsurv.dashboard.session import current_model, kept, model_folder, model_title
from flowsurv.dashboard.study_widgets import Scope, lazy_tabs
from flowsurv.dashboard.widgets import plain, show_part
from flowsurv.errors import counted
from flowsurv.input_sets import input_sets, members_of, set_name
from flowsurv.metrics.kaplan_meier import GROUP_NAMES
from flowsurv.reporting.figures.accuracy import forest, risk_changes
from flowsurv.reporting.figures.style import INPUT_COLOURS, inputs_label, interval
from flowsurv.reporting.subgroups import with_and_without
from flowsurv.runtime.paths import CHECKPOINTS


def show() -> None:
    model = current_model()
    scope = Scope(model_title(model_folder()), model.card.cohort.simulated, model.card.cohort.outcome)
    st.header(plain(scope.title), anchor=False)
    lazy_tabs(
        "missing",
        {
            "By input set": partial(_by_inputs, model, scope),
            "Patient by patient": partial(_by_patient, model, scope),
            "Missing rate": partial(comparison.show, model, scope, comparison.missing_rate),
            "Recovery": partial(comparison.show, model, scope, comparison.recovery),
            "Baselines": partial(comparison.show, model, scope, comparison.baselines),
            "Ablations": partial(comparison.show, model, scope, comparison.ablations),
        },
    )


def _by_inputs(model: Model, scope: Scope) -> None:
    card, folder = model.card, model_folder()
    sets = [inputs for inputs in input_sets() if inputs in card.scores]
    estimates = [card.scores[inputs].c_index for inputs in sets]
    values = np.array([[e.value, e.lower, e.upper] if e else [np.nan] * 3 for e in estimates])
    table = pd.DataFrame(values, columns=["c_index", "lower", "upper"])
    table.insert(0, "inputs", sets)
    table["patients"] = [card.scores[inputs].patients for inputs in sets]
    chart, side = st.columns([3, 2], gap="large")
    with chart:
        st.subheader("Accuracy with each set of inputs", anchor=False)
        labels = [f"{inputs_label(row.inputs)} ({row.patients})" for row in table.itertuples()]
        colours, title = [INPUT_COLOURS[inputs] for inputs in sets], "Held-out C-index with its 95% interval"
        figure = forest(labels, values, colours, title, 0.5, card.cohort.simulated)
        scope.show_figure(figure, "c-index-by-inputs", table)
        st.caption(
            "The C-index is the chance that, of two patients, the one whose event came first had the higher risk; "
            "0.5 is a coin toss. A set scores every patient who has any of its inputs (their number is in brackets)."
        )
    with side:
        if paper := PAPER.get(folder.name) if folder.parent == CHECKPOINTS else None:
            st.subheader("Beside the paper", anchor=False)
            rows = [(name, interval(*values[sets.index(name)]), f"{paper[name]:.3f}") for name in sets if name in paper]
            show_part("table", pd.DataFrame(rows, columns=["Inputs", "FlowSurv", "Paper"]))
            st.caption(PROTOCOL)
        if card.scores_by_type:
            st.subheader("Within each type", anchor=False)
            show_part("scores", card, False)
        show_part("notes", card.cohort.notes)


def _by_patient(model: Model, scope: Scope) -> None:
    modalities = model.card.layout.modalities
    if len(modalities) < 2:
        st.info("This model takes one input only, so there is none to go without.")
        return
    sets = [inputs for inputs in input_sets(modalities) if "+" in inputs]
    with st.container(horizontal=True):
        full = st.selectbox("Start from", sets, format_func=inputs_label, width=230)
        lost = st.selectbox("Take away", members_of(full), len(members_of(full)) - 1, str.capitalize, width=150)
        groups = kept(st.segmented_control, "Risk groups", "groups", 2, options=list(GROUP_NAMES), required=True)
    reduced = set_name(set(members_of(full)) - {lost})
    table = with_and_without(model.heldout, full, reduced, groups)
    if table.empty:
        st.info("No patient has all of these inputs.")
        return
    shift = (table["percentile_without"] - table["percentile_with"]).abs()
    moved = table.loc[shift.sort_values(ascending=False).index].query("group_with != group_without")
    chart, side = st.columns(2, gap="medium")
    with chart:
        figure = risk_changes(table, full, reduced, groups, scope.simulated)
        scope.within(inputs=inputs_label(full), lost=f"Without {lost}").show_figure(figure, "risk-changes", table)
    with side:
        figures = [
            ("Change risk group", f"{len(moved) / len(table):.0%}", f"{len(moved)} of {len(table)} held-out patients"),
            ("Median shift", counted(shift.median(), "point"), "of risk percentile"),
        ]
        show_part("figures", figures)
        names = {"case_id": "Patient", "group_with": f"With {lost}", "group_without": "Without", "time": "Months"}
        listed = moved[list(names)].round(1).rename(columns=names)
        st.dataframe(listed.assign(Outcome=scope.fates(moved["event"])), hide_index=True, height=350)
