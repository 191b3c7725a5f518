"""What the Case page's board is given: the slide, and for each input set where to fetch its result and explanation."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from flowsurv.dashboard.case_controls import remaining
from flowsurv.dashboard.case_given import Given
from flowsurv.dashboard.case_layers import Layers
from flowsurv.dashboard.case_region import add_outline
from flowsurv.dashboard.deepzoom import TILE, DeepZoom
from flowsurv.dashboard.open_case import OpenCase
from flowsurv.dashboard.session import workspace
from flowsurv.dashboard.widgets import component
from flowsurv.errors import FlowSurvError
from flowsurv.input_sets import input_sets, members_of
from flowsurv.reporting.case_report import inline_jpeg, ranked_tiles
from flowsurv.reporting.case_results import CaseResults
from flowsurv.reporting.figures.html import part
from flowsurv.reporting.figures.marks import line
from flowsurv.reporting.figures.style import INK
from flowsurv.slides import overlay
from flowsurv.slides.recipe import Recipe

_ALL_OFF = "Every input is switched off. Switch one on to see a prediction."
_ALL_LEFT_OUT = "Every measured gene is left out, so nothing remains to predict from. Put a gene group back."
_SOON = "A provisional result follows shortly. To encode less, draw a region around the tumour."


def show_board(
    opened: OpenCase,
    given: Given,
    results: CaseResults | None,
    on: str,
    provisional: bool,
    recipe: Recipe | None,
    on_region: Callable[[], None],
) -> None:
    """Until the slide has tiles in the results, the viewer shows it bare."""
    zoom = _zoom(opened, given, results)
    key = (results, zoom, given.shown, tuple(given.regions), provisional)
    board = opened.remembered("board", key, lambda: _Board(given, results, zoom, provisional, recipe))

    def drawn() -> None:
        """An outline belongs to the slide that it was drawn on, which another tab may have replaced."""
        outline = st.session_state["board"].region
        if zoom and outline and outline["slide"] == _address(zoom) and zoom.token in opened.slides:
            add_outline(opened, given.shown, zoom.origin, outline["ring"])
        on_region()

    component("case")(key="board", data=board.data | {"inputs": on}, on_region_change=drawn)


def _zoom(opened: OpenCase, given: Given, results: CaseResults | None) -> DeepZoom | None:
    if results and results.case.slide:
        bag = results.case.slide.bags[given.shown]
        return opened.deep_zoom(bag.pictures, bag.mpp) if bag.pictures and bag.geometry else None
    with suppress(FlowSurvError):  # Reading the slide gives the same refusal.
        if given.slides and (picture := given.slides[given.shown].picture):
            return opened.deep_zoom(picture, given.mpp)
    return None


def _address(zoom: DeepZoom) -> str:
    return f"/api/slides/{zoom.token}"


class _Board:
    """One case's results on one slide. Everything is made when the browser asks for it, and lasts as long as this."""

    def __init__(
        self, given: Given, results: CaseResults | None, zoom: DeepZoom | None, provisional: bool, recipe: Recipe | None
    ) -> None:
        self._given, self._provisional, self._space = given, provisional, workspace()
        self._layers = Layers(self._space, zoom) if zoom else None
        self._held: list[object] = []
        modalities = members_of(results.whole.inputs) if results else []
        self.data: dict[str, Any] = {
            "modalities": modalities,
            "views": {on: self._view(results, on) for on in input_sets(modalities) if results},
            "provisional": provisional,
            "hasSlide": bool(zoom or (results and results.case.slide)),
            "message": _ALL_OFF if results else _SOON * provisional,
            "outcome": given.outcome.words if given.outcome and results else "",
            "slide": None,
        }
        if zoom and self._layers:
            self.data["slide"] = {
                **{"url": _address(zoom), "size": zoom.size, "tile": TILE, "mpp": zoom.mpp},
                "region": given.regions[given.shown].rings(zoom.origin),
                "layers": [self._layers.tissue(recipe.tile_um)] if recipe and recipe.tile_um else [],
            }

    def _view(self, results: CaseResults, on: str) -> dict[str, str]:
        if not (inputs := remaining(results, on)):
            return {"message": _ALL_LEFT_OUT}
        return {
            "result": self._json(partial(self._result, results, inputs)),
            "explanation": self._json(partial(self._explanation, results, inputs)),
        }

    def _result(self, results: CaseResults, inputs: str) -> dict[str, object]:
        prediction, card, figure = results.predictions[inputs], results.model.card, results.curves(inputs)
        # The page has already shown each refusal, with its remedy.
        prediction = replace(prediction, notes=[note for note in prediction.notes if note.kind != "refused-input"])
        if (outcome := self._given.outcome) and outcome.months <= prediction.times[-1]:
            line(figure, [outcome.months] * 2, [0, 1], "Known outcome", "", color=INK, width=1.5, dash="dash")
        return {
            "headline": part("headline", prediction, card, self._provisional, self._given.controls),
            "basis": part("basis", prediction, card),
            "figure": json.loads(figure.to_json()),
        }

    def _explanation(self, results: CaseResults, inputs: str) -> dict[str, object]:
        answer: dict[str, object] = {"details": part("details", results, inputs)}
        if "slide" not in inputs or results.case.slide is None:
            return answer
        if self._layers:
            return answer | {"layers": self._layers.of(results, inputs, self._given.shown)}
        bag, tiles = results.case.slide.bags[self._given.shown], results.tiles(inputs, self._given.shown)
        top = tiles.nlargest(5, "attention")["tile"].tolist()
        pictures = [inline_jpeg(tile) for tile in overlay.tile_pictures(bag, top)] if bag.pictures else []
        return answer | {"ranked": part("ranked", ranked_tiles(bag, tiles), len(tiles), pictures, bool(bag.geometry))}

    def _json(self, make: Callable[[], object]) -> str:
        self._held.append(resource := self._space.publish(lambda: json.dumps(make()), "application/json"))
        return resource.url
