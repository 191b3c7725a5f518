"""`flowsurv embed`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from flowsurv.cli.console import progress_bars
from flowsurv.errors import FlowSurvError


def embed(
    slides: Annotated[list[Path], typer.Argument(metavar="SLIDE...", help="Slides, or folders of tiles.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each <slide name>.h5 goes.")],
    encoder: Annotated[str, typer.Option(metavar="NAME")] = "resnet50",
    mpp: Annotated[
        float | None, typer.Option(help="Microns per pixel, where the slides lack it or have it wrong.")
    ] = None,
    tile_um: Annotated[float, typer.Option(help="Tile width in microns.")] = 256,
    stain: Annotated[Literal["macenko", "none"], typer.Option(help="Stain normalisation.")] = "macenko",
) -> None:
    """Encode slides into bags. The defaults make bags that the shipped resnet50 models take."""
    from flowsurv.slides import embed as embedding
    from flowsurv.slides.bags import write_bag
    from flowsurv.slides.recipe import Recipe

    targets = [out / f"{slide.resolve().name if slide.is_dir() else slide.stem}.h5" for slide in slides]
    for target in targets:
        if target.exists() or targets.count(target) > 1:
            raise FlowSurvError(f"{target} would be overwritten. Choose another folder, or rename the slide.")
    for slide, target in zip(slides, targets, strict=True):
        with progress_bars() as progress:
            bag = embedding.embed(slide, Recipe(encoder=encoder, tile_um=tile_um, stain=stain), mpp, progress=progress)
        write_bag(bag, target)
        print(f"{target}: {len(bag.features)} tiles")
