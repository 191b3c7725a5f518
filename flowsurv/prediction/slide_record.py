"""How one slide was read: a record for reports, and the notes that go with its result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import Note, Option, Severity
from flowsurv.identifiers import is_normal
from flowsurv.slides.bags import Bag
from flowsurv.slides.recipe import NOMINAL, Recipe
from flowsurv.slides.region import Region

_SAME_MPP = 0.05
"""A typed resolution within this share of the file's own is the same one, rounded."""


@dataclass(frozen=True, eq=False)
class SlideRecord:
    """All that decided which features a slide gave, for reports and JSON."""

    name: str
    recipe: Recipe
    tiles: int
    mpp: float | None = None
    """The microns per pixel that were used."""
    typed_mpp: float | None = None
    """The user's, if they were the ones used."""
    file_mpp: float | None = None
    region: Region | None = None

    @property
    def contradicts_file(self) -> bool:
        return bool(self.mpp and self.file_mpp and not math.isclose(self.mpp, self.file_mpp, rel_tol=_SAME_MPP))

    def to_dict(self) -> dict[str, Any]:
        nested = {"recipe": self.recipe.model_dump(), "region": self.region and self.region.to_dict()}
        return vars(self) | {"contradicts_file": self.contradicts_file} | nested


def slide_record(bag: Bag, region: Region | None, mpp: float | None) -> SlideRecord:
    used, own = (bag.geometry.mpp, bag.geometry.file_mpp) if bag.geometry else (None, None)
    return SlideRecord(bag.file_name, bag.recipe, len(bag.features), used, mpp if mpp == used else None, own, region)


def slide_notes(model: Checkpoint, bag: Bag, record: SlideRecord, mpp: float | None) -> Iterator[Note]:
    """What was assumed about one slide, and what speaks against its result."""
    name, recipe, tiles = bag.file_name, model.card.recipe or bag.recipe, bag.geometry
    if any(map(is_normal, bag.names)):
        text = f"The barcode of {name} marks normal tissue, but the model knows only tumours"
        yield Note("normal-tissue", f"{text}, so do not rely on this result.", Severity.UNRELIABLE)
    if record.contradicts_file:
        text = f"{name} was read at {record.mpp:g} µm/px, though the slide's file states {record.file_mpp:.3g}."
        yield Note("resolution-overridden", text)
    if mpp and record.mpp and not math.isclose(mpp, record.mpp, rel_tol=_SAME_MPP):
        yield Note("resolution-unused", f"{name} was encoded at {record.mpp:g} µm/px, so {mpp:g} was not used.")
    if bag.weights:
        yield Note("other-weights", "The slide was not encoded with the encoder's published weights.")
    if recipe.complete and not bag.recipe.complete:
        unsaid = "stain handling" if bag.recipe.tile_um else "tile size and stain handling"
        yield Note("recipe-unrecorded", f"{name} does not record its {unsaid}. The model needs {recipe}.")
    if bag.tile_names and bag.pictures and mpp is None:
        yield Note("tile-size-assumed", f"Each image in {name} is taken as one {recipe.tile_um:g} µm tile.")
    apart = tiles.side * tiles.mpp if tiles and tiles.side_is_guessed and tiles.mpp else None
    if apart and recipe.tile_um and not math.isclose(apart, recipe.tile_um, rel_tol=NOMINAL):
        yield Note("tile-spacing", f"The tiles of {name} lie {apart:.0f} µm apart, which suggests another scale.")
    if model.card.cohort.tumour_tiles_only and record.region is None and not bag.tile_names:
        text = f"This model saw only tumour tiles, and all the tissue of {name} was used."
        yield Note("no-region", text, option=Option("region"), remedy="Outline the tumour with {option}.")
