"""The Cohort page: held-out patients in Kaplan-Meier groups by predicted risk."""

import pandas as pd
import streamlit as st

from flowsurv.dashboard.figures import group_curves, tick_months
from flowsurv.dashboard.models import current_model, show_card
from flowsurv.dashboard.text import inputs_label, p_value, plain
from flowsurv.evaluation.kaplan_meier import GROUP_NAMES, at_risk, log_rank_p, risk_group
from flowsurv.input_sets import input_sets


def show() -> None:
    model = current_model()
    card = model.card
    st.subheader(f"{plain(card.cohort.title)}: survival by predicted risk")
    sets = input_sets(card.layout.modalities)
    with st.container(horizontal=True, gap="large"):
        default = "slide+genes" if "slide+genes" in sets else sets[0]
        inputs = st.radio("Inputs", sets, index=sets.index(default), format_func=inputs_label, horizontal=True)
        groups = st.radio("Risk groups", list(GROUP_NAMES), horizontal=True)

    rows = model.heldout[model.heldout["inputs"] == inputs]
    group = risk_group(rows["percentile"].to_numpy(), groups)
    horizon, score = float(rows["time"].max()), card.scores[inputs]
    chart, side = st.columns([3, 1], gap="large")
    chart.plotly_chart(group_curves(rows, group, groups, horizon, card.cohort.simulated), config={"displaylogo": False})
    side.metric("Log-rank p", p_value(log_rank_p(rows, group)))
    side.metric("Held-out C-index", f"{score.c_index.value:.3f}" if score.c_index else "not estimable")
    if score.c_index:
        side.caption(f"95% interval {score.c_index.lower:.3f} to {score.c_index.upper:.3f}. Chance is 0.5.")
    side.metric("Patients (deaths)", f"{score.patients} ({score.deaths})")

    months = tick_months(horizon)
    counts = {name: at_risk(rows["time"].to_numpy()[group == i], months) for i, name in enumerate(GROUP_NAMES[groups])}
    chart.table(pd.DataFrame(counts, index=[f"{month:g}" for month in months]).T.rename_axis("At risk at month"))
    chart.caption(
        "Each patient is scored by the model that never saw them, with those of the chosen inputs that they have. "
        "Cut-offs come from that model's training patients. Bands are 95% intervals; ticks are censored patients."
    )
    show_card(model)
