"""The Cohort page's tabs that hold a model against outcomes: validation, added value, calibration and its repair."""

from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from flowsurv.dashboard import library
from flowsurv.dashboard.session import models, workspace
from flowsurv.dashboard.study_widgets import Scope, ask_name, go_to, offer_for_training
from flowsurv.dashboard.widgets import plain, refusals, show_part
from flowsurv.evaluate import Evaluation
from flowsurv.metrics.calibration import CURVE_MONTHS, YEARS, observed_expected, reached
from flowsurv.metrics.concordance import Estimate, cells
from flowsurv.metrics.regression import calibration_slope, calibration_table
from flowsurv.reporting import study_tables as words
from flowsurv.reporting.figures.accuracy import calibration, forest, predicted_and_observed
from flowsurv.reporting.figures.style import INPUT_COLOURS, NOT_ESTIMABLE, inputs_label
from flowsurv.validation.recalibrate import recalibrated


def validation(result: Evaluation, inputs: str, scope: Scope) -> None:
    with st.spinner("Measuring"):
        measures, rows = result.measures, result.rows_of(inputs)
    own = measures[inputs]
    chart, side = st.columns(2, gap="large")
    with chart:
        data = rows.filter(["case_id", "inputs", "time", "event", *YEARS, *CURVE_MONTHS])
        figure = predicted_and_observed(rows, inputs, scope.simulated, scope.outcome)
        scope.show_figure(figure, "predicted-and-observed", data)
    with side:
        figures = [
            ("Patients", own.patients, scope.outcome.count(own.deaths)),
            _figure("Observed/expected", own.observed_expected, 2),
            _figure("C-index", own.c_index, 3),
        ]
        show_part("figures", figures)
        st.markdown(plain(words.agreement(own, scope.outcome)))
        if inputs != "clinical":
            st.markdown(plain(words.addition(own.added_value, inputs)))
        st.caption(
            "The C-index is the chance that, of two patients, the one whose event came first had the higher risk; 0.5 "
            "is a coin toss. All intervals are 95% intervals."
        )
    for row in (words.calibration_row, words.discrimination_row):
        show_part("table", words.by_inputs({name: row(one) for name, one in measures.items()}))


def _figure(label: str, estimate: Estimate | None, digits: int) -> tuple[str, str, str]:
    if estimate is None:
        return label, NOT_ESTIMABLE, ""
    return label, f"{estimate.value:.{digits}f}", f"{estimate.lower:.{digits}f} to {estimate.upper:.{digits}f}"


def added_value(result: Evaluation, inputs: str, scope: Scope) -> None:
    with st.spinner("Measuring"):
        added, table = result.measures[inputs].added_value, words.added_table(result.measures)
    if inputs == "clinical":
        st.info("Choose inputs with the slide or the genes, to see what they add to the covariates.")
    else:
        st.markdown(plain(words.addition(added, inputs)))
    if table.empty:
        return
    show_part("table", table)
    if added:
        estimates = {"Covariates alone": added.clinical_c_index, "With the score": added.combined_c_index}
        data = pd.DataFrame([cells(one, "c_index") for one in estimates.values()], list(estimates))
        colours = [INPUT_COLOURS["clinical"], INPUT_COLOURS[inputs]]
        with st.columns(2)[0]:
            figure = forest(list(estimates), data.to_numpy(float), colours, "C-index", 0.5, scope.simulated)
            scope.show_figure(figure, "added-value", data.rename_axis("model").reset_index())
    st.caption(
        "The hazard ratio and the test come from a Cox model of the score and the covariates, in the patients who have "
        "them all. No C-index comes from a model that learned from the patient whom it scores. The gain is paired."
    )


def by_fifths(result: Evaluation, inputs: str, scope: Scope) -> None:
    rows = result.rows_of(inputs)
    if not (months := reached(rows, YEARS)):
        st.info("The follow-up or the model's curves end within a year, so calibration is not estimable.")
        return
    chart, side = st.columns([3, 2], gap="medium")
    look: dict[str, Any] = {"format_func": lambda name: f"{months[name] / 12:g} y", "required": True}
    column = side.segmented_control("Survival at", list(months), default=list(months)[:2][-1], **look)
    month, predicted = months[column], rows[column].to_numpy(float)
    table = calibration_table(rows, predicted, month)
    with chart:
        figure = calibration(table, month, inputs, scope.simulated, scope.outcome)
        scope.within(at=f"{month:g} months").show_figure(figure, "calibration", table)
    with side:
        ratio, slope = observed_expected(rows, column, month), calibration_slope(rows, predicted)
        show_part("figures", [_figure("Observed/expected", ratio, 2), _figure("Calibration slope", slope, 2)])
        st.caption(
            "Each point is a fifth of the patients, grouped by their prediction, against their Kaplan-Meier estimate "
            "with its 95% interval. Below the line, and at a ratio above 1, the model is too hopeful. At a slope below "
            "1, its predictions are too extreme. A fifth that was not followed for this long is not drawn."
        )


def recalibration(result: Evaluation, inputs: str, cohort: str | None, scope: Scope) -> None:
    space, used = workspace(), st.session_state["model"]
    st.markdown(
        "Recalibration fits the level of the curves and the cut-offs between risk groups to this cohort. The order of "
        "the patients stays as it is. To change that too, train a new model that starts from this one."
    )
    with refusals():
        with st.spinner("Recalibrating"):
            model = space.remembered(
                "recalibrated", result, partial(recalibrated, result.model, result.rows, result.cohort)
            )
        if (record := model.card.recalibration) is None:
            return
        with st.container(horizontal=True, vertical_alignment="bottom"):
            wish = library.free_name(f"{used} for {cohort}", models())
            name = ask_name("Name of the recalibrated model", "recalibrated.name", wish)
            if st.button("Save it and use it", type="primary"):
                model.save(folder := library.new_model(name, space.name, private=True))
                space.choices.pop("recalibrated.name", None)
                go_to("cohort", model=folder.name)
        show_part("table", words.recalibration_table(record))
        st.caption("“After” is cross-validated: each patient is scored by a recalibration on the other patients.")
        with st.columns(2)[0]:
            if check := record.checks.get(inputs):
                before, after = (pd.DataFrame(one.calibration) for one in (check.before, check.after))
                figure = calibration(
                    after, check.after.calibration_month, inputs, scope.simulated, scope.outcome, before
                )
                data = pd.concat([before.assign(model="before"), after.assign(model="after")])
                scope.show_figure(figure, "recalibration", data)
            else:
                st.info(f"Too few patients have the inputs “{inputs_label(inputs)}” to check their curves.")
    if st.button("Train a model that starts from this one", icon=":material/model_training:"):
        offer_for_training(cohort, used)
        go_to("train")
