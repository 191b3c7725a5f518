"""`flowsurv embed`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from flowsurv.cli.console import as_flag, note, progress_bars
from flowsurv.cli.options import Scheduler, Workers
from flowsurv.runtime.progress import silent


def embed(
    slides: Annotated[
        list[Path], typer.Argument(metavar="SLIDE...", help="Slides, folders of slides, or folders of tiles.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each <slide name>.h5 goes.")],
    encoder: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="resnet50, hipt, uni, uni2, virchow, virchow2, h-optimus-0, h-optimus-1, phikon, phikon-v2, midnight, "
            "a timm model or a Hugging Face repository.",
        ),
    ] = "resnet50",
    mpp: Annotated[
        float | None, typer.Option(help="Microns per pixel, where the slides lack it or have it wrong.")
    ] = None,
    tile_um: Annotated[float | None, typer.Option(help="Tile width in microns. Default: the encoder's.")] = None,
    stain: Annotated[
        Literal["macenko", "none"] | None, typer.Option(help="Stain normalisation. Default: the encoder's.")
    ] = None,
    tissue: Annotated[bool, typer.Option("--tissue", help="Also draw each slide's mask, in DIR/tissue.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Encode slides into bags. Run it again to finish an interrupted run: finished slides are skipped."""
    from flowsurv.slides.embed_many import Order, collect, embed_all
    from flowsurv.slides.encoders.presets import recipe_for
    from flowsurv.slides.encoders.weights import download_notice

    order = Order(out.absolute(), recipe_for(encoder, tile_um, stain), mpp, tissue)
    if (workers or scheduler) and (notice := download_notice(order.recipe.encoder)):
        note(notice)
    slides = collect(slides, order)
    counts: Counter[str] = Counter()
    failures = []
    with progress_bars() as progress:
        overall = progress if len(slides) > 1 else silent
        overall("Slides", 0, len(slides))
        for done, outcome in enumerate(embed_all(slides, order, workers, scheduler, progress, as_flag), start=1):
            counts[outcome.status] += 1
            if outcome.status == "failed":
                failures.append(outcome)
            result = "failed" if outcome.status == "failed" else f"{outcome.status}, tiles: {outcome.tiles:,}"
            print(f"[{done}/{len(slides)}] {outcome.slide.name}: {result}", flush=True)
            overall("Slides", done, len(slides))
    print(f"{counts['encoded']} encoded, {counts['skipped']} skipped, {counts['failed']} failed. Bags are in {out}.")
    for outcome in failures:
        note(outcome.reason if outcome.slide.name in outcome.reason else f"{outcome.slide}: {outcome.reason}")
    if failures:
        raise typer.Exit(1)
