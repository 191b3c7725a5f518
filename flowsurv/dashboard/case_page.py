"""The Case page: one patient's curves and heatmap, with each modality on a switch."""

import streamlit as st

from flowsurv.api import Model
from flowsurv.dashboard.case_inputs import gather_case, remembered
from flowsurv.dashboard.figures import case_curves
from flowsurv.dashboard.models import current_model, show_card
from flowsurv.dashboard.text import inputs_label, plain
from flowsurv.input_sets import input_sets, members_of, set_name
from flowsurv.intake.case import Case
from flowsurv.predict import Prediction, Predictor
from flowsurv.slides import overlay


def show() -> None:
    model = current_model()
    case = gather_case(model)
    if case is None:
        st.subheader(plain(model.card.cohort.title))
        st.info("Give a slide, a gene profile or both in the sidebar. For an example, choose the simulated model.")
        show_card(model)
        return

    with st.container(horizontal=True, vertical_alignment="center", gap="large"):
        st.subheader(plain(case.case_id), width="content", anchor=False)
        inputs = set_name([name for name in members_of(case.inputs) if st.toggle(name.capitalize(), True)])
    if not inputs:
        st.info("Every input is switched off. Switch one on to see a prediction.")
        return
    predictions = remembered("predictions", case, lambda: _predict_all(model, case))
    shown = predictions[inputs]
    for warning in shown.warnings:
        st.warning(plain(warning), icon=":material/info:")

    _figures(shown)
    curves, slide = st.columns(2, gap="large")
    with curves:
        others = [prediction for prediction in predictions.values() if prediction is not shown]
        figure = case_curves(shown, others, model.checkpoint.patients, model.card.cohort.simulated)
        st.plotly_chart(figure, key="curves", config={"displayModeBar": False})
        recovered = f"; the {shown.recovered} input is recovered by the flows" if shown.recovered else ""
        st.markdown(
            f"**{inputs_label(inputs)}**{recovered}. Held-out C-index with these inputs: "
            f"{model.card.scores[inputs].c_index or 'not estimable'}; chance is 0.5."
        )
        st.caption(
            "Survival under the training cohort's treatment. The band shows how far the ensemble's models disagree and "
            "how far a missing input could move the curve. It is not a confidence interval."
        )
    with slide:
        if "slide" in members_of(inputs):
            _heatmap(model, case, inputs)
        else:
            st.info("No slide is in use, so there is no heatmap.")
    show_card(model)


def _predict_all(model: Model, case: Case) -> dict[str, Prediction]:
    predictor = Predictor(model.checkpoint, [case])
    return {inputs: predictor.predict(inputs)[0] for inputs in input_sets(members_of(case.inputs))}


def _figures(prediction: Prediction) -> None:
    median = prediction.median
    values = {"Risk percentile": f"{prediction.percentile:.0f}"}
    for year in (1, 3, 5):
        alive = prediction.at(12 * year)
        values[f"{year}-year survival"] = "no follow-up" if alive is None else f"{alive:.0%}"
    values["Median survival"] = f"> {prediction.times[-1]:.0f} mo" if median is None else f"{median:.0f} mo"
    for column, (label, value) in zip(st.columns(len(values)), values.items(), strict=True):
        column.metric(label, value)


def _heatmap(model: Model, case: Case, inputs: str) -> None:
    assert case.slide is not None
    bag = case.slide.bags[0]
    explanation = remembered(f"explanation {inputs}", case, lambda: model.explain(case, inputs))
    top = explanation.top_tiles()
    if not overlay.has_pictures(bag):
        st.markdown("A bag has no picture to draw on. These tiles get the most attention:")
        st.table(top[["tile", "attention"]].rename(columns=str.capitalize).set_axis(range(1, len(top) + 1)))
        return
    if bag.coords is not None:
        picture = remembered("overview", bag, lambda: overlay.overview(bag))
        marks = {tile: str(rank) for rank, tile in enumerate(top["tile"], start=1)}
        painted = overlay.heatmap(bag, picture, explanation.tiles["percentile"].to_numpy(), marks)
        with st.container(key="heatmap", horizontal_alignment="center"):
            st.image(painted, output_format="JPEG")
            st.html(
                "<style>.st-key-heatmap img {max-height: 380px; object-fit: contain}</style>"
                '<div style="display:flex;gap:.6em;align-items:center;font-size:.85em">Attention: lowest'
                f'<div style="flex:1;height:.7em;background:linear-gradient(90deg,{",".join(overlay.COLOURS)})"></div>'
                f"highest of {len(bag.features)} tiles</div>"
            )
    with st.container(key="top-tiles"):
        tiles = overlay.tile_pictures(bag, list(top["tile"]))
        for rank, (column, tile) in enumerate(zip(st.columns(5), tiles, strict=False), start=1):
            column.image(tile, caption=f"Top {rank}", width="stretch")
