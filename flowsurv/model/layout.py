"""Which inputs a model takes, and in what order."""

from pydantic import BaseModel, ConfigDict

from flowsurv.input_sets import MODALITIES
from flowsurv.model.config import Architecture
from flowsurv.model.fold import FoldModel


class Layout(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    tile_features: int
    clinical: list[str]
    genes: list[str]
    groups: dict[str, list[int]]
    """Each gene group's positions in `genes`."""

    @property
    def modalities(self) -> list[str]:
        taken = (self.tile_features, self.genes, self.clinical)
        return [name for name, present in zip(MODALITIES, taken, strict=True) if present]

    def new_model(self, sizes: Architecture) -> FoldModel:
        return FoldModel(sizes, self.tile_features, self.genes, list(self.groups.values()), len(self.clinical))
