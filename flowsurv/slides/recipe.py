"""How a bag was made: the facts that must agree between a bag and a model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Stain = Literal["macenko", "none"]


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
        pairs = zip(self.model_dump().values(), other.model_dump().values(), strict=True)
        return any(None not in (mine, theirs) and mine != theirs for mine, theirs in pairs)

    def __str__(self) -> str:
        tiles = f", {self.tile_um:g} µm tiles" if self.tile_um else ""
        stain = {"macenko": ", stain-normalised", "none": ", not stain-normalised", None: ""}[self.stain]
        return f"'{self.encoder}'{tiles}{stain}"


DEFAULT_RECIPE = Recipe(encoder="resnet50", tile_um=256, stain="macenko")
