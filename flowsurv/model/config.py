"""The sizes of a network."""

from pydantic import BaseModel, ConfigDict, Field


class Architecture(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    members: int = Field(default=5, ge=2)
    """Networks a fold. Each leaves out one part of the training patients, and is calibrated on that part."""
    width: int = Field(default=16, ge=4, multiple_of=2)
    rank: int = Field(default=8, ge=1)
    heads: int = Field(default=1, ge=1)
    tile_components: int = Field(default=48, ge=1)
    flow_layers: int = Field(default=2, ge=0)
    decoder_rank: int = Field(default=12, ge=1)
    classes: int = Field(default=3, ge=1)
    bins: int = Field(default=16, ge=1)
    focus: float = 0.3
    transformer: bool = True
