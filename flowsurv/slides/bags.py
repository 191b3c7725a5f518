"""A bag: one feature vector a tile, with where the tiles lie and how they were made."""

import math
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
import torch
from numpy.typing import ArrayLike

from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.atomic import new_file
from flowsurv.files.size_limits import check_expansion
from flowsurv.slides.bag_text import own_dataset, read_text_parts
from flowsurv.slides.damage import UNREADABLE
from flowsurv.slides.encoders.presets import standard_name
from flowsurv.slides.feature_checks import check_features
from flowsurv.slides.geometry import Geometry
from flowsurv.slides.pickles import MAX_BYTES, load_saved
from flowsurv.slides.recipe import Recipe
from flowsurv.slides.sources import slide_name

FORMAT_VERSION = 1
BAG_SUFFIXES = (".h5", ".pt")
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Bag:
    """`features` is [tiles, width]."""

    features: np.ndarray
    recipe: Recipe
    geometry: Geometry | None = None
    """Where the tiles lie, if that is known."""
    tile_names: list[str] = field(default_factory=list)
    """For a bag made from a folder of tiles, their file names."""
    source: Path | None = None
    """The slide, folder or bag file that this was read from."""
    coords_um: np.ndarray | None = None
    """Positions in microns, as STAMP gives them. They become the geometry once the slide's resolution is known."""
    weights: str = ""
    """A hash of the encoder's weights, if they were not the published ones."""

    @property
    def coords(self) -> np.ndarray | None:
        """The tiles' top-left corners [tiles, 2] in full-resolution pixels, if they are known."""
        return self.geometry.coords if self.geometry else None

    @property
    def side(self) -> int | None:
        return self.geometry.side if self.geometry else None

    @property
    def mpp(self) -> float | None:
        return self.geometry.mpp if self.geometry else None

    @property
    def origin(self) -> tuple[int, int] | None:
        return self.geometry.origin if self.geometry else None

    @property
    def name(self) -> str:
        """The slide's name, without a suffix."""
        return slide_name(self.source) if self.source else "The slide"

    @property
    def file_name(self) -> str:
        return self.source.name if self.source else "The bag"

    @property
    def names(self) -> list[str]:
        """The names that may carry the patient's id."""
        return [*([self.name] if self.source else []), *self.tile_names[:1]]

    @property
    def pictures(self) -> Path | None:
        """The slide or the folder of tiles, if it is at hand."""
        return self.source if self.source and not is_bag(self.source) else None

    def take(self, rows: np.ndarray) -> Self:
        """The bag of these tiles alone."""
        return replace(
            self,
            features=self.features[rows],
            geometry=self.geometry and self.geometry.take(rows),
            coords_um=None if self.coords_um is None else self.coords_um[rows],
            tile_names=np.array(self.tile_names)[rows].tolist() if self.tile_names else [],
        )


BagSource = Bag | str | Path | ArrayLike | torch.Tensor
"""A bag, its file, or its features [tiles, width] as an array, a tensor or a DataFrame."""


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in BAG_SUFFIXES


def write_bag(bag: Bag, path: str | Path) -> None:
    """Write the layout that CLAM and TRIDENT read, with the recipe in attributes."""
    stream_bag(bag, [(slice(None), bag.features)], Path(path))


def stream_bag(
    bag: Bag, parts: Iterable[tuple[Any, np.ndarray]], path: Path, notes: Mapping[str, object] | None = None
) -> None:
    """Write a bag whose features arrive as (ascending rows, their values). `notes` become root attributes."""
    with (
        new_file(path, "unfinished") as partial,
        partial.open("w+b") as raw,
        h5py.File(raw, "w", libver=("v108", "v108")) as file,  # From 1.8 on, HDF5's own records have checksums.
    ):
        file.attrs.update({"flowsurv_format": FORMAT_VERSION, **(notes or {})})
        for rows, values in parts:
            file.require_dataset("features", (len(bag.features), values.shape[1]), values.dtype)[rows] = values
        file["features"].attrs.update(bag.recipe.model_dump(exclude_none=True))
        if bag.weights:
            file["features"].attrs["weights"] = bag.weights
        if tiles := bag.geometry:
            width, height = tiles.slide_size or (None, None)
            place: dict[str, object] = {
                "patch_size_level0": None if tiles.side_is_guessed else tiles.side,
                "origin": tiles.origin,
            }
            place |= {"mpp": tiles.mpp, "file_mpp": tiles.file_mpp, "level0_width": width, "level0_height": height}
            coords = file.create_dataset("coords", data=tiles.coords)
            coords.attrs.update({name: value for name, value in place.items() if value is not None})
        if bag.tile_names:
            file.create_dataset("tile_names", data=bag.tile_names, dtype=h5py.string_dtype())
        file.attrs["flowsurv_crc32"] = _checksum(file, file["features"], bag.tile_names)


def read_bag(path: str | Path, encoder: str | None = None) -> Bag:
    """Read a bag from FlowSurv, CLAM, TRIDENT or STAMP. `encoder` names what made it, for a bag that does not say."""
    with _reading(path := Path(path)):
        bag = (_read_h5 if path.suffix.lower() == ".h5" else _read_pt)(path, standard_name(encoder or ""))
    return as_bag(replace(bag, source=path), encoder)


def as_bag(source: BagSource, encoder: str | None = None) -> Bag:
    """A checked bag with float32 features. `encoder` names what made it, for one that does not say."""
    if isinstance(source, str | Path):
        return read_bag(Path(source), encoder)
    encoder = standard_name(encoder or "")
    bag = source if isinstance(source, Bag) else Bag(np.empty(0), Recipe(encoder=encoder))
    name, features = bag.file_name, _float32(bag.features if bag is source else source, bag.file_name)
    check_features(features, name)
    for coords in (bag.coords, bag.coords_um):
        if coords is not None and coords.shape != (len(features), 2):
            raise FlowSurvError(f"{name} has {len(features)} tiles but coordinates of shape {coords.shape}.")
    if not bag.recipe.encoder:
        raise FlowSurvError(
            f"{name} does not say which encoder made it.",
            kind="unnamed-encoder",
            option=Option("encoder"),
            remedy="Name the encoder with {option}.",
        )
    if encoder and bag.recipe.encoder != encoder:
        raise FlowSurvError(f"{name} says that it was made with '{bag.recipe.encoder}', not '{encoder}'.")
    return replace(bag, features=features)


def _float32(values: Any, name: str) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().float().cpu().numpy()
    try:
        with np.errstate(over="ignore"):  # What overflows is refused as not finite.
            return _rows(np.require(values, np.float32, ["C", "W", "E"]))
    except (TypeError, ValueError) as error:
        raise FlowSurvError(f"{name} is not a table of numbers with one row a tile.") from error


def _rows(values: np.ndarray) -> np.ndarray:
    """[1, tiles, width], as a loader with a batch of one saves it, or [tiles, 1, width], as [tiles, width]."""
    return values.reshape(-1, values.shape[2]) if values.ndim == 3 and values.size and 1 in values.shape[:2] else values


def inspect_bag(path: Path) -> tuple[int, dict[str, Any]]:
    """The number of tiles in a sound `.h5` bag, and all its attributes. Its features are not held in memory."""
    with _reading(path), _open_h5(path) as (file, attributes, names):
        _verify(file, attributes["/"], features := _dataset(file, "features"), names)
        return len(features), {name: value for node in attributes.values() for name, value in node.items()}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise FlowSurvError(
            f"{path.name} cannot be read as a bag: it is damaged, or holds something other than tile features. "
            "Remove it, and encode its slide again.",
            kind="damaged-bag",
        ) from error


@contextmanager
def _open_h5(path: Path) -> Iterator[tuple[h5py.File, dict[str, dict[str, Any]], list[str]]]:
    """The file, its nodes' attributes and its tiles' names. No other text may be read from it here."""
    attributes, names = read_text_parts(path)
    if (version := attributes["/"].get("flowsurv_format", 1)) > FORMAT_VERSION:
        raise FlowSurvError(
            f"{path.name} has bag format {version}; this release reads up to {FORMAT_VERSION}. Upgrade FlowSurv."
        )
    with h5py.File(path, "r") as file:
        yield file, attributes, names


def _checksum(file: h5py.File, features: np.ndarray | h5py.Dataset, names: list[str]) -> int:
    """Of the features, the positions and the tiles' names. HDF5's own would need chunks, which are slow to fill."""
    total = 0
    for start in range(0, len(features), _ROWS_AT_ONCE):
        total = zlib.crc32(features[start : start + _ROWS_AT_ONCE].data, total)
    if "coords" in file:
        total = zlib.crc32(_dataset(file, "coords")[()].data, total)
    return zlib.crc32("".join(names).encode(), total)


def _verify(file: h5py.File, root: dict[str, Any], features: np.ndarray | h5py.Dataset, names: list[str]) -> None:
    if "flowsurv_crc32" in root and root["flowsurv_crc32"] != _checksum(file, features, names):
        raise FlowSurvError(
            f"{Path(file.filename).name} is damaged: it fails its checksum. Remove it, and encode its slide again. "
            "If you changed it on purpose, delete its attribute flowsurv_crc32.",
            kind="damaged-bag",
        )


def _read_h5(path: Path, encoder: str) -> Bag:
    with _open_h5(path) as (file, attributes, names):
        if (name := next((name for name in ("features", "feats") if name in file), None)) is None:
            raise FlowSurvError(
                f"{path.name} has no 'features', only {', '.join(file) or 'an empty file'}. Encode its slide first."
            )
        features, root, stated = _dataset(file, name)[()], attributes["/"], attributes[name]
        _verify(file, root, features, names)
        coords = _rows(_dataset(file, "coords")[()].astype(np.float64)) if "coords" in file else None
    place = attributes.get("coords", {})
    if (coords is not None and not (np.abs(coords) < 2**31).all()) or any(Path(name).name != name for name in names):
        raise ValueError("the tiles are not on a slide or in its folder")
    if name == "feats":
        # Older releases of STAMP append a hash of their code to the extractor's name.
        maker = re.sub(r"-[0-9a-f]{8}$", "", root.get("extractor", encoder))
        recipe = Recipe(encoder=standard_name(maker), tile_um=root.get("tile_size_um", root.get("tile_size")))
        return Bag(features, recipe, coords_um=coords if recipe.tile_um else None)

    tile_um = stated.get("tile_um")
    if tile_um is None and {"patch_size", "target_magnification"} <= place.keys():
        tile_um = place["patch_size"] * 10 / place["target_magnification"]  # TRIDENT; 10× is 1 µm/px.
    recipe = Recipe(encoder=standard_name(stated.get("encoder", encoder)), tile_um=tile_um, stain=stated.get("stain"))
    geometry = None if coords is None else _geometry(np.rint(coords).astype(np.int64), place)
    return Bag(features, recipe, geometry, names, weights=stated.get("weights", ""))


def _geometry(coords: np.ndarray, place: dict[str, Any]) -> Geometry:
    side = place.get("patch_size_level0")
    if side is None and {"patch_size", "downsample"} <= place.keys():
        side = place["patch_size"] * place["downsample"][0]  # CLAM.
    return replace(
        Geometry(coords, round(side)) if side and side >= 1 else Geometry.of_grid(coords),
        mpp=float(place["mpp"]) if "mpp" in place else None,
        file_mpp=float(place["file_mpp"]) if "file_mpp" in place else None,
        slide_size=(int(place["level0_width"]), int(place["level0_height"])) if "level0_width" in place else None,
        origin=(int(place["origin"][0]), int(place["origin"][1])) if "origin" in place else None,
    )


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    if (data := own_dataset(file, name)).dtype.kind not in "fiub":
        raise TypeError("not an array of numbers")
    values = max(data.size, math.prod(data.chunks or ()))  # A chunk is unpacked whole, and may exceed its array.
    check_expansion(Path(file.filename), values * max(4, data.dtype.itemsize), MAX_BYTES)
    return data


def _read_pt(path: Path, encoder: str) -> Bag:
    saved = load_saved(path)
    if not isinstance(saved, torch.Tensor | np.ndarray):
        raise TypeError("not an array of features")
    check_expansion(path, 4 * math.prod(saved.shape), MAX_BYTES)  # One stored value can stand for any number.
    return Bag(torch.as_tensor(saved).detach().float().numpy(), Recipe(encoder=encoder))
