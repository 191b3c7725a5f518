"""A case's slides, tile folders or bags, as bags that fit a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowsurv.checkpoint import Checkpoint
from flowsurv.errors import FlowSurvError
from flowsurv.progress import Progress, silent
from flowsurv.slides.bags import BAG_SUFFIXES, Bag, read_bag
from flowsurv.slides.embed import embed
from flowsurv.slides.encoders import ENCODERS
from flowsurv.slides.recipe import Recipe


@dataclass(frozen=True, eq=False)
class SlideInput:
    """One patient's bags. `names` are those of the files, which may carry the patient's id."""

    bags: list[Bag]
    names: list[str]
    warnings: list[str]

    @property
    def features(self) -> np.ndarray:
        return self.bags[0].features if len(self.bags) == 1 else np.concatenate([bag.features for bag in self.bags])


def read_slides(
    model: Checkpoint,
    paths: Sequence[Path],
    mpp: float | None = None,
    region: Path | None = None,
    encoder: str | None = None,
    progress: Progress = silent,
) -> SlideInput:
    """Slides and tile folders are encoded as the model's training slides were; bags are checked against that."""
    card, recipe = model.card, model.card.recipe
    if recipe is None:
        raise FlowSurvError("This model was trained without slides, so it cannot take one.")
    for path in paths:
        if not path.exists():
            raise FlowSurvError(f"There is no slide, folder or bag {path}.")
    if region is not None and (len(paths) != 1 or paths[0].is_dir() or _is_bag(paths[0])):
        raise FlowSurvError("A region applies to one slide file, not to several, to a folder of tiles or to a bag.")

    bags, names, warnings = [], [], []
    for path in paths:
        bag = read_bag(path, encoder) if _is_bag(path) else embed(path, _for_raw(recipe), mpp, region, progress)
        if bag.recipe.conflicts(recipe) or bag.features.shape[1] != card.layout.tile_features:
            raise FlowSurvError(
                f"{path.name} was made with {bag.recipe} ({bag.features.shape[1]} values a tile), but this model "
                f"needs {recipe} ({card.layout.tile_features} values)."
            )
        if recipe.complete and not bag.recipe.complete:
            warnings.append(f"{path.name} does not record its tile size and stain handling. The model needs {recipe}.")
        if path.is_dir() and mpp is None:
            warnings.append(f"Each image in {path.name} is taken as one {recipe.tile_um:g} µm tile.")
        if card.cohort.tumour_tiles_only and not bag.tile_names and region is None:
            warnings.append(
                "This model saw only tumour tiles, and all of this slide's tissue was used. "
                "Outline the tumour (QuPath, GeoJSON) and give it as the region."
            )
        bags.append(bag)
        names += [path.resolve().stem, *bag.tile_names[:1]]
    return SlideInput(bags, names, list(dict.fromkeys(warnings)))


def _is_bag(path: Path) -> bool:
    return path.suffix.lower() in BAG_SUFFIXES


def _for_raw(recipe: Recipe) -> Recipe:
    if recipe.encoder not in ENCODERS or not recipe.complete:
        raise FlowSurvError(
            f"This model takes slides only as bags of '{recipe.encoder}' features (.h5 or .pt), which this release "
            "cannot make. Give a bag, or use genes alone. The model tcga-coadread takes raw slides."
        )
    return recipe
