"""Pictures of a bag's tiles: painted over their slide, or one by one."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from plotly.colors import sequential

from flowsurv.slides.archives import unpack
from flowsurv.slides.bags import Bag, is_bag
from flowsurv.slides.colours import tint
from flowsurv.slides.slide import Slide
from flowsurv.slides.tile_files import read_tile
from flowsurv.slides.tissue import tissue_picture

COLOURS = sequential.Viridis


def has_pictures(bag: Bag) -> bool:
    """Whether the bag's slide or tile files are at hand."""
    return bag.source is not None and not is_bag(bag.source)


def overview(bag: Bag, longest: int = 1400) -> tuple[Image.Image, float]:
    """The bag's slide, or blank glass in its place, and how many level-0 pixels each of its pixels covers."""
    if not has_pictures(bag):
        assert bag.coords is not None and bag.side is not None
        extent = np.maximum(bag.geometry.slide_size or bag.coords.max(0) + bag.side, 1)
        width, height = np.ceil(extent * longest / extent.max()).astype(int).tolist()
        return Image.new("RGB", (width, height), "white"), float(extent.max() / longest)
    assert bag.source is not None
    with Slide(bag.source, bag.mpp) as slide:
        downsample = max(slide.size) / longest
        return slide.overview(downsample), downsample


def tints(percentile: np.ndarray) -> np.ndarray:
    """The heatmap's colours as uint8 [tiles, 3]."""
    return tint(percentile / 100, COLOURS)


def heatmap(
    bag: Bag, picture: tuple[Image.Image, float], percentile: np.ndarray, marks: dict[int, str], opacity: float = 0.45
) -> Image.Image:
    """Each tile of the `overview` tinted by its percentile, and the tiles in `marks` outlined and labelled."""
    image, downsample = picture
    boxes = _boxes(bag, downsample)
    layer = np.zeros((image.height, image.width, 4), dtype=np.uint8)
    for (left, top, right, bottom), colour in zip(boxes, tints(percentile), strict=True):
        layer[top:bottom, left:right] = (*colour, 255 * opacity)
    painted = Image.alpha_composite(image.convert("RGBA"), Image.fromarray(layer)).convert("RGB")
    draw = ImageDraw.Draw(painted)
    for tile, label in marks.items():
        draw.rectangle(boxes[tile], outline="black", width=3)
        corner = boxes[tile][0] + 8, boxes[tile][1] + 4
        draw.text(corner, label, fill="white", font_size=30, stroke_width=3, stroke_fill="black")
    return painted


def tile_pictures(bag: Bag, tiles: list[int], pixels: int = 224) -> list[Image.Image]:
    """These tiles in their own colours."""
    assert bag.source is not None
    if bag.coords is None or bag.side is None:
        unpacked = unpack(bag.source)
        return [read_tile(unpacked.path / bag.tile_names[tile]).resize((pixels, pixels)) for tile in tiles]
    with Slide(bag.source, bag.mpp) as slide:
        return [slide.read(x, y, (bag.side, bag.side), (pixels, pixels)) for x, y in bag.coords[tiles].tolist()]


def tissue(bag: Bag) -> Image.Image:
    """The bag's slide with all but the tissue mask greyed, its tiles outlined, and their count."""
    assert bag.source is not None and bag.side is not None
    image, downsample = overview(bag)
    with Slide(bag.source, bag.mpp) as slide:
        mask, scale = tissue_picture(slide, bag.recipe.tile_um or bag.side * slide.mpp)
        extent = 0, 0, slide.size[0] / scale, slide.size[1] / scale
    kept = Image.fromarray(mask).transform(image.size, Image.Transform.EXTENT, extent)
    painted = Image.composite(image, Image.blend(image, Image.new("RGB", image.size, "grey"), 0.65), kept)
    draw = ImageDraw.Draw(painted)
    for box in _boxes(bag, downsample):
        draw.rectangle(box, outline="darkgreen")
    return captioned(painted, [f"Tiles (outlined): {len(bag.features):,}. What is greyed is not taken for tissue."])


def captioned(image: Image.Image, lines: Sequence[str], legend: bool = False) -> Image.Image:
    """The image above these sentences and, if asked, the heatmap's colour scale."""
    width, top = max(image.width, 700), image.height + 12
    text = [part for line in lines for part in textwrap.wrap(line.replace("µ", "u"), width // 10)]
    canvas = Image.new("RGB", (width, top + 26 * (len(text) + legend) + 8), "white")
    canvas.paste(image)
    if legend:
        canvas.paste(Image.fromarray(tints(np.linspace(0, 100, 300))[None]).resize((300, 16)), (12, top))
    for row, line in enumerate(text, start=legend):
        ImageDraw.Draw(canvas).text((12, top + 26 * row), line, fill="black", font_size=18)
    return canvas


def _boxes(bag: Bag, downsample: float) -> list[list[int]]:
    """Left, top, right and bottom of each tile, at least a pixel wide."""
    assert bag.coords is not None and bag.side is not None
    first, last = (np.rint((bag.coords + shift) / downsample).astype(int).clip(0) for shift in (0, bag.side))
    return np.hstack([first, np.maximum(last, first + 1)]).tolist()
