"""A case's slides, tile folders or bags, as bags that fit a model."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import UNTRUSTWORTHY, FlowSurvError
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.bags import Bag, is_bag, read_bag
from flowsurv.slides.embed import embed_together
from flowsurv.slides.placement import grid_step, in_pixels, on_slide
from flowsurv.slides.recipe import NOMINAL, Recipe
from flowsurv.slides.region import tiles_inside
from flowsurv.slides.sources import bag_stems, slide_name
from flowsurv.slides.tiles import open_tiles

MIN_AREA_MM2 = 0.15
"""The least tissue that gets a curve: three tiles of 256 µm."""


@dataclass(frozen=True, eq=False)
class SlideInput:
    """One patient's bags. `names` are those of the files, which may carry the patient's id."""

    bags: list[Bag]
    names: list[str]
    warnings: list[str]
    unfamiliar: list[int] = field(default_factory=list)
    """Which of the bags are unlike the model's training slides."""

    @property
    def features(self) -> np.ndarray:
        parts = [np.ascontiguousarray(bag.features, np.float32) for bag in self.bags]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def read_slides(
    model: Checkpoint,
    paths: Sequence[Path],
    mpp: float | None = None,
    region: Path | None = None,
    encoder: str | None = None,
    progress: Progress = silent,
    provisional: Callable[[SlideInput], None] | None = None,
) -> SlideInput:
    """Slides and tile folders are encoded as the model's training slides were; bags are checked against that.

    A bag and a slide of the same name are one slide: the bag's features, drawn over that picture. `provisional` is
    called with an even sample of the tiles from 5% of the encoding on. To cancel, raise from `progress`.
    """
    recipe = model.card.recipe
    if recipe is None:
        raise FlowSurvError("This model was trained without slides, so it cannot take one.")
    for path in paths:
        if not path.exists():
            raise FlowSurvError(f"There is no slide, folder or bag {path}.")
    pairs = _pair(paths)
    if region is not None and len(pairs) != 1:
        raise FlowSurvError("A region applies to one slide, not to several. Give that slide alone.")

    warnings: list[str] = []
    bags, raw = [], {}
    with ExitStack() as stack:
        for place, (path, picture) in enumerate(pairs):
            if is_bag(path):
                bag = read_bag(path, encoder)
                bag = _checked(model, on_slide(bag, picture, mpp) if picture else in_pixels(bag, mpp), path, warnings)
                bags.append(_inside(bag, region, path) if region else bag)
            else:
                raw[place] = stack.enter_context(open_tiles(path, _for_raw(recipe), mpp, region))
                bags.append(raw[place].bag)
                if bags[-1].tile_names and mpp is None:
                    warnings.append(f"Each image in {path.name} is taken as one {recipe.tile_um:g} µm tile.")
        _check_area(bags, recipe, warnings)
        if model.card.cohort.tumour_tiles_only and region is None and not all(bag.tile_names for bag in bags):
            warnings.append(
                "This model saw only tumour tiles, and all of this slide's tissue was used. "
                "Outline the tumour: with Draw region in the dashboard, or as QuPath's GeoJSON with --region."
            )

        def joined(encoded: list[Bag]) -> SlideInput:
            made = {place: _checked(model, bag, pairs[place][0], []) for place, bag in zip(raw, encoded, strict=True)}
            return _assess(model, [made.get(place, bag) for place, bag in enumerate(bags)], warnings)

        def early(encoded: list[Bag]) -> None:
            assert provisional is not None
            slide = joined(encoded)
            done, total = (sum(len(bag.features) for bag in some) for some in (slide.bags, bags))
            provisional(replace(slide, warnings=[f"Provisional: {done:,} of {total:,} tiles.", *slide.warnings]))

        return joined(embed_together(list(raw.values()), progress, early if provisional else None) if raw else [])


def _pair(paths: Sequence[Path]) -> list[tuple[Path, Path | None]]:
    """Each bag with the slide of its name, if that was given, and each other slide alone."""
    paths = list({path.resolve(): path for path in paths}.values())
    slides = {name: path for path in paths if not is_bag(path) for name in bag_stems(path)}
    pictures = {path: slides.get(path.stem) for path in paths if is_bag(path)}
    return [(path, pictures.get(path)) for path in paths if path not in pictures.values()]


def _for_raw(recipe: Recipe) -> Recipe:
    if not recipe.complete:
        raise FlowSurvError(
            f"This model was trained on bags of '{recipe.encoder}' features that do not record how they were made, so "
            "it cannot encode a slide. Give a bag from the same program, with the slide to draw on if you like."
        )
    return recipe


def _checked(model: Checkpoint, bag: Bag, path: Path, warnings: list[str]) -> Bag:
    """Refuse another recipe. A bag that does not give its tiles' side gets the spacing of their grid."""
    recipe, width = model.card.recipe, model.card.layout.tile_features
    assert recipe is not None
    if bag.recipe.conflicts(recipe) or bag.features.shape[1] != width:
        raise FlowSurvError(
            f"{path.name} was made with {bag.recipe} ({bag.features.shape[1]} values a tile), but this model "
            f"needs {recipe} ({width} values)."
        )
    if recipe.complete and not bag.recipe.complete:
        unsaid = "stain handling" if bag.recipe.tile_um else "tile size and stain handling"
        warnings.append(f"{path.name} does not record its {unsaid}. The model needs {recipe}.")
    if bag.coords is None or bag.side is not None:
        return bag
    expected = round(recipe.tile_um / bag.mpp) if recipe.tile_um and bag.mpp else None
    side = grid_step(bag.coords) or expected or 256
    if bag.mpp and expected and not math.isclose(side, expected, rel_tol=NOMINAL):
        warnings.append(f"The tiles of {path.name} lie {side * bag.mpp:.0f} µm apart, which suggests another scale.")
    return replace(bag, side=side)


def _inside(bag: Bag, region: Path, path: Path) -> Bag:
    if bag.coords is None or bag.side is None or bag.origin is None:
        raise FlowSurvError(f"A region cannot be placed on {path.name} alone. Give the bag's slide as well.")
    return bag.take(tiles_inside(region, bag.coords, bag.side, bag.origin, path.name))


def _check_area(bags: list[Bag], recipe: Recipe, warnings: list[str]) -> None:
    """Loose tiles are a sample that someone chose, so their number says nothing of the slide's tissue."""
    count = sum(len(bag.features) for bag in bags)
    if not recipe.tile_um or (area := count * (recipe.tile_um / 1000) ** 2) >= MIN_AREA_MM2:
        return
    found = f"{count} tile{'s' * (count > 1)} of {recipe.tile_um:g} µm, {area:.2f} mm²"
    if any(bag.coords is not None or bag.coords_um is not None for bag in bags):
        raise FlowSurvError(
            f"There is too little tissue for a prediction: {found}, where at least {MIN_AREA_MM2} mm² is needed. "
            "Give a larger area, or check the resolution."
        )
    warnings.append(f"The result rests on very little tissue: {found}.")


def _assess(model: Checkpoint, bags: list[Bag], warnings: list[str]) -> SlideInput:
    """Add what the features show. One of the model's own patients is judged by the fold that never saw them."""
    labels = [slide_name(bag.source or Path("slide")) for bag in bags]
    names = [name for label, bag in zip(labels, bags, strict=True) for name in (label, *bag.tile_names[:1])]
    own = {int(model.patients.at[patient, "fold"]) for name in names if (patient := model.roster.find(name))}
    folds = [network for fold, network in model.folds.items() if not own or fold in own]
    unfamiliar = []
    for index, bag in enumerate(bags):
        features = torch.from_dlpack(bag.features)
        if np.mean([float(network.unfamiliar(features)) for network in folds]) > 1:
            unfamiliar.append(index)
    found = [
        f"{labels[index]} is unlike the slides that this model was trained on, so {UNTRUSTWORTHY}. "
        "Check the stain, the tissue type and the resolution."
        for index in unfamiliar
    ]
    if any(bag.weights for bag in bags):
        found.append("The slide was not encoded with the encoder's published weights.")
    return SlideInput(bags, names, list(dict.fromkeys([*found, *warnings])), unfamiliar)
