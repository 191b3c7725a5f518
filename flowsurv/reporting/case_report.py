"""A case's report: one printable HTML file, with no script and no link to anything outside it."""

import base64
from datetime import date

import pandas as pd
from PIL import Image

from flowsurv.errors import Wording, counted, in_python
from flowsurv.input_sets import members_of
from flowsurv.reporting.case_results import CaseResults
from flowsurv.reporting.figures.html import document
from flowsurv.reporting.figures.layers import encoded
from flowsurv.slides import overlay
from flowsurv.slides.bags import Bag


def report(review: CaseResults, inputs: str, wording: Wording = in_python) -> str:
    """Of the prediction from `inputs`, with the other input sets beside it."""
    from flowsurv.reporting.figures.static import render

    case, used = review.case, members_of(inputs)
    bags = case.slide.bags if case.slide else []
    given = {
        "slide": "; ".join(f"{bag_name(bag)} ({counted(len(bag.features), 'tile')})" for bag in bags),
        "genes": case.genes and f"sample {case.genes.sample}",
        "clinical": ", ".join(f"{name} {value}" for name, value in case.covariates.items()),
    }

    def absent(name: str) -> str:
        return "left out" if name in case.left_out else "not given, or refused" if case.refused else "not given"

    return document(
        "report.html",
        review=review,
        wording=wording,
        card=review.model.card,
        p=review.predictions[inputs],
        date=date.today().isoformat(),
        given={
            name.capitalize(): f"{words}{'' if name in used else ' (switched off)'}" if words else absent(name)
            for name, words in given.items()
            if name in review.model.card.layout.modalities
        },
        curves=_inline(render(review.curves(inputs), "svg"), "svg+xml"),
        slides=[_slide(review, inputs, index) for index in range(len(bags)) if "slide" in used],
        records=case.slide.records if case.slide and "slide" in used else [],
        colours=overlay.COLOURS,
    )


def bag_name(bag: Bag) -> str:
    return bag.source.name if bag.source else "slide"


def ranked_tiles(bag: Bag, tiles: pd.DataFrame, count: int = 10) -> pd.DataFrame:
    """The tiles that get the most attention, in words."""
    top = tiles.nlargest(count, "attention")
    table = {"Rank": range(1, len(top) + 1), "Row in the bag": top["row"]}
    if bag.tile_names:
        table = {"Rank": table["Rank"], "Tile": [bag.tile_names[tile] for tile in top["tile"]]}
    if bag.coords is not None:
        table["Position (px)"] = [f"{x}, {y}" for x, y in bag.coords[top["tile"]].tolist()]
    table |= {"Attention": top["attention"].map("{:.2%}".format), "Adds to risk": top["risk"].map("{:+z.5f}".format)}
    return pd.DataFrame(table)


def _slide(review: CaseResults, inputs: str, index: int) -> dict[str, object]:
    """The table lists the bag's own tiles, and the pictures show the finest."""
    plain_bag, bag = (slide.bags[index] for slide in (review.case.slide, review.drawn) if slide)
    tiles = review.drawing(inputs).tiles.loc[lambda rows: rows["bag"] == index]
    top, ranked = tiles.nlargest(5, "attention")["tile"].tolist(), ranked_tiles(plain_bag, review.tiles(inputs, index))
    section = {"name": bag_name(bag), "ranked": ranked, "maps": [], "tiles": []}
    if overlay.has_pictures(bag):
        section["tiles"] = [inline_jpeg(tile) for tile in overlay.tile_pictures(bag, top)]
        if bag.coords is not None and bag.mpp:
            plain, downsample = picture = overlay.overview(bag)
            marks = {tile: str(rank) for rank, tile in enumerate(top, start=1)}
            section["maps"] = [
                inline_jpeg(plain),
                inline_jpeg(overlay.heatmap(bag, picture, tiles["percentile"].to_numpy(), marks, 0.55)),
            ]
            section["width"] = f"{plain.width * downsample * bag.mpp / 1000:.1f} mm"
    return section


def inline_jpeg(image: Image.Image) -> str:
    return _inline(encoded(image, "jpeg"), "jpeg")


def _inline(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
