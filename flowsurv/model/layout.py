"""Which inputs a model takes, and in what order."""

from pydantic import BaseModel, ConfigDict

from flowsurv.input_sets import MODALITIES


class Layout(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    tile_features: int
    clinical: list[str]
    genes: list[str]
    groups: dict[str, list[int]]
    """Each gene group's positions in `genes`."""
    programmes: dict[str, list[int]] = {}
    """The same for the gene programmes that are read from a slide."""

    @property
    def modalities(self) -> list[str]:
        taken = (self.tile_features, self.genes, self.clinical)
        return [name for name, present in zip(MODALITIES, taken, strict=True) if present]
