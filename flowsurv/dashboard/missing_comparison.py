"""The tabs of the Missing modalities page that show the tables of `flowsurv compare`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from flowsurv.api import Model
from flowsurv.comparison.cost import TILES
from flowsurv.comparison.experiments import OURS, PAPERS
from flowsurv.comparison.run import compare
from flowsurv.comparison.tables import Comparison
from flowsurv.dashboard import library, process_jobs
from flowsurv.dashboard.session import cohort_of, cohorts, kept, model_folder, workspace
from flowsurv.dashboard.stored_comparisons import comparison_folder, find_comparison
from flowsurv.dashboard.study_widgets import Scope, chosen_row, show_job
from flowsurv.dashboard.widgets import plain, show_part
from flowsurv.errors import FlowSurvError
from flowsurv.input_sets import input_sets, usual_set
from flowsurv.model.readout import BAND
from flowsurv.reporting.figures.accuracy import forest, missing_rates
from flowsurv.reporting.figures.programmes import recovered_against_measured
from flowsurv.reporting.figures.style import GREY, INPUT_COLOURS, inputs_label, interval
from flowsurv.runtime.jobs import Job

_SCORE, _GAIN = ["c_index", "lower", "upper"], ["difference", "difference_lower", "difference_upper"]
_MEASURES = {"squared_error": "Squared error ↓", "c_index": "C-index ↑", "brier": "Brier score ↓"}
_ABLATED = {"ablations": ("baselines", OURS), "paper-ablations": ("paper", PAPERS)}
"""For each experiment of variants, the experiment and the method that hold the whole model."""
_NOT_RUN = "This model's comparison does not hold this experiment. Most need a cohort with both slides and genes."


def show(model: Model, scope: Scope, draw: Callable[[Comparison, Scope], None]) -> None:
    """One tab, if the model has a comparison, and the way to make one."""
    job = f"compare {model.checkpoint.identity}"
    running = show_job(job)
    if tables := find_comparison(model_folder(), model.checkpoint):
        draw(tables, scope)
        st.caption("A comparison trains FlowSurv on the model's cohort again, from nothing and with default settings.")
    else:
        st.info("This needs a comparison, which trains baselines and variants on the model's cohort. It takes a while.")
    if running:
        return
    if cohort := cohorts().get(cohort_of(model) or ""):
        if st.button("Run the comparison" + " again" * bool(tables), type="secondary" if tables else "primary"):
            workspace().jobs[job] = _start(model, cohort)
            st.rerun()
    elif not tables:
        st.caption("First bring in or download this model's own cohort, on the page “Your data”.")


def _start(model: Model, cohort: Path) -> Job[Path]:
    """The cohort is read as it was for this model. An earlier comparison stays until this one is whole."""
    card, out = model.card, comparison_folder(model_folder(), model.checkpoint)
    if library.in_use(out):
        raise FlowSurvError("Someone else is running this comparison. Its results will show here.")
    call = partial(
        compare, cohort, seed=card.seed, encoder=card.recipe.encoder if card.recipe else None, for_model=card.cohort
    )
    return library.reserve(process_jobs.start("Comparing", call, out, replace=True), model_folder(), cohort, out)


def missing_rate(tables: Comparison, scope: Scope) -> None:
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
            scope.show_figure(missing_rates(part, limits, scope.simulated), f"missing-in-{phase}", part)
            st.caption(f"{words} Bands are 95% intervals.")


def recovery(tables: Comparison, scope: Scope) -> None:
    if len(tables.programmes):
        _programmes(tables.programmes, scope)
    if tables.recovery.empty:
        st.info(_NOT_RUN)
        return
    st.subheader("Against other ways to fill the gap", anchor=False)
    choices = {"genes": "Genes from the slide", "slide": "Slide from the genes"}
    options: dict[str, Any] = {
        "options": list(choices),
        "format_func": choices.get,
        "required": True,
        "label_visibility": "collapsed",
    }
    lost = kept(st.segmented_control, "Recover", "recovered", "genes", **options)
    rows = tables.recovery[tables.recovery["inputs"] != lost]
    rows = rows.assign(words=[interval(*row) for row in rows[["value", "lower", "upper"]].to_numpy()])
    wide = rows.pivot_table("words", "method", "measure", aggfunc="first", sort=False)
    show_part("table", wide.filter(list(_MEASURES)).rename(columns=_MEASURES).rename_axis("Fill").reset_index())
    for covered in rows.loc[rows["measure"] == "coverage", "value"]:
        st.caption(
            f"Arrows point the better way. The flow's {BAND:.0%} band held the risk from both inputs for "
            f"{covered:.0%} of held-out patients."
        )


def _programmes(points: pd.DataFrame, scope: Scope) -> None:
    st.subheader("What the slide says about the genes", anchor=False)
    by_name = points.groupby("programme")[["measured", "recovered"]]
    agreement = by_name.apply(lambda own: own["measured"].corr(own["recovered"])).dropna().sort_values(ascending=False)
    table = agreement.round(2).rename("Correlation").rename_axis("Programme").reset_index()
    listing, chart = st.columns([2, 3], gap="medium")
    with listing:
        bar = st.column_config.ProgressColumn(format="%.2f", min_value=0, max_value=1, color=INPUT_COLOURS["slide"])
        name = table["Programme"].iloc[chosen_row(table, height=440, column_config={"Correlation": bar}) or 0]
    with chart:
        own = points[points["programme"] == name]
        st.markdown(f"**{plain(name)}**: correlation {agreement[name]:.2f}")
        figure = recovered_against_measured(own, scope.simulated)
        scope.within(programme=name).show_figure(figure, "recovered-against-measured", own)
    st.caption(
        "A programme is a set of genes that act together. Each point is a patient whom the model never saw, in "
        "standard deviations of the training patients. Where the slide tells little, the recovered values stay near "
        "zero. Click a programme to draw it."
    )


def baselines(tables: Comparison, scope: Scope) -> None:
    rows, inputs = _of_inputs(tables.scores[~tables.scores["experiment"].str.endswith("ablations")], "baseline")
    notes = {"peers": " (published run)", "hospitals": ", new hospitals"}
    _methods(rows.assign(method=rows["method"] + rows["experiment"].map(notes).fillna("")), inputs, "baselines", scope)
    if (rows["experiment"] == "hospitals").any():
        st.caption("“New hospitals” holds out whole hospitals, and is paired with FlowSurv on those folds.")
    if len(tables.cost):
        st.subheader("Cost of one prediction", anchor=False)
        cost = tables.cost.assign(parameters=tables.cost["parameters"].map("{:,}".format))
        cost["gflop"] = [f"{value:g}" if value else "under 0.001" for value in cost["gflop"]]
        show_part("table", cost.set_axis(["Method", "Stored values, one fold", f"GFLOP for {TILES:,} tiles"], axis=1))


def ablations(tables: Comparison, scope: Scope) -> None:
    scores = tables.scores
    if not (run := [name for name in _ABLATED if (scores["experiment"] == name).any()]):
        st.info(_NOT_RUN)
    for name in run:
        experiment, method = _ABLATED[name]
        ablated, whole = (
            scores["experiment"] == name,
            (scores["experiment"] == experiment) & (scores["method"] == method),
        )
        # The whole model is what its variants are paired with, whatever it is paired with among the baselines.
        rows = pd.concat(
            [scores[whole & scores["inputs"].isin(scores["inputs"][ablated])].drop(columns=_GAIN), scores[ablated]]
        )
        _methods(*_of_inputs(rows, name), name, scope, method)


def _of_inputs(scores: pd.DataFrame, key: str) -> tuple[pd.DataFrame, str]:
    """The chosen input set's rows. Those with covariates stand beside the Cox model of these alone, unpaired."""
    sets = [inputs for inputs in input_sets() if inputs in set(scores["inputs"])]
    start = sets.index(usual_set(sets))
    inputs = st.selectbox("Inputs", sets, start, inputs_label, f"{key}-inputs", width=230)
    rows = scores[(scores["inputs"] == inputs) | ~scores["inputs"].isin(sets)]
    if "+clinical" in inputs:
        rows = pd.concat([rows, scores[scores["method"] == "Clinical Cox"].drop(columns=_GAIN)])
    return rows, inputs


def _methods(rows: pd.DataFrame, inputs: str, name: str, scope: Scope, against: str = OURS) -> None:
    scope = scope.within(inputs=inputs_label(inputs))
    colours = [INPUT_COLOURS[inputs] if method.startswith(against) else GREY for method in rows["method"]]
    left, right = st.columns(2, gap="large")
    with left:
        figure = forest(
            list(rows["method"]), rows[_SCORE].to_numpy(), colours, "Held-out C-index", 0.5, scope.simulated
        )
        scope.show_figure(figure, name, rows)
    if rows["difference"].notna().any():
        with right:
            values, title = rows[_GAIN].to_numpy(), f"{against} minus the method, same patients"
            figure = forest(list(rows["method"]), values, [GREY] * len(rows), title, 0, scope.simulated)
            scope.show_figure(figure, f"{name}-paired", rows)
    st.caption("Lines are 95% intervals. A difference whose line crosses zero is within noise.")
