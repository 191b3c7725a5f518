"""Predictions as files."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from flowsurv.checkpoint.card import INTENDED_USE
from flowsurv.errors import FlowSurvError, Wording, as_lines, in_python
from flowsurv.files.atomic import new_folder
from flowsurv.files.tables import as_text
from flowsurv.prediction.case import slide_notes
from flowsurv.prediction.explain import Explanation
from flowsurv.prediction.predict import Prediction
from flowsurv.prediction.slide_input import SlideInput
from flowsurv.slides import overlay
from flowsurv.slides.sources import slide_name

_SCORES = ["attention", "percentile", "risk"]


def as_json(predictions: Sequence[Prediction], wording: Wording = in_python) -> str:
    def fields(p: Prediction) -> dict[str, object]:
        notes = [{"kind": n.kind, "severity": n.severity.name.lower(), "text": n.worded(wording)} for n in p.notes]
        return asdict(p) | {"group": p.group, "notes": notes, "warnings": as_lines(p.notes, wording)}

    return json.dumps([fields(prediction) for prediction in predictions], allow_nan=False)


def curves_table(predictions: Sequence[Prediction], wording: Wording = in_python) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            {"case_id": as_text(p.case_id), "inputs": p.inputs, "months": p.times}
            | {"survival": p.survival, "lower": p.lower, "upper": p.upper}
            | {"warnings": as_text(" ".join(as_lines(p.notes, wording)))}
        )
        for p in predictions
    )


def tiles_csv(slide: SlideInput, explanation: Explanation) -> str:
    """One row a tile of every bag. `x`, `y` and `side` are level-0 pixels, and empty where they are not known."""
    tables = []
    for index, bag in enumerate(slide.bags):
        scores = _scores(explanation, index)
        x, y = (None, None) if bag.coords is None else bag.coords.T
        place = {
            "slide": as_text(slide_name(bag.source or Path("slide"))),
            "tile": np.arange(len(scores)),
            "file": [as_text(name) for name in bag.tile_names] or None,
        }
        table = pd.DataFrame(place | {"x": x, "y": y, "side": bag.side}).astype(
            dict.fromkeys(("x", "y", "side"), "Int64")
        )
        tables.append(table.join(scores).assign(unlike_training=index in slide.unfamiliar))
    return pd.concat(tables).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def tiles_geojson(slide: SlideInput, explanation: Explanation, bag: int = 0, wording: Wording = in_python) -> str:
    """One bag's tiles as QuPath tile objects, coloured like the heatmap, with the scores as measurements."""
    chosen, scores = slide.bags[bag], _scores(explanation, bag)
    if chosen.coords is None or chosen.side is None:
        raise FlowSurvError("These tiles have no positions in pixels. Give the slide, alone or with its bag.")
    square = chosen.side * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    rings = (chosen.coords - (chosen.origin or (0, 0)))[:, None] + square
    colours = overlay.tints(scores["percentile"].to_numpy())
    measured = scores.assign(unlike_training=int(bag in slide.unfamiliar)).to_dict("records")
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {"objectType": "tile", "color": colour, "measurements": measurements},
        }
        for ring, colour, measurements in zip(rings.tolist(), colours.tolist(), measured, strict=True)
    ]
    return json.dumps(
        {"type": "FeatureCollection", "features": features, "warnings": as_lines(slide_notes(slide), wording)}
    )


def heatmap_image(
    slide: SlideInput, explanation: Explanation, bag: int = 0, wording: Wording = in_python
) -> Image.Image:
    """One bag's attention over its slide, or over blank glass, with the colour scale and the slide's warnings."""
    chosen, percentile = slide.bags[bag], _scores(explanation, bag)["percentile"].to_numpy()
    opacity = 0.45 if overlay.has_pictures(chosen) else 1
    image = overlay.heatmap(chosen, overlay.overview(chosen), percentile, {}, opacity)
    scale = f"Attention, from lowest to highest; {len(percentile):,} tiles. {INTENDED_USE}"
    return overlay.captioned(image, [scale, *as_lines(slide_notes(slide), wording)], legend=True)


def write_results(
    folder: Path,
    predictions: Sequence[Prediction],
    slide: SlideInput | None,
    explanation: Explanation | None,
    wording: Wording = in_python,
) -> None:
    """`predictions.json` and `curves.csv`; with slides, `tiles.csv`, and pictures and GeoJSON for each."""
    with new_folder(folder) as partial:
        (partial / "predictions.json").write_text(as_json(predictions, wording), encoding="utf-8")
        curves_table(predictions, wording).to_csv(partial / "curves.csv", index=False)
        if slide is None or explanation is None:
            return
        (partial / "tiles.csv").write_text(tiles_csv(slide, explanation), encoding="utf-8")
        for index, bag in enumerate(slide.bags):
            if bag.coords is None:
                continue
            heatmap_image(slide, explanation, index, wording).save(partial / f"heatmap-{index + 1}.png")
            geojson = tiles_geojson(slide, explanation, index, wording)
            (partial / f"tiles-{index + 1}.geojson").write_text(geojson, encoding="utf-8")
            if overlay.has_pictures(bag):
                overlay.tissue(bag).save(partial / f"tissue-{index + 1}.png")


def _scores(explanation: Explanation, bag: int) -> pd.DataFrame:
    if explanation.tiles.empty:
        raise FlowSurvError("This prediction did not use the slide, so its tiles have no scores.")
    return explanation.tiles.loc[explanation.tiles["bag"] == bag, _SCORES].reset_index(drop=True)
