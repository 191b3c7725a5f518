"""The pictures that the viewer lays over a slide, each with the tiles that rank highest in it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from plotly.colors import sequential

from flowsurv.dashboard.deepzoom import DeepZoom
from flowsurv.dashboard.resources import Resource
from flowsurv.dashboard.workspace import Workspace
from flowsurv.reporting.case_results import CaseResults
from flowsurv.reporting.figures.layers import encoded, signed_shares
from flowsurv.reporting.figures.style import SIGNED
from flowsurv.slides import overlay
from flowsurv.slides.colours import tint
from flowsurv.slides.geometry import Geometry

Layer = dict[str, object]

_TISSUE = "#009E73"
_PROGRAMME = sequential.Magma
_THUMBNAIL = (160, 160)
_TOP = 5


class _Map(NamedTuple):
    name: str
    shares: ArrayLike
    """Each tile's place on the colour scale, from 0 to 1, which also ranks the tiles."""
    colours: Sequence[str]
    ends: tuple[str, str]
    most: str
    """What the top tiles have the most of."""


class Layers:
    """A picture is painted when the browser first asks for it, and is served for as long as this lasts."""

    def __init__(self, space: Workspace, zoom: DeepZoom) -> None:
        self._space, self._zoom = space, zoom
        self._pictures: dict[Hashable, Resource] = {}

    def tissue(self, tile_um: float) -> Layer:
        url = self._url(
            "tissue", lambda: overlay.indexed(self._zoom.tissue(tile_um), tint(np.zeros(1), [_TISSUE])), "png"
        )
        box = [0, 0, *self._zoom.size]
        return {"name": "Tissue", "url": url, "box": box, "ends": ["Tissue", ""], "colours": [_TISSUE] * 2}

    def of(self, results: CaseResults, inputs: str, index: int) -> list[Layer]:
        """The layers of one of the case's slides, for the prediction from these inputs."""
        if not results.drawn or not (tiles := results.drawn.bags[index].geometry):
            return []
        drawing = results.drawing(inputs)
        scores = drawing.tiles[drawing.tiles["bag"] == index]
        maps = [
            _Map("Attention", scores["percentile"] / 100, overlay.COLOURS, ("Least attention", "Most"), "attention"),
            _Map("Risk", signed_shares(scores["risk"].to_numpy()), SIGNED, ("Lowers risk", "Raises it"), "risk"),
        ]
        layers = [self._layer(inputs, tiles, one) for one in maps]
        for name, shares in drawing.tile_programmes.reindex(scores.index).items():
            shown = _Map(f"programme {name}", shares.rank(pct=True), _PROGRAMME, ("Least", "Most"), str(name))
            note = f"{name}, as the model reads it from the slide. Such maps are not validated on real tissue."
            layers.append(self._layer(inputs, tiles, shown) | {"programme": name, "note": note})
        return layers

    def _layer(self, inputs: str, tiles: Geometry, shown: _Map) -> Layer:
        side, shares, top = tiles.side, np.asarray(shown.shares), []
        for x, y in tiles.coords[np.argsort(-shares, kind="stable")[:_TOP]].tolist():
            url = self._url((x, y), partial(self._zoom.read, x, y, (side, side), _THUMBNAIL), "jpeg")
            top.append({"x": x, "y": y, "side": side, "url": url})
        return {
            "name": shown.name,
            "url": self._url((inputs, shown.name), lambda: overlay.paint(tiles, shares, shown.colours).image, "png"),
            "box": overlay.box_of(tiles),
            "colours": shown.colours,
            "ends": shown.ends,
            "top": top,
            "caption": f"Most {shown.most}, of {len(shares):,} tiles. Click one to go there.",
        }

    def _url(self, key: Hashable, make: Callable[[], Image.Image], kind: str) -> str:
        made = self._space.publish(lambda: encoded(make(), kind), f"image/{kind}")
        return self._pictures.setdefault(key, made).url
