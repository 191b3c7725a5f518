"""Pictures of a bag's tiles: painted over their slide, or one by one."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from plotly.colors import sequential

from flowsurv.errors import FlowSurvError
from flowsurv.slides.archives import unpack
from flowsurv.slides.bags import Bag
from flowsurv.slides.colours import tint
from flowsurv.slides.geometry import Geometry
from flowsurv.slides.slide import Slide
from flowsurv.slides.tile_files import read_tile
from flowsurv.slides.tissue import tissue_picture

COLOURS = sequential.Viridis
_LONGEST = 3072
_FINEST = 16
"""Picture pixels along a tile's side."""


@dataclass(frozen=True)
class Layer:
    """A picture that is clear where there is no tile. `box` is its left, top, width and height on the slide."""

    image: Image.Image
    box: list[float]


def paint(tiles: Geometry, shares: np.ndarray, colours: Sequence[str] = COLOURS) -> Layer:
    """Each tile in the colour of its share, from 0 to 1. Where tiles overlap, their shares are averaged."""
    corners, cells, _ = _grid(tiles)
    size = corners.max(0) + cells
    total, count = np.zeros((2, *size[::-1]), np.float32)
    for (x, y), share in zip(corners.tolist(), shares.clip(0, 1).tolist(), strict=True):
        total[y : y + cells, x : x + cells] += share
        count[y : y + cells, x : x + cells] += 1
    index = np.where(count > 0, 1.5 + 254 * total / count.clip(1), 0)
    return Layer(indexed(index, tint(np.linspace(0, 1, 255), colours)), box_of(tiles))


def box_of(tiles: Geometry) -> list[float]:
    """The `box` of every layer that is painted on these tiles."""
    corners, cells, pixel = _grid(tiles)
    return [*tiles.coords.min(0).tolist(), *((corners.max(0) + cells) * pixel).tolist()]


def _grid(tiles: Geometry) -> tuple[np.ndarray, int, float]:
    """The tiles' corners and their side in a layer's pixels, and how many of the slide's pixels each of those spans."""
    extent = np.ptp(tiles.coords, axis=0).max()
    cells = int(np.clip(_LONGEST * tiles.side // (extent + tiles.side), 1, _FINEST))
    pixel = max(tiles.side / cells, extent / _LONGEST)
    return np.rint((tiles.coords - tiles.coords.min(0)) / pixel).astype(int), cells, pixel


def indexed(index: np.ndarray, palette: np.ndarray) -> Image.Image:
    """A picture in which 0 is clear, and 1 is the first colour of the palette."""
    image = Image.fromarray(index.astype(np.uint8))
    image.putpalette(bytes(3) + palette.tobytes())
    image.info["transparency"] = 0
    return image


def has_pictures(bag: Bag) -> bool:
    """Whether the bag's slide or tile files are at hand."""
    return bag.pictures is not None


def overview(bag: Bag, longest: int = 1400) -> tuple[Image.Image, float]:
    """The bag's slide, or blank glass in its place, and how many of the slide's pixels each of its pixels covers."""
    tiles = _placed(bag)
    if bag.pictures is None:
        extent = np.maximum(tiles.slide_size or tiles.coords.max(0) + tiles.side, 1)
        width, height = np.ceil(extent * longest / extent.max()).astype(int).tolist()
        return Image.new("RGB", (width, height), "white"), float(extent.max() / longest)
    with Slide(bag.pictures, tiles.mpp) as slide:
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
    layer = paint(_placed(bag), percentile / 100)
    left, top, width, _ = layer.box
    scale = layer.image.width / width
    extent = (np.array([0, 0, *image.size]) * downsample - (left, top, left, top)) * scale
    tinted = layer.image.convert("RGBA").transform(image.size, Image.Transform.EXTENT, extent.tolist())
    painted = Image.composite(Image.blend(image, tinted.convert("RGB"), opacity), image, tinted)
    draw, boxes = ImageDraw.Draw(painted), _boxes(_placed(bag), downsample)
    for tile, label in marks.items():
        draw.rectangle(boxes[tile], outline="black", width=3)
        corner = boxes[tile][0] + 8, boxes[tile][1] + 4
        draw.text(corner, label, fill="white", font_size=30, stroke_width=3, stroke_fill="black")
    return painted


def tile_pictures(bag: Bag, rows: list[int], pixels: int = 224) -> list[Image.Image]:
    """These tiles in their own colours."""
    if (tiles := bag.geometry) is None:
        unpacked = unpack(_pictures(bag))
        return [read_tile(unpacked.path / bag.tile_names[row]).resize((pixels, pixels)) for row in rows]
    with Slide(_pictures(bag), tiles.mpp) as slide:
        return [slide.read(x, y, (tiles.side, tiles.side), (pixels, pixels)) for x, y in tiles.coords[rows].tolist()]


def tissue(bag: Bag) -> Image.Image:
    """The bag's slide with all but the tissue mask greyed, its tiles outlined, and their count."""
    tiles, (image, downsample) = _placed(bag), overview(bag)
    with Slide(_pictures(bag), tiles.mpp) as slide:
        mask, scale = tissue_picture(slide, bag.recipe.tile_um or tiles.side * slide.mpp)
        extent = 0, 0, slide.size[0] / scale, slide.size[1] / scale
    kept = Image.fromarray(mask).transform(image.size, Image.Transform.EXTENT, extent)
    painted = Image.composite(image, Image.blend(image, Image.new("RGB", image.size, "grey"), 0.65), kept)
    draw = ImageDraw.Draw(painted)
    for box in _boxes(tiles, downsample):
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


def _placed(bag: Bag) -> Geometry:
    if bag.geometry is None:
        raise FlowSurvError(f"{bag.file_name} does not say where its tiles lie, so they cannot be drawn.")
    return bag.geometry


def _pictures(bag: Bag) -> Path:
    if bag.pictures is None:
        raise FlowSurvError(f"{bag.file_name} holds no pictures. Give the slide that it was made from as well.")
    return bag.pictures


def _boxes(tiles: Geometry, downsample: float) -> list[list[int]]:
    """Left, top, right and bottom of each tile, at least a pixel wide."""
    first, last = (np.rint((tiles.coords + shift) / downsample).astype(int).clip(0) for shift in (0, tiles.side))
    return np.hstack([first, np.maximum(last, first + 1)]).tolist()
