"""Predictions as files."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from flowsurv.atomic import new_folder
from flowsurv.explain import Explanation
from flowsurv.intake.slides import SlideInput
from flowsurv.predict import Prediction
from flowsurv.slides import overlay
from flowsurv.tables import as_text


def as_json(predictions: Sequence[Prediction]) -> str:
    return json.dumps([asdict(prediction) for prediction in predictions])


def curves_table(predictions: Sequence[Prediction]) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            {"case_id": as_text(p.case_id), "inputs": p.inputs, "months": p.times}
            | {"survival": p.survival, "lower": p.lower, "upper": p.upper, "warnings": as_text(" ".join(p.warnings))}
        )
        for p in predictions
    )


def write_results(
    folder: Path, predictions: Sequence[Prediction], slide: SlideInput | None, explanation: Explanation | None
) -> None:
    """`predictions.json` and `curves.csv`; with a slide, also `heatmap-N.png`."""
    with new_folder(folder) as partial:
        (partial / "predictions.json").write_text(as_json(predictions), encoding="utf-8")
        curves_table(predictions).to_csv(partial / "curves.csv", index=False)
        if slide is None or explanation is None:
            return
        for index, bag in enumerate(slide.bags):
            if overlay.has_pictures(bag) and bag.coords is not None:
                percentile = explanation.tiles.loc[explanation.tiles["bag"] == index, "percentile"].to_numpy()
                overlay.heatmap(bag, overlay.overview(bag), percentile, {}).save(partial / f"heatmap-{index + 1}.png")
