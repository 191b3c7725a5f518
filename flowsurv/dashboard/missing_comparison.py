"""The tabs of the Missing modalities page that show the tables of `flowsurv compare`."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from flowsurv.api import Model
from flowsurv.comparison.cost import TILES
from flowsurv.comparison.experiments import OURS
from flowsurv.comparison.run import compare
from flowsurv.comparison.tables import Comparison, load_comparison
from flowsurv.dashboard import library, process_jobs
from flowsurv.dashboard.session import cohort_of, cohorts, kept, model_folder, workspace
from flowsurv.dashboard.widgets import show_figure, show_job, show_part
from flowsurv.input_sets import input_sets, usual_set
from flowsurv.model.readout import BAND
from flowsurv.reporting.figures.accuracy import forest, latents, missing_rates
from flowsurv.reporting.figures.style import GREY, INPUT_COLOURS, inputs_label, interval

_SCORE, _GAIN = ["c_index", "lower", "upper"], ["difference", "difference_lower", "difference_upper"]
_MEASURES = {"squared_error": "Token error ↓", "c_index": "C-index ↑", "brier": "Brier score ↓"}
_NOT_RUN = "This experiment is not among this model's comparison. `flowsurv compare` runs it where the cohort allows."


def show(model: Model, draw: Callable[[Comparison, bool], None]) -> None:
    """One tab; or, for a model without a comparison, the way to make one."""
    folder = library.comparison_folder(model_folder())
    if tables := load_comparison(folder):
        draw(tables, model.card.cohort.simulated)
        return
    jobs, cohort = workspace().jobs, cohort_of(model)
    st.info(
        "This needs a comparison, which trains baselines and variants of the model on its cohort. It takes a while."
    )
    if show_job(jobs.get("compare")):
        return
    if cohort is None:
        st.caption("Download or upload this model's cohort on the Train page, and then come back.")
    elif st.button("Run the comparison", type="primary"):
        encoder = model.card.recipe.encoder if model.card.recipe else None
        call = partial(compare, cohorts()[cohort], seed=model.card.seed, encoder=encoder)
        jobs["compare"] = process_jobs.start("Comparing", call, folder)
        st.rerun()


def missing_rate(tables: Comparison, simulated: bool) -> None:
    if (table := tables.missing).empty:
        st.info(_NOT_RUN)
        return
    limits = [table["lower"].min() - 0.01, table["upper"].max() + 0.01]
    phases = {
        "testing": ("Missing when predicting", "The model is trained as usual; then held-out patients lose an input."),
        "training": ("Missing when training", "Training patients lose an input. At 100%, the model never uses it."),
    }
    for column, (phase, (title, words)) in zip(st.columns(2, gap="large"), phases.items(), strict=True):
        with column:
            st.subheader(title, anchor=False)
            part = table[table["phase"] == phase]
            show_figure(missing_rates(part, limits, simulated), f"missing-in-{phase}", part, simulated)
            st.caption(f"{words} Bands are 95% intervals.")


def recovery(tables: Comparison, simulated: bool) -> None:
    if tables.recovery.empty:
        st.info(_NOT_RUN)
        return
    choices = {"genes": "Genes from the slide", "slide": "Slide from the genes"}
    options = {"options": list(choices), "format_func": choices.get, "required": True, "label_visibility": "collapsed"}
    lost = kept(st.segmented_control, "Recover", "recovered", "genes", **options)
    points = tables.latents[tables.latents["modality"] == lost] if len(tables.latents) else tables.latents
    for column, source in zip(st.columns(2, gap="large"), ("real", "recovered") if len(points) else (), strict=False):
        with column:
            st.subheader(f"{source} {lost}".capitalize(), anchor=False)
            show_figure(latents(points, source, simulated), f"latents-{source}", points, simulated)
    st.caption(
        "One fold's held-out patients in the flow's latent space, on the same two axes, coloured by what became of "
        "them. Recovered points gather in the middle where the other input tells little."
    )
    st.subheader("Against other ways to fill the gap", anchor=False)
    rows = tables.recovery[tables.recovery["inputs"] != lost]
    rows = rows.assign(words=[interval(*row) for row in rows[["value", "lower", "upper"]].to_numpy()])
    wide = rows.pivot_table("words", "method", "measure", aggfunc="first", sort=False)
    show_part("table", wide[list(_MEASURES)].rename(columns=_MEASURES).rename_axis("Fill").reset_index())
    for covered in rows.loc[rows["measure"] == "coverage", "value"]:
        st.caption(
            f"Arrows point the better way. The flow's {BAND:.0%} band held the risk from both inputs for "
            f"{covered:.0%} of held-out patients."
        )


def baselines(tables: Comparison, simulated: bool) -> None:
    rows, inputs = _of_inputs(tables.scores[tables.scores["experiment"] != "ablations"], "baseline")
    notes = {"peers": " (published run)", "hospitals": ", new hospitals"}
    _methods(
        rows.assign(method=rows["method"] + rows["experiment"].map(notes).fillna("")), inputs, "baselines", simulated
    )
    if (rows["experiment"] == "hospitals").any():
        st.caption("“New hospitals” holds out whole hospitals, and is paired with FlowSurv on those folds.")
    if len(tables.cost):
        st.subheader("Cost of one prediction", anchor=False)
        cost = tables.cost.assign(parameters=tables.cost["parameters"].map("{:,}".format))
        show_part("table", cost.set_axis(["Method", "Stored values, one fold", f"GFLOP for {TILES:,} tiles"], axis=1))


def ablations(tables: Comparison, simulated: bool) -> None:
    scores = tables.scores
    ablated = scores["experiment"] == "ablations"
    if not ablated.any():
        st.info(_NOT_RUN)
        return
    whole = (scores["experiment"] == "baselines") & (scores["method"] == OURS)
    _methods(
        *_of_inputs(scores[ablated | (whole & scores["inputs"].isin(scores["inputs"][ablated]))], "ablation"),
        "ablations",
        simulated,
    )


def _of_inputs(scores: pd.DataFrame, key: str) -> tuple[pd.DataFrame, str]:
    """The chosen input set's rows. Those with clinical facts stand beside the Cox model of these alone, unpaired."""
    sets = [inputs for inputs in input_sets() if inputs in set(scores["inputs"])]
    start = sets.index(usual_set(sets))
    inputs = st.selectbox("Inputs", sets, start, inputs_label, f"{key}-inputs", width=230)
    rows = scores[(scores["inputs"] == inputs) | ~scores["inputs"].isin(sets)]
    if "+clinical" in inputs:
        rows = pd.concat([rows, scores[scores["method"] == "Clinical Cox"].drop(columns=_GAIN)])
    return rows, inputs


def _methods(rows: pd.DataFrame, inputs: str, name: str, simulated: bool) -> None:
    colours = [INPUT_COLOURS[inputs] if method.startswith(OURS) else GREY for method in rows["method"]]
    left, right = st.columns(2, gap="medium")
    with left:
        figure = forest(list(rows["method"]), rows[_SCORE].to_numpy(), colours, "Held-out C-index", 0.5, simulated)
        show_figure(figure, name, rows, simulated)
    if rows["difference"].notna().any():
        with right:
            values, title = rows[_GAIN].to_numpy(), "FlowSurv minus the method, same patients"
            figure = forest(list(rows["method"]), values, [GREY] * len(rows), title, 0, simulated)
            show_figure(figure, f"{name}-paired", rows, simulated)
    st.caption("Lines are 95% intervals. A difference whose line crosses zero is within noise.")
