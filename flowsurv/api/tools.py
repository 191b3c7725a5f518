"""What the commands do beside predicting and studying: list the models, encode many slides and save a figure."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from flowsurv.checkpoint.catalogue import shipped_models
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_file
from flowsurv.runtime.progress import Progress, silent

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def models() -> pd.DataFrame:
    """The shipped models by name, with a column of held-out C-indexes for each input set. No weights are loaded."""
    rows = [asdict(model) for model in shipped_models()]
    for row in rows:
        row |= {inputs: score["value"] for inputs, score in row.pop("c_index").items() if score}
    return pd.DataFrame(rows).set_index("name")


def embed_slides(
    slides: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    encoder: str = "resnet50",
    mpp: float | None = None,
    tile_um: float | None = None,
    stain: Literal["macenko", "none"] | None = None,
    tissue: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Write a bag for each slide into `out`, as `flowsurv embed` does. Finished slides are skipped.

    The table has each slide's `status` (encoded, skipped or failed), its number of `tiles`, and a failure's `reason`.
    """
    from flowsurv.slides.embed_many import Order, collect, embed_all  # Predicting from bags needs none of this.
    from flowsurv.slides.encoders.presets import recipe_for

    order = Order(Path(out).absolute(), recipe_for(encoder, tile_um, stain), mpp, tissue)
    found = collect([Path(path) for path in ([slides] if isinstance(slides, str | Path) else slides)], order)
    return pd.DataFrame([vars(outcome) for outcome in embed_all(found, order, workers, scheduler, progress)])


def save_figure(figure: "Figure", path: str | Path) -> None:
    """Write one of FlowSurv's figures as SVG, PDF or PNG, by the file's suffix. No browser is needed."""
    from flowsurv.reporting.figures.static import render  # Matplotlib is slow to import.

    if (kind := Path(path).suffix.lower().removeprefix(".")) not in ("svg", "pdf", "png"):
        raise FlowSurvError(f"A figure's file must end in .svg, .pdf or .png, unlike {Path(path).name}.")
    with new_file(Path(path)) as partial:
        partial.write_bytes(render(figure, kind))
