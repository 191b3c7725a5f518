"""What the Case page's board is given: the slide, and for each input set where to fetch its result and explanation."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st
from PIL import Image

from flowsurv.dashboard.case_inputs import Given
from flowsurv.dashboard.case_region import add_outline, outlines
from flowsurv.dashboard.deepzoom import TILE, DeepZoom
from flowsurv.dashboard.resources import Resource
from flowsurv.dashboard.session import workspace
from flowsurv.dashboard.widgets import component
from flowsurv.dashboard.workspace import Workspace
from flowsurv.errors import FlowSurvError
from flowsurv.input_sets import members_of
from flowsurv.reporting.case_report import bag_name, inline_jpeg, ranked_tiles
from flowsurv.reporting.case_results import Review
from flowsurv.reporting.figures.html import part
from flowsurv.reporting.figures.layers import TileGrid, encoded, mask_picture, signed_shares
from flowsurv.reporting.figures.style import SIGNED
from flowsurv.slides import overlay
from flowsurv.slides.bags import Bag, is_bag
from flowsurv.slides.recipe import Recipe

_TISSUE = "#009E73"
_THUMBNAIL = (160, 160)


def show_board(given: Given, review: Review | None, inputs: str, provisional: bool, recipe: Recipe | None) -> None:
    """Until the slide has tiles in the review, the viewer shows it bare."""
    space = workspace()
    bags = review.case.slide.bags if review and review.case.slide else []
    scans = [path for path in given.slides if not is_bag(path)]
    names = [bag_name(bag) for bag in bags] or [path.name for path in scans]
    index, zoom = 0, None
    if len(names) > 1:
        words = [f"Slide {number} of {len(names)}: {name}" for number, name in enumerate(names, start=1)]
        index = words.index(st.selectbox("Slide to show", words, label_visibility="collapsed"))
    if bags:
        bag = bags[index]
        if bag.source and bag.coords is not None and overlay.has_pictures(bag):
            zoom = space.deep_zoom(bag.source, bag.mpp)
    elif scans:
        with suppress(FlowSurvError):  # Reading the slide gives the same refusal.
            zoom = space.deep_zoom(scans[index], given.mpp)

    key = (review, zoom, index, provisional)
    board = space.remembered("board", key, lambda: _Board(space, review, zoom, index, provisional))
    data: dict[str, Any] = {
        "modalities": members_of(review.case.inputs) if review else [],
        "views": board.views,
        "inputs": inputs,
        "slide": None,
    }
    data |= {"provisional": provisional, "hasSlide": bool(bags or zoom), "message": _message(review, provisional)}
    if zoom:
        data["slide"] = {"url": f"/api/slides/{zoom.token}", "size": zoom.size, "tile": TILE, "mpp": zoom.mpp}
        data["slide"] |= {"drawable": len(names) == 1, "region": outlines(given.region, zoom)}
        data["slide"]["layers"] = [board.tissue_layer(recipe.tile_um)] if recipe and recipe.tile_um else []
    ring = component("case")(key="board", data=data, on_region_change=lambda: None).region
    if zoom and ring is not None:
        add_outline(given.region, zoom, ring)
        st.rerun()


def _message(review: Review | None, provisional: bool) -> str:
    """What stands in the place of the curves when there are none."""
    if review:
        return "Every input is switched off. Switch one on to see a prediction."
    return "A provisional result follows shortly. To encode less, draw a region around the tumour." * provisional


class _Board:
    """One review of one slide. Everything is made when the browser asks for it, and lasts as long as this does."""

    def __init__(
        self, space: Workspace, review: Review | None, zoom: DeepZoom | None, index: int, provisional: bool
    ) -> None:
        self._space, self._zoom, self._index, self._provisional = space, zoom, index, provisional
        self._resources: dict[object, Resource] = {}
        self.views = {
            inputs: {
                "result": self._json(partial(self._result, review, inputs)),
                "explanation": self._json(partial(self._explanation, review, inputs)),
            }
            for inputs in (review.predictions if review else ())
            if review
        }

    def tissue_layer(self, tile_um: float) -> dict[str, object]:
        zoom = self._zoom
        assert zoom is not None
        url = self._picture("tissue", lambda: mask_picture(zoom.tissue(tile_um), _TISSUE), "png")
        return {
            "name": "Tissue",
            "url": url,
            "box": [0, 0, *zoom.size],
            "ends": ["Tissue", ""],
            "colours": [_TISSUE] * 2,
        }

    def _result(self, review: Review, inputs: str) -> dict[str, object]:
        prediction = review.predictions[inputs]
        return {
            "headline": part("headline", prediction, review.model.card, self._provisional),
            "basis": part("basis", prediction, review.model.card),
            "figure": json.loads(review.curves(inputs).to_json()),
        }

    def _explanation(self, review: Review, inputs: str) -> dict[str, object]:
        answer: dict[str, object] = {"details": part("details", review, inputs)}
        if "slide" not in inputs or review.case.slide is None:
            return answer
        bag, tiles = review.case.slide.bags[self._index], review.tiles(inputs, self._index)
        if self._zoom:
            return answer | {"layers": self._layers(self._zoom, bag, tiles, inputs)}
        top = tiles.nlargest(5, "attention")["tile"].tolist()
        pictures = [inline_jpeg(tile) for tile in overlay.tile_pictures(bag, top)] if overlay.has_pictures(bag) else []
        return answer | {
            "ranked": part("ranked", ranked_tiles(bag, tiles), len(tiles), pictures, bag.coords is not None)
        }

    def _layers(self, zoom: DeepZoom, bag: Bag, tiles: pd.DataFrame, inputs: str) -> list[dict[str, object]]:
        assert bag.coords is not None and bag.side is not None
        side, grid, layers = bag.side, TileGrid(bag.coords, bag.side), []
        for column, ends, shares, colours in (
            ("attention", ["Least attention", "Most"], tiles["percentile"].to_numpy() / 100, overlay.COLOURS),
            ("risk", ["Lowers risk", "Raises it"], signed_shares(tiles["risk"].to_numpy()), SIGNED),
        ):
            url = self._picture((inputs, column), partial(grid.paint, tiles["tile"].to_numpy(), shares, colours), "png")
            top = [
                {"x": x, "y": y, "side": side}
                | {"url": self._picture((x, y), partial(zoom.read, x, y, (side, side), _THUMBNAIL), "jpeg")}
                for x, y in bag.coords[tiles.nlargest(5, column)["tile"]].tolist()
            ]
            words = {"ends": ends, "caption": f"Most {column}, of {len(tiles):,} tiles. Click one to go there."}
            layers.append(
                {"name": column.capitalize(), "url": url, "box": grid.box, "colours": colours, "top": top} | words
            )
        return layers

    def _json(self, make: Callable[[], object]) -> str:
        return self._url(make, lambda: json.dumps(make()), "application/json")

    def _picture(self, key: object, make: Callable[[], Image.Image], kind: str) -> str:
        return self._url(key, lambda: encoded(make(), kind), f"image/{kind}")

    def _url(self, key: object, make: Callable[[], str | bytes], media_type: str) -> str:
        return self._resources.setdefault(key, self._space.publish(make, media_type)).url
