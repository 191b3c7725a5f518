"""Paint a simulated H&E section: stroma, glands, lymphocytes and one planted lesion."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw

MPP = 1.0
_STAINS = np.array([[0.65, 0.85, 0.33], [0.10, 0.85, 0.38]])
_DEPTH = 100
"""Stored units for one unit of optical density."""


@dataclass(frozen=True)
class Section:
    image: Image.Image
    lesion: list[tuple[float, float]]
    """The planted region's outline, in pixels."""


def paint_section(rng: np.random.Generator, size: tuple[int, int], severity: float, glands: float) -> Section:
    """`severity` (0 to 1) enlarges the lesion and its nuclei. `glands` (0 to 1) changes only the tissue around it."""
    width, height = size
    centre = np.array(size) / 2
    tissue = _fill(size, _blob(rng, centre, centre * 0.9, 0.06))
    outline = _blob(rng, centre * rng.uniform(0.65, 1.35, 2), centre * (0.33 + 0.15 * severity), 0.14)
    lesion = _fill(size, outline) & tissue
    around = tissue & ~lesion

    fibres = 0.6 * _noise(rng, size, (26, 3)) + 0.4 * _noise(rng, size, (5, 4))
    eosin = (np.clip(fibres * 110 - 8, 2, 255) * tissue).astype(np.uint8)
    eosin[lesion] = eosin[lesion] // 3 + 28
    blue = (tissue * np.uint8(6) + lesion * np.uint8(22)).astype(np.uint8)

    def scatter(per_mm2: float, where: np.ndarray) -> np.ndarray:
        points = rng.integers(0, (height, width), (int(per_mm2 * width * height * MPP**2 / 1e6), 2))
        return points[where[points[:, 0], points[:, 1]]]

    _stamp(rng, blue, scatter(700, around), (5, 1.6), 120)
    centres = scatter(70, around & (_noise(rng, size, (420, 420)) < 0.25 + 0.5 * glands))
    turn = np.linspace(0, 2 * np.pi, 26, endpoint=False)
    ring = 29 * np.stack([np.sin(turn), np.cos(turn)], axis=1)
    _stamp(rng, eosin, centres, (35, 35), 62)
    _stamp(rng, blue, centres, (35, 35), 20)
    _stamp(
        rng, blue, (centres[:, None] + ring + rng.normal(0, 1, (len(centres), 26, 2))).reshape(-1, 2), (3.4, 2.6), 135
    )
    for plane in (eosin, blue):
        _stamp(rng, plane, centres, (16, 11), 1)
    _stamp(rng, blue, scatter(9000, around & (_noise(rng, size, (200, 200)) > 0.9)), (2.6, 2.6), 175)
    for stretch in (0.8, 1, 1.25):
        radius = (3.6 + 4 * severity) * stretch
        _stamp(rng, blue, scatter(800, lesion), (radius, radius * 0.75), 105 + 50 * severity)

    blue = np.minimum(blue * (0.7 + 0.6 * _noise(rng, size, (2, 2))), 255).astype(np.uint8)
    levels = np.stack(np.meshgrid(np.arange(256), np.arange(256), indexing="ij"), axis=-1).reshape(-1, 2) / _DEPTH
    palette = (246 * np.exp(-(levels * rng.uniform(0.85, 1.15, 2)) @ _STAINS)).astype(np.uint8)
    return Section(Image.fromarray(palette.take(blue.astype(np.uint16) * 256 + eosin, axis=0)), outline)


def write_pyramid(image: Image.Image, path: Path, mpp: float = MPP, description: str = "Simulated") -> None:
    """A tiled JPEG TIFF with a level every factor of four, which OpenSlide reads."""
    with tifffile.TiffWriter(path) as file:
        for factor in (1, 4, 16):
            file.write(
                np.asarray(image.reduce(factor)),
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 75},
                resolution=(1e4 / (mpp * factor),) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(factor > 1),
                description=description,
                metadata=None,
            )


def _blob(rng: np.random.Generator, centre: np.ndarray, radii: np.ndarray, rough: float) -> list[tuple[float, float]]:
    turn = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    waves = np.arange(2, 9)[:, None]
    radius = 1 + rough * (np.sin(waves * turn + rng.uniform(0, 2 * np.pi, waves.shape)) * 1.5 / waves).sum(0)
    points = centre + radii * radius[:, None] * np.stack([np.cos(turn), np.sin(turn)], axis=1)
    return [(x, y) for x, y in points.round(1).tolist()]


def _fill(size: tuple[int, int], outline: list[tuple[float, float]]) -> np.ndarray:
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).polygon(outline, fill=1)
    return np.asarray(mask) > 0


def _noise(rng: np.random.Generator, size: tuple[int, int], grain: tuple[int, int]) -> np.ndarray:
    """Smooth noise from 0 to 1, with features `grain` pixels wide and high."""
    coarse = rng.integers(0, 256, (size[1] // grain[1] + 2, size[0] // grain[0] + 2), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)) / np.float32(255)


def _ellipse(axes: tuple[float, float], angle: float) -> np.ndarray:
    reach = int(max(axes)) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return np.argwhere((along / axes[0]) ** 2 + (across / axes[1]) ** 2 <= 1) - reach


def _stamp(
    rng: np.random.Generator, plane: np.ndarray, centres: np.ndarray, axes: tuple[float, float], depth: float
) -> None:
    """Draw an ellipse at each (y, x), in one of six directions and at a depth near `depth`."""
    for turn, group in enumerate(np.array_split(centres.astype(int), 6)):
        y, x = np.moveaxis(group[:, None] + _ellipse(axes, turn * np.pi / 6), -1, 0)
        plane[y.clip(0, plane.shape[0] - 1), x.clip(0, plane.shape[1] - 1)] = depth * rng.uniform(
            0.8, 1.2, (len(group), 1)
        )
