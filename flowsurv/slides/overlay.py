"""Pictures of a bag's tiles: painted over their slide, or one by one."""

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from plotly.colors import sequential

from flowsurv.slides.bags import BAG_SUFFIXES, Bag
from flowsurv.slides.slide import Slide
from flowsurv.slides.tile_files import read_tile

COLOURS = sequential.Viridis


def has_pictures(bag: Bag) -> bool:
    """Whether the bag's slide or tile files are at hand."""
    return bag.source is not None and bag.source.suffix.lower() not in BAG_SUFFIXES


def overview(bag: Bag, longest: int = 1400) -> tuple[Image.Image, float]:
    """The bag's slide, and how many level-0 pixels each of its pixels covers."""
    assert bag.source is not None
    with Slide(bag.source, bag.mpp) as slide:
        downsample = max(slide.size) / longest
        return slide.overview(downsample), downsample


def heatmap(
    bag: Bag, picture: tuple[Image.Image, float], percentile: np.ndarray, marks: dict[int, str], opacity: float = 0.45
) -> Image.Image:
    """Each tile of the `overview` tinted by its percentile, and the tiles in `marks` outlined and labelled."""
    assert bag.coords is not None and bag.side is not None
    image, downsample = picture
    stops = np.array([ImageColor.getrgb(colour) for colour in COLOURS])
    tints = np.stack([np.interp(percentile, np.linspace(0, 100, len(stops)), channel) for channel in stops.T], 1)
    boxes = np.rint(np.hstack([bag.coords, bag.coords + bag.side]) / downsample).astype(int).tolist()
    layer = np.zeros((image.height, image.width, 4), dtype=np.uint8)
    for (left, top, right, bottom), tint in zip(boxes, tints, strict=True):
        layer[top:bottom, left:right] = (*tint, 255 * opacity)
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
        return [read_tile(bag.source / bag.tile_names[tile]).resize((pixels, pixels)) for tile in tiles]
    with Slide(bag.source, bag.mpp) as slide:
        return [slide.read(x, y, (bag.side, bag.side), (pixels, pixels)) for x, y in bag.coords[tiles].tolist()]
