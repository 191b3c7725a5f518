"""The kind and the sizes of a model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Kind = Literal["standard", "paper", "format1"]


class Architecture(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Kind = "standard"
    """`paper` is the published model as written. `format1` is a model of checkpoint format 1, which only predicts."""
    members: int = Field(default=5, ge=1)
    """Networks a fold. Each leaves out one part of the training patients, and is calibrated on that part."""
    width: int = Field(default=16, ge=4, multiple_of=2)
    rank: int = Field(default=8, ge=1)
    heads: int = Field(default=1, ge=1)
    transformer: bool = True
    flow_layers: int = Field(default=2, ge=0)
    bins: int = Field(default=16, ge=1)
    tile_components: int = Field(default=48, ge=1)
    """The principal axes by which a slide is judged familiar or not."""
    components: int = Field(default=32, ge=8)
    """The standard model's network sees this many values of each modality."""
    decoder_rank: int = Field(default=12, ge=1)
    classes: int = Field(default=3, ge=1)
    """Of the paper's decoder and class-specific flows."""
