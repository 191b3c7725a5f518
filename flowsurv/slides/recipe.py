"""How a bag was made: the facts that must agree between a bag and a model."""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict

Stain = Literal["macenko", "none"]
NOMINAL = 0.12
"""Other programs cut tiles by nominal magnification, which differs this much between scanners."""


class Recipe(BaseModel):
    """Encoder, tile width in microns and stain handling. None means that the bag's maker did not say."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    encoder: str
    tile_um: float | None = None
    stain: Stain | None = None

    @property
    def complete(self) -> bool:
        return self.tile_um is not None and self.stain is not None

    def conflicts(self, other: "Recipe") -> bool:
        """Whether any fact that both recipes state differs."""
        if self.encoder != other.encoder or (self.stain and other.stain and self.stain != other.stain):
            return True
        tolerance = 1e-3 if self.complete and other.complete else NOMINAL
        return bool(self.tile_um and other.tile_um and not math.isclose(self.tile_um, other.tile_um, rel_tol=tolerance))

    def __str__(self) -> str:
        tiles = f", {self.tile_um:g} µm tiles" if self.tile_um else ""
        stain = {"macenko": ", stain-normalised", "none": ", not stain-normalised", None: ""}[self.stain]
        return f"'{self.encoder}'{tiles}{stain}"


DEFAULT_RECIPE = Recipe(encoder="resnet50", tile_um=256, stain="macenko")
