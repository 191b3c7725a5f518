"""A case's slides, tile folders or bags, as bags that fit a model."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Option, Severity, counted
from flowsurv.model.fold import FoldModel
from flowsurv.prediction.slide_record import SlideRecord, slide_notes, slide_record
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.bags import Bag, BagSource, as_bag, is_bag
from flowsurv.slides.cache import TileMemory
from flowsurv.slides.embed import embed_together
from flowsurv.slides.placement import in_pixels, on_slide
from flowsurv.slides.recipe import Recipe
from flowsurv.slides.region import Region, RegionSource, read_region, unplaced
from flowsurv.slides.sources import bag_stems
from flowsurv.slides.tiles import open_tiles

MIN_AREA_MM2 = 0.15
"""The least tissue that gets a curve: three tiles of 256 µm."""
IF_UNFAMILIAR = "Check the stain, the tissue type and the resolution."


@dataclass(frozen=True, eq=False)
class SlideInput:
    """One patient's bags. `names` are those of the files, which may carry the patient's id."""

    bags: list[Bag]
    names: list[str]
    notes: list[Note]
    unfamiliar: list[int] = field(default_factory=list)
    """Which of the bags are unlike the model's training slides."""
    records: list[SlideRecord] = field(default_factory=list)
    """One for each bag."""

    @property
    def features(self) -> np.ndarray:
        parts = [np.ascontiguousarray(bag.features, np.float32) for bag in self.bags]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def fine(self) -> "SlideInput":
        """With the finest tiles that each bag has. Explain this to draw a map, but never predict from it."""
        return replace(self, bags=[bag.fine() or bag for bag in self.bags])


def read_slides(
    model: Checkpoint,
    slides: Sequence[BagSource],
    mpp: float | None = None,
    region: RegionSource | Sequence[RegionSource | None] | None = None,
    encoder: str | None = None,
    progress: Progress = silent,
    provisional: Callable[[SlideInput], None] | None = None,
    *,
    region_classes: Sequence[str] = (),
    memory: TileMemory | None = None,
) -> SlideInput:
    """Slides and tile folders are encoded as the model's training slides were; bags are checked against that.

    A bag and a slide of the same name are one slide: the bag's features, drawn over that picture. Several slides take
    a list of regions: files named after the slides, or else one for each in order, with None for a whole slide.
    `memory` keeps encoded tiles from one call to the next. `provisional` is called with an even sample of the tiles
    from 5% of the encoding on. To cancel, raise from `progress`.
    """
    recipe = model.card.recipe
    if recipe is None:
        raise FlowSurvError("This model was trained without slides, so it cannot take one.", kind="no-slide-model")
    sources = _paired([_opened(slide, encoder, recipe) for slide in slides], mpp)
    regions = _regions(region, region_classes, sources)
    bags, raw = [], {}
    with ExitStack() as stack:
        for place, (source, outline) in enumerate(zip(sources, regions, strict=True)):
            if isinstance(source, Bag):
                bags.append(_inside(_checked(model, recipe, source), outline))
            else:
                raw[place] = stack.enter_context(open_tiles(source, _for_raw(recipe), mpp, outline))
                bags.append(raw[place].bag)
        notes = _check_area(bags, recipe)

        def joined(encoded: list[Bag]) -> SlideInput:
            made = {place: _checked(model, recipe, bag) for place, bag in zip(raw, encoded, strict=True)}
            return _assess(model, [made.get(place, bag) for place, bag in enumerate(bags)], regions, mpp, notes)

        def early(encoded: list[Bag]) -> None:
            if provisional:
                slide = joined(encoded)
                done, total = (sum(len(bag.features) for bag in some) for some in (slide.bags, bags))
                note = Note("provisional", f"Provisional: {done:,} of {total:,} tiles.")
                provisional(replace(slide, notes=[note, *slide.notes]))

        return joined(embed_together([*raw.values()], progress, early if provisional else None, memory) if raw else [])


def _opened(slide: BagSource, encoder: str | None, recipe: Recipe) -> Bag | Path:
    """The bag, or the path of what must be encoded. A bare array is taken to come from the model's encoder."""
    if not isinstance(slide, str | Path):
        return as_bag(slide, encoder if isinstance(slide, Bag) else encoder or recipe.encoder)
    if not (path := Path(slide)).exists():
        raise FlowSurvError(f"There is no slide, folder or bag {path}.", kind="no-file")
    return as_bag(path, encoder) if is_bag(path) else path


def _paired(sources: list[Bag | Path], mpp: float | None) -> list[Bag | Path]:
    """Each bag on the slide of its name, if that was given, and each other slide alone. A file counts once."""
    files = [source.source if isinstance(source, Bag) else source for source in sources]
    sources = [
        *{file.resolve() if file else source: source for file, source in zip(files, sources, strict=True)}.values()
    ]
    slides = {name: path for path in sources if isinstance(path, Path) for name in bag_stems(path)}
    pictures = {bag: slides[bag.name] for bag in sources if isinstance(bag, Bag) and bag.source and bag.name in slides}

    def placed(bag: Bag) -> Bag:
        return on_slide(bag, pictures[bag], mpp) if bag in pictures else in_pixels(bag, mpp)

    alone = [source for source in sources if source not in pictures.values()]
    return [placed(source) if isinstance(source, Bag) else source for source in alone]


def _regions(
    region: RegionSource | Sequence[RegionSource | None] | None, classes: Sequence[str], sources: list[Bag | Path]
) -> list[Region | None]:
    """A region, or None, for each slide."""
    given = [*region] if isinstance(region, Sequence) and not isinstance(region, str) else [region]
    names = [{source.name} if isinstance(source, Bag) else bag_stems(source) for source in sources]
    files = {Path(file).stem: file for file in given if isinstance(file, str | Path)}
    by_name = [next((files[name] for name in own if name in files), None) for own in names]
    if len(set(by_name) - {None}) == sum(one is not None for one in given):
        given = [*by_name]
    elif len(given) != len(sources):
        raise FlowSurvError(
            f"It is not clear which of the {len(sources)} slides each region belongs to. "
            "Name each region's file after its slide, or give one region for each slide, in the same order.",
            kind="which-region",
            option=Option("region"),
        )
    return [None if one is None else read_region(one, classes) for one in given]


def _for_raw(recipe: Recipe) -> Recipe:
    if not recipe.complete:
        raise FlowSurvError(
            f"This model was trained on bags of '{recipe.encoder}' features that do not record how they were made, so "
            "it cannot encode a slide. Give a bag from the same program, with the slide to draw on if you like."
        )
    return recipe


def _checked(model: Checkpoint, recipe: Recipe, bag: Bag) -> Bag:
    width = model.card.layout.tile_features
    if bag.recipe.conflicts(recipe) or bag.features.shape[1] != width:
        raise FlowSurvError(
            f"{bag.file_name} was made with {bag.recipe} ({bag.features.shape[1]} values a tile), but this model "
            f"needs {recipe} ({width} values).",
            kind="other-recipe",
        )
    return bag


def _inside(bag: Bag, region: Region | None) -> Bag:
    if region is None:
        return bag
    if bag.geometry is None:
        raise unplaced(bag.file_name)
    return bag.take(region.covers(bag.geometry, bag.file_name))


def _check_area(bags: list[Bag], recipe: Recipe) -> list[Note]:
    """Loose tiles are a sample that someone chose, so their number says nothing of the slide's tissue."""
    count = sum(len(bag.features) for bag in bags)
    if not recipe.tile_um or (area := count * (recipe.tile_um / 1000) ** 2) >= MIN_AREA_MM2:
        return []
    found = f"{counted(count, 'tile')} of {recipe.tile_um:g} µm, {area:.2f} mm²"
    if any(bag.geometry or bag.coords_um is not None for bag in bags):
        raise FlowSurvError(
            f"There is too little tissue for a prediction: {found}, where at least {MIN_AREA_MM2} mm² is needed. "
            "Give a larger area, or check the resolution.",
            kind="little-tissue",
        )
    return [Note("little-tissue", f"The result rests on very little tissue: {found}.")]


def is_unfamiliar(folds: Iterable[FoldModel], features: torch.Tensor) -> bool:
    """Whether these tiles are unlike the slides that the fold models learned from."""
    return bool(np.mean([float(fold.unfamiliar(features)) for fold in folds]) > 1)


def _assess(
    model: Checkpoint, bags: list[Bag], regions: list[Region | None], mpp: float | None, notes: list[Note]
) -> SlideInput:
    """Add what the features show. One of the model's own patients is judged by the fold that never saw them."""
    names = [name for bag in bags for name in bag.names]
    known = model.recognise(names, SlideInput(bags, names, []).features)
    folds = [model.folds[known.fold]] if known else model.folds.values()
    unfamiliar, records, found = [], [], []
    for index, (bag, region) in enumerate(zip(bags, regions, strict=True)):
        if is_unfamiliar(folds, torch.from_dlpack(bag.features)):
            unfamiliar.append(index)
            text = f"{bag.name} is unlike the slides that this model was trained on, so do not rely on this result."
            found.append(Note("unfamiliar-slide", f"{text} {IF_UNFAMILIAR}", Severity.UNRELIABLE))
        records.append(slide_record(bag, region, mpp))
        found += [*slide_notes(model, bag, records[-1], mpp), *(region.notes() if region else [])]
    return SlideInput(bags, names, list(dict.fromkeys([*found, *notes])), unfamiliar, records)
