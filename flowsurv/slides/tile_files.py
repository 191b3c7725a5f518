"""Tiles that are already cut, one image file each."""

import warnings
from pathlib import Path

from PIL import ExifTags, Image

from flowsurv.errors import FlowSurvError

TILE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
MAX_TILE_PIXELS = 4096
_FORMATS = ["PNG", "JPEG", "TIFF"]


def list_tiles(folder: Path) -> list[Path]:
    """The image files directly in a folder, by name."""
    files = sorted(
        path for path in folder.iterdir() if path.suffix.lower() in TILE_SUFFIXES and not path.name.startswith(".")
    )
    if not files:
        raise FlowSurvError(f"The folder {folder.name} holds no tiles (PNG, JPEG or TIFF files).")
    return files


def looks_like_tile(path: Path) -> bool:
    """Whether a file is a small square picture. A TIFF that is stored in tiles is a slide, however small."""
    try:
        # Pillow warns about large or damaged files, which are reported when they are opened as slides.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            return _tile_sized(image) and ExifTags.Base.TileWidth not in getattr(image, "tag_v2", ())
    except (OSError, Image.DecompressionBombError):
        return False


def read_tile(path: Path) -> Image.Image:
    """One square tile as RGB on white."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if not _tile_sized(image):
                raise FlowSurvError(
                    f"{path.name} is {image.width} × {image.height} px, which is not a tile: those are square and "
                    f"at most {MAX_TILE_PIXELS} px wide. If it is a slide, give the file, not its folder."
                )
            return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise FlowSurvError(f"The tile {path.name} cannot be read as an image. Remove it or copy it again.") from error


def _tile_sized(image: Image.Image) -> bool:
    return max(image.size) <= min(MAX_TILE_PIXELS, 1.1 * min(image.size))
