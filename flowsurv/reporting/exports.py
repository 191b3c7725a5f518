"""Predictions as files."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from flowsurv.checkpoint.card import INTENDED_USE
from flowsurv.errors import FlowSurvError, Wording, as_lines, counted, in_python
from flowsurv.files.atomic import new_folder
from flowsurv.files.tables import as_text
from flowsurv.prediction.explain import Explanation
from flowsurv.prediction.results import Prediction, Predictions
from flowsurv.prediction.slide_input import SlideInput
from flowsurv.slides import overlay

_SCORES = ["attention", "percentile", "risk"]


def as_json(
    predictions: Sequence[Prediction], wording: Wording = in_python, explanation: Explanation | None = None
) -> str:
    """The `explanation` of the one case that the predictions are of adds its programmes to those from its slide."""
    table = pd.DataFrame() if explanation is None else explanation.programmes.round(4).reset_index()
    programmes = table.astype(object).where(table.notna(), None).to_dict("records")

    def fields(p: Prediction) -> dict[str, object]:
        notes = [{"kind": n.kind, "severity": n.severity.name.lower(), "text": n.worded(wording)} for n in p.notes]
        return vars(p) | {
            "gene_coverage": p.gene_coverage and asdict(p.gene_coverage),
            "programmes": programmes if "slide" in p.inputs else [],
            "group": p.group,
            "median": p.median,
            "notes": notes,
            "warnings": as_lines(p.notes, wording),
        }

    return json.dumps([fields(prediction) for prediction in predictions], allow_nan=False)


def scores_csv(predictions: Predictions, wording: Wording = in_python) -> str:
    """One row a patient. A value that does not exist is an empty cell."""
    table = predictions.to_frame(wording)
    guarded = {name: table[name].map(as_text) for name in ("case_id", "warnings")}
    return table.assign(**guarded).to_csv(index=False, lineterminator="\n")


def curves_table(predictions: Sequence[Prediction], wording: Wording = in_python) -> pd.DataFrame:
    table = Predictions(predictions).curves()
    of_rows = np.repeat(np.arange(len(predictions)), [len(p.times) for p in predictions])
    texts = [(as_text(p.case_id), as_text(" ".join(as_lines(p.notes, wording)))) for p in predictions]
    return table.assign(**pd.DataFrame(texts, columns=["case_id", "warnings"]).iloc[of_rows].set_axis(table.index))


def programmes_csv(explanation: Explanation) -> str:
    """One row a gene programme. `measured` is empty without genes."""
    return explanation.programmes.rename(index=as_text).to_csv(float_format="%.4f", lineterminator="\n")


def tiles_csv(slide: SlideInput, explanation: Explanation) -> str:
    """One row a tile of every bag. `x`, `y` and `side` are level-0 pixels, and empty where they are not known."""
    tables = []
    for index, bag in enumerate(slide.bags):
        scores = _scores(explanation, index)
        x, y, side = (*tiles.coords.T, tiles.side) if (tiles := bag.geometry) else (None, None, None)
        place = {
            "slide": as_text(bag.name),
            "tile": np.arange(len(scores)),
            "file": [as_text(name) for name in bag.tile_names] or None,
        }
        table = pd.DataFrame(place | {"x": x, "y": y, "side": side}).astype(dict.fromkeys(("x", "y", "side"), "Int64"))
        table = table.join(scores).assign(unlike_training=index in slide.unfamiliar)
        tables.append(table.join(_shares(explanation, index)))
    return pd.concat(tables).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def tiles_geojson(slide: SlideInput, explanation: Explanation, bag: int = 0, wording: Wording = in_python) -> str:
    """One bag's tiles as QuPath tile objects, coloured like the heatmap, with the scores as measurements."""
    tiles, scores = slide.bags[bag].geometry, _scores(explanation, bag)
    if tiles is None:
        raise FlowSurvError("These tiles have no positions in pixels. Give the slide, alone or with its bag.")
    square = tiles.side * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    rings = (tiles.coords - (tiles.origin or (0, 0)))[:, None] + square
    colours = overlay.tints(scores["percentile"].to_numpy())
    measured = scores.assign(unlike_training=int(bag in slide.unfamiliar)).join(_shares(explanation, bag))
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {"objectType": "tile", "color": colour, "measurements": measurements},
        }
        for ring, colour, measurements in zip(
            rings.tolist(), colours.tolist(), measured.to_dict("records"), strict=True
        )
    ]
    return json.dumps({"type": "FeatureCollection", "features": features, "warnings": as_lines(slide.notes, wording)})


def heatmap_image(
    slide: SlideInput, explanation: Explanation, bag: int = 0, wording: Wording = in_python
) -> Image.Image:
    """One bag's attention over its slide, or over blank glass, with the colour scale and the slide's warnings."""
    chosen, percentile = slide.bags[bag], _scores(explanation, bag)["percentile"].to_numpy()
    opacity = 0.45 if overlay.has_pictures(chosen) else 1
    image = overlay.heatmap(chosen, overlay.overview(chosen), percentile, {}, opacity)
    scale = f"Attention, from lowest to highest; {counted(len(percentile), 'tile')}. {INTENDED_USE}"
    return overlay.captioned(image, [scale, *as_lines(slide.notes, wording)], legend=True)


def write_results(
    folder: Path,
    predictions: Predictions,
    slide: SlideInput | None = None,
    explanation: Explanation | None = None,
    wording: Wording = in_python,
    of_cells: Explanation | None = None,
) -> None:
    """`scores.csv`, `predictions.json` and `curves.csv`. One case's explanation adds the files of its tiles.

    With `of_cells`, the explanation of `slide.fine()`, the maps are drawn from that.
    """
    with new_folder(folder) as partial:
        for name, content in _files(predictions, slide, explanation, of_cells, wording):
            if isinstance(content, str):
                (partial / name).write_text(content, encoding="utf-8")
            else:
                content.save(partial / name)


def _files(
    predictions: Predictions,
    slide: SlideInput | None,
    explanation: Explanation | None,
    of_cells: Explanation | None,
    wording: Wording,
) -> Iterator[tuple[str, str | Image.Image]]:
    yield "scores.csv", scores_csv(predictions, wording)
    yield "predictions.json", as_json(predictions, wording, explanation)
    if predictions:
        yield "curves.csv", curves_table(predictions, wording).to_csv(index=False, lineterminator="\n")
    if slide is None or explanation is None:
        return
    if len(explanation.programmes):
        yield "programmes.csv", programmes_csv(explanation)
    yield "tiles.csv", tiles_csv(slide, explanation)
    drawn = (slide.fine(), of_cells) if of_cells else (slide, explanation)
    for index, bag in enumerate(slide.bags):
        if bag.geometry:
            yield f"heatmap-{index + 1}.png", heatmap_image(*drawn, index, wording)
            yield f"tiles-{index + 1}.geojson", tiles_geojson(*drawn, index, wording)
            if overlay.has_pictures(bag):
                yield f"tissue-{index + 1}.png", overlay.tissue(bag)


def _shares(explanation: Explanation, bag: int) -> pd.DataFrame:
    """A column for each programme, with the share that each of one bag's tiles has in its score."""
    shares = explanation.tile_programmes.reindex(explanation.tiles.index)[explanation.tiles["bag"] == bag]
    return shares.add_prefix("share: ").reset_index(drop=True)


def _scores(explanation: Explanation, bag: int) -> pd.DataFrame:
    if explanation.tiles.empty:
        raise FlowSurvError("This prediction did not use the slide, so its tiles have no scores.")
    return explanation.tiles.loc[explanation.tiles["bag"] == bag, _SCORES].reset_index(drop=True)
