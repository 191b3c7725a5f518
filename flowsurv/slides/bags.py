"""A bag: one feature vector a tile, with where the tiles lie and how they were made."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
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
from flowsurv.slides.bag_h5 import FORMAT_VERSION, BagFile, as_attributes, as_geometry, open_h5
from flowsurv.slides.damage import UNREADABLE
from flowsurv.slides.encoders.presets import standard_name
from flowsurv.slides.feature_checks import check_features
from flowsurv.slides.geometry import Geometry
from flowsurv.slides.pickles import load_array
from flowsurv.slides.recipe import Recipe
from flowsurv.slides.sources import slide_name

BAG_SUFFIXES = (".h5", ".pt")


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
    windows: np.ndarray | None = None
    """From `hipt`, features [tiles, rows, columns, width] for the cells of each tile. Cells of glass hold zeros."""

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
            windows=None if self.windows is None else self.windows[rows],
        )

    def fine(self) -> Self | None:
        """The cells as a bag of their own, if there are any. It is for drawing: no model learned from such bags."""
        if self.windows is None or self.geometry is None:
            return None
        drawn = np.any(self.windows, axis=-1)
        return replace(self, features=self.windows[drawn], geometry=self.geometry.cells(drawn), windows=None)


BagSource = Bag | str | Path | ArrayLike | torch.Tensor
"""A bag, its file, or its features [tiles, width] as an array, a tensor or a DataFrame."""


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in BAG_SUFFIXES


def write_bag(bag: Bag, path: str | Path) -> None:
    """Write the layout that CLAM and TRIDENT read, with the recipe in attributes."""
    stream_bag(bag, [(slice(None), bag.features)], lambda: bag.windows, Path(path))


def stream_bag(
    bag: Bag,
    parts: Iterable[tuple[Any, np.ndarray]],
    windows: Callable[[], np.ndarray | None],
    path: Path,
    notes: Mapping[str, object] | None = None,
) -> None:
    """Write a bag whose features arrive as (ascending rows, their values), and whose windows are known after them.

    `notes` become root attributes.
    """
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
        if bag.geometry:
            file.create_dataset("coords", data=bag.geometry.coords).attrs.update(as_attributes(bag.geometry))
        if (cells := windows()) is not None:
            file.create_dataset("windows", data=cells, fletcher32=True)
        if bag.tile_names:
            file.create_dataset("tile_names", data=bag.tile_names, dtype=h5py.string_dtype())
        file.attrs["flowsurv_crc32"] = BagFile(file, {}, bag.tile_names).checksum(file["features"])


def read_bag(path: str | Path, encoder: str | None = None) -> Bag:
    """Read a bag from FlowSurv, CLAM, TRIDENT or STAMP. `encoder` names what made it, for a bag that does not say."""
    with _reading(path := Path(path)):
        maker = standard_name(encoder or "")
        bag = _read_h5(path, maker) if path.suffix.lower() == ".h5" else Bag(load_array(path), Recipe(encoder=maker))
    return as_bag(replace(bag, source=path), encoder)


def as_bag(source: BagSource, encoder: str | None = None) -> Bag:
    """A checked bag with float32 features. `encoder` names what made it, for one that does not say."""
    if isinstance(source, str | Path):
        return read_bag(Path(source), encoder)
    encoder = standard_name(encoder or "")
    bag = source if isinstance(source, Bag) else Bag(np.empty(0), Recipe(encoder=encoder))
    name, features = bag.file_name, _float32(bag.features if bag is source else source, bag.file_name)
    check_features(features, name)
    if bag.windows is not None:
        check_features(bag.windows.reshape(-1, bag.windows.shape[-1]), name)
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
    with _reading(path), open_h5(path) as stored:
        stored.verify(features := stored.array("features"))
        return len(features), {name: value for node in stored.attributes.values() for name, value in node.items()}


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


def _read_h5(path: Path, encoder: str) -> Bag:
    with open_h5(path) as stored:
        file, attributes, names = stored.file, stored.attributes, stored.names
        if (name := next((name for name in ("features", "feats") if name in file), None)) is None:
            raise FlowSurvError(
                f"{path.name} has no 'features', only {', '.join(file) or 'an empty file'}. Encode its slide first."
            )
        stored.verify(features := stored.array(name)[()])
        coords = _rows(stored.array("coords")[()].astype(np.float64)) if "coords" in file else None
        is_ours = "flowsurv_crc32" in attributes["/"]  # Features that were changed on purpose outdate the windows.
        windows = stored.array("windows")[()].astype(np.float32) if is_ours and "windows" in file else None
    root, stated, place = attributes["/"], attributes[name], attributes.get("coords", {})
    if windows is not None and (windows.ndim != 4 or windows.shape[::3] != features.shape):
        raise ValueError("the windows are not those of the tiles")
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
    geometry = None if coords is None else as_geometry(coords, place)
    return Bag(features, recipe, geometry, names, weights=stated.get("weights", ""), windows=windows)
