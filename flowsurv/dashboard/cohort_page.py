"""The Cohort page: scored patients by predicted risk, by subgroup, against their outcomes, and one by one."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import streamlit as st

from flowsurv.api import Model
from flowsurv.cohorts.folder import description_of
from flowsurv.dashboard.case_inputs import choose_reference
from flowsurv.dashboard.cohort_patients import show_patients
from flowsurv.dashboard.session import cohort_stamp, cohorts, current_model, kept, workspace
from flowsurv.dashboard.widgets import cohort_upload, csv, download, lazy_tabs, plain, show_figure, show_part
from flowsurv.dashboard.workspace import UPLOADED
from flowsurv.evaluate import evaluate
from flowsurv.input_sets import input_sets, usual_set
from flowsurv.metrics.concordance import c_index
from flowsurv.metrics.kaplan_meier import GROUP_NAMES, log_rank_p, risk_group
from flowsurv.metrics.regression import calibration_slope, calibration_table
from flowsurv.reporting.figures.accuracy import calibration, forest
from flowsurv.reporting.figures.cohort_curves import group_curves
from flowsurv.reporting.figures.style import INPUT_COLOURS, NOT_ESTIMABLE, inputs_label, interval, p_value
from flowsurv.reporting.subgroups import EVERYONE, adjusters, group_table, subgroup_table, subgroups

_HELD_OUT = "The model's own, held out"


def show() -> None:
    model = current_model()
    with st.sidebar:
        name = kept(st.selectbox, "Patients", "cohort.scored", _default_cohort(), options=[_HELD_OUT, *cohorts()])
        cohort_upload()
    facts, folder = model.card.cohort, cohorts().get(name)
    simulated = facts.simulated or bool(folder and description_of(folder).simulated)
    st.header(plain(facts.title if folder is None else f"{name}, scored by {facts.title}"), anchor=False)
    scored = model.heldout if folder is None else _score(model, folder)

    sets = [inputs for inputs in input_sets() if inputs in set(scored["inputs"])]
    with st.container(horizontal=True):
        default = usual_set(sets)
        inputs = kept(st.selectbox, "Inputs", "inputs", default, options=sets, format_func=inputs_label, width=230)
        everyone = scored[scored["inputs"] == inputs]
        parts = {name: chosen for name, chosen in subgroups(everyone).items() if chosen.any()}
        subgroup = kept(st.selectbox, "Subgroup", "subgroup", EVERYONE, options=list(parts), width=190)
        groups = kept(st.segmented_control, "Risk groups", "groups", 2, options=list(GROUP_NAMES), required=True)
    rows = everyone[parts[subgroup]]
    label = inputs_label(inputs) + ("" if subgroup == EVERYONE else f"; {subgroup}")

    lazy_tabs(
        {
            "Risk groups": lambda: _risk_groups(rows, groups, label, simulated),
            "Subgroups": lambda: _subgroups(everyone, inputs, simulated),
            "Calibration": lambda: _calibration(rows, inputs, simulated),
            "Patients": lambda: show_patients(model, scored, rows, groups, None if folder is None else name, simulated),
        }
    )
    st.caption(
        "Each patient is scored only by models that never saw them, from those of the chosen inputs that they have. "
        "The cut-offs between risk groups come from the training patients."
    )
    if folder is None:
        show_part("notes", facts.notes)


def _default_cohort() -> str:
    return UPLOADED if UPLOADED in cohorts() else _HELD_OUT


def _score(model: Model, folder: Path) -> pd.DataFrame:
    encoder = model.card.recipe.encoder if model.card.recipe else None
    with st.sidebar:
        if encoder and (folder / "bags").is_dir():
            named = kept(st.checkbox, f"Encoder: the bags were made with {plain(encoder)}", "cohort.named", False)
            encoder = encoder if named else None
        reference = choose_reference(model.card, "cohort.reference") if model.card.layout.genes else None
    with st.spinner("Scoring the cohort", show_time=True):
        score = partial(evaluate, model.checkpoint, folder, encoder, reference)
        key = (model, cohort_stamp(folder), encoder, reference)
        result = workspace().remembered("scores", key, score)
    show_part("notes", result.notes)
    return result.rows


def _risk_groups(rows: pd.DataFrame, groups: int, label: str, simulated: bool) -> None:
    group, estimate = risk_group(rows["percentile"].to_numpy(), groups), c_index(rows)
    chart, side = st.columns([3, 2], gap="medium")
    with chart:
        patients = rows.filter(["case_id", "inputs", "time", "event", "risk", "percentile"])
        patients = patients.assign(group=np.array(GROUP_NAMES[groups])[group])
        show_figure(group_curves(rows, group, groups, label, simulated), "kaplan-meier", patients, simulated)
    with side:
        span = f"{estimate.lower:.3f} to {estimate.upper:.3f}" if estimate else ""
        figures = [
            ("Patients", len(rows), f"{rows['event'].sum()} deaths"),
            ("C-index", f"{estimate.value:.3f}" if estimate else NOT_ESTIMABLE, span),
            ("Log-rank p", p_value(log_rank_p(rows, group))),
        ]
        show_part("figures", figures)
        if "type" in rows and rows["type"].nunique() > 1:
            within = ((kind, c_index(part)) for kind, part in rows.groupby("type"))
            st.markdown(plain("; ".join(f"C-index within {kind}: {c.value:.3f}" for kind, c in within if c and kind)))
        table, adjust = group_table(rows, groups), adjusters(rows)
        show_part("hazard_ratios", table, adjust, len(rows.dropna(subset=adjust)))
        download("Hazard ratios (CSV)", f"{'simulated-' * simulated}hazard-ratios.csv", lambda: csv(table))


def _subgroups(rows: pd.DataFrame, inputs: str, simulated: bool) -> None:
    if len(subgroups(rows)) == 1:
        st.info("These patients have no age, sex, stage, grade or type to divide them by.")
        return
    table = subgroup_table(rows)
    labels = [f"{row.subgroup} ({row.deaths}/{row.patients})" for row in table.itertuples()]
    panels = {"hazard_ratio": ("Hazard ratio, high against low risk", 1.0), "c_index": ("C-index", 0.5)}
    for column, (name, (title, null)) in zip(st.columns(2, gap="medium"), panels.items(), strict=True):
        values = table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy(float)
        with column:
            figure = forest(labels, values, [INPUT_COLOURS[inputs]] * len(table), title, null, simulated)
            show_figure(figure, f"subgroups-{name}", table, simulated)
    st.caption(
        "In brackets, deaths/patients; lines are 95% intervals. High risk is above the training patients' median. "
        "Among many subgroups, some differ by chance."
    )


def _calibration(rows: pd.DataFrame, inputs: str, simulated: bool) -> None:
    years = [y for y in (1, 3, 5) if rows[f"survival_{y}y"].notna().any() and rows["time"].max() >= 12 * y]
    if not years:
        st.info("Follow-up is shorter than a year, so calibration is not estimable.")
        return
    chart, side = st.columns([3, 2], gap="medium")
    year = side.segmented_control("Survival at", years, default=years[:2][-1], required=True, format_func="{} y".format)
    predicted = rows[f"survival_{year}y"].to_numpy(float)
    table, slope = calibration_table(rows, predicted, 12 * year), calibration_slope(rows, predicted)
    with chart:
        show_figure(calibration(table, year, inputs, simulated), "calibration", table, simulated)
    with side:
        words = interval(slope.value, slope.lower, slope.upper, 2) if slope else NOT_ESTIMABLE
        show_part("figures", [("Calibration slope", words, "1 is right; below 1, the predictions are too extreme")])
        st.caption(
            "Each point is a fifth of the patients, grouped by their prediction, against their Kaplan-Meier survival "
            "with its 95% interval. Below the line, the model is too hopeful. A fifth that was not followed for this "
            "long is not estimable, and is not drawn."
        )
