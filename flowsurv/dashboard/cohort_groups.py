"""The Cohort page's tabs that divide the patients: by predicted risk, and by what is known of them."""

import numpy as np
import streamlit as st

from flowsurv.dashboard.study_widgets import Scope
from flowsurv.dashboard.widgets import plain, show_part
from flowsurv.evaluate import Evaluation
from flowsurv.metrics.concordance import c_index
from flowsurv.metrics.kaplan_meier import GROUP_NAMES, log_rank_p, risk_group
from flowsurv.reporting.figures.accuracy import forest
from flowsurv.reporting.figures.cohort_curves import group_curves
from flowsurv.reporting.figures.style import INPUT_COLOURS, NOT_ESTIMABLE, inputs_label, p_value
from flowsurv.reporting.subgroups import group_table, subgroup_table, subgroups
from flowsurv.validation.added_value import adjusters


def risk_groups(result: Evaluation, inputs: str, groups: int, scope: Scope) -> None:
    rows = result.rows_of(inputs)
    group, estimate = risk_group(rows["percentile"].to_numpy(), groups), c_index(rows)
    chart, side = st.columns([3, 2], gap="medium")
    with chart:
        patients = rows.filter(["case_id", "inputs", "time", "event", "risk", "percentile"])
        patients = patients.assign(group=np.array(GROUP_NAMES[groups])[group])
        figure = group_curves(rows, group, groups, inputs_label(inputs), scope.simulated, scope.outcome)
        scope.show_figure(figure, "kaplan-meier", patients)
    with side:
        span = f"{estimate.lower:.3f} to {estimate.upper:.3f}" if estimate else ""
        figures = [
            ("Patients", len(rows), scope.outcome.count(int(rows["event"].sum()))),
            ("C-index", f"{estimate.value:.3f}" if estimate else NOT_ESTIMABLE, span),
            ("Log-rank p", p_value(log_rank_p(rows, group))),
        ]
        show_part("figures", figures)
        if "type" in rows and rows["type"].nunique() > 1:
            within = ((kind, c_index(part)) for kind, part in rows.groupby("type"))
            st.markdown(plain("; ".join(f"C-index within {kind}: {c.value:.3f}" for kind, c in within if c and kind)))
        table, adjust = group_table(rows, groups, result.covariates), adjusters(rows, result.covariates)
        show_part("hazard_ratios", table, adjust.names, len(rows.dropna(subset=adjust.columns)), scope.outcome)
        scope.offer_table("Hazard ratios (CSV)", "hazard-ratios", table)


def by_subgroup(result: Evaluation, inputs: str, scope: Scope) -> None:
    rows = result.rows_of(inputs)
    if len(subgroups(rows, result.covariates)) == 1:
        known = [one.label.lower() for one in result.covariates if rows[one.columns].notna().any(axis=None)]
        alike = f"These patients all fall into one subgroup of {' and of '.join(known)}."
        st.info(plain(alike if known else "These patients have no covariate, such as a stage, to divide them by."))
        return
    table = subgroup_table(rows, result.covariates)
    labels = [f"{row.subgroup} ({row.deaths}/{row.patients})" for row in table.itertuples()]
    panels = {"hazard_ratio": ("Hazard ratio, high against low risk", 1.0), "c_index": ("C-index", 0.5)}
    for column, (name, (title, null)) in zip(st.columns(2, gap="large"), panels.items(), strict=True):
        values = table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy(float)
        with column:
            figure = forest(labels, values, [INPUT_COLOURS[inputs]] * len(table), title, null, scope.simulated)
            scope.show_figure(figure, f"subgroups-{name.replace('_', '-')}", table)
    st.caption(
        f"In brackets are the {scope.outcome.events} and the patients, and lines are 95% intervals. High risk is above "
        "the model's median. Among many subgroups, some differ by chance."
    )
