"""A bag: one feature vector a tile, with where the tiles lie and how they were made."""

import pickle
from dataclasses import dataclass, field, replace
from pathlib import Path

import h5py
import numpy as np
import torch

from flowsurv.atomic import new_file
from flowsurv.errors import FlowSurvError
from flowsurv.slides.recipe import Recipe

FORMAT_VERSION = 1
BAG_SUFFIXES = (".h5", ".pt")


@dataclass(frozen=True, eq=False)
class Bag:
    """`features` is [tiles, width]; `coords` [tiles, 2] and `side` are level-0 pixels, where known."""

    features: np.ndarray
    recipe: Recipe
    coords: np.ndarray | None = None
    side: int | None = None
    mpp: float | None = None
    tile_names: list[str] = field(default_factory=list)
    """For a bag made from a folder of tiles, their file names."""
    source: Path | None = None
    """The slide, folder or bag file that this was read from."""


def write_bag(bag: Bag, path: Path) -> None:
    """Write the layout that CLAM and TRIDENT read, with the recipe in attributes."""
    with new_file(path) as partial, h5py.File(partial, "w") as file:
        file.attrs["flowsurv_format"] = FORMAT_VERSION
        file.create_dataset("features", data=bag.features).attrs.update(bag.recipe.model_dump(exclude_none=True))
        if bag.coords is not None:
            facts = {"patch_size_level0": bag.side, "mpp": bag.mpp}
            coords = file.create_dataset("coords", data=bag.coords)
            coords.attrs.update({name: value for name, value in facts.items() if value is not None})
        if bag.tile_names:
            file.create_dataset("tile_names", data=bag.tile_names, dtype=h5py.string_dtype())


def read_bag(path: Path, encoder: str | None = None) -> Bag:
    """Read a `.h5` or `.pt` bag. `encoder` names what made it, for a bag that does not say."""
    try:
        bag = (_read_h5 if path.suffix.lower() == ".h5" else _read_pt)(path, Recipe(encoder=encoder or ""))
        features = np.asarray(bag.features, dtype=np.float32)
    except (OSError, RuntimeError, EOFError, ValueError, TypeError, LookupError, pickle.UnpicklingError) as error:
        raise FlowSurvError(
            f"{path.name} cannot be read as a bag: it is damaged, or holds something other than tile features. "
            "Make it again with `flowsurv embed`."
        ) from error
    if features.ndim != 2 or not features.size:
        raise FlowSurvError(
            f"{path.name} holds no tiles: its features have shape {features.shape}, not (tiles, width)."
        )
    if not np.isfinite(features).all():
        raise FlowSurvError(f"{path.name} holds features that are not finite numbers. Encode the slide again.")
    if bag.coords is not None and bag.coords.shape != (len(features), 2):
        raise FlowSurvError(f"{path.name} has {len(features)} tiles but coordinates of shape {bag.coords.shape}.")
    if not bag.recipe.encoder:
        raise FlowSurvError(f"{path.name} does not say which encoder made it. Name the encoder with --encoder.")
    if encoder and bag.recipe.encoder != encoder:
        raise FlowSurvError(f"{path.name} says that it was made with '{bag.recipe.encoder}', not '{encoder}'.")
    return replace(bag, features=features, source=path)


def _read_h5(path: Path, assumed: Recipe) -> Bag:
    with h5py.File(path, "r") as file:
        if (version := file.attrs.get("flowsurv_format", 1)) > FORMAT_VERSION:
            raise FlowSurvError(
                f"{path.name} has bag format {version}, newer than this release reads. Upgrade FlowSurv."
            )
        if "features" not in file:
            raise FlowSurvError(
                f"{path.name} has no 'features', only {', '.join(file) or 'an empty file'}. "
                "Encode the slide with `flowsurv embed`."
            )
        stated = {name: value for name, value in file["features"].attrs.items() if name in Recipe.model_fields}
        place = file["coords"].attrs if "coords" in file else {}
        return Bag(
            features=file["features"][()],
            recipe=Recipe.model_validate(assumed.model_dump() | stated),
            coords=file["coords"][()] if "coords" in file else None,
            side=int(place["patch_size_level0"]) if "patch_size_level0" in place else None,
            mpp=float(place["mpp"]) if "mpp" in place else None,
            tile_names=list(file["tile_names"].asstr()) if "tile_names" in file else [],
        )


def _read_pt(path: Path, assumed: Recipe) -> Bag:
    tensor = torch.load(path, map_location="cpu", weights_only=True)
    return Bag(torch.Tensor.detach(tensor).float().numpy(), assumed)
