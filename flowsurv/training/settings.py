"""The one training configuration that serves every cohort."""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from flowsurv.model.config import Architecture


class Descent(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    steps: int = Field(default=50, ge=0)
    batch: int = Field(default=32, ge=1)
    tiles_a_step: int = Field(default=64, ge=1)
    learning_rate: float = Field(default=5e-4, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)


class Settings(Descent):
    sizes: Architecture = Architecture()

    gene_penalties: tuple[PositiveFloat, PositiveFloat] = (0.8, 0.5)
    slide_penalties: tuple[PositiveFloat, PositiveFloat] = (4.0, 1.0)
    """Ridge penalties on features of total variance 1: for the Cox fit, and for imitating the clinical score."""
    teacher_weight: float = Field(default=0.8, ge=0)
    clinical_penalty: float = Field(default=5.0, gt=0)
    kind_variance: dict[str, float] = {"rnaseq": 1.0, "mut": 0.5, "cnv": 0.03}
    """The prior variance of a standardised feature's coefficient, relative to RNA's."""

    loss_weights: dict[str, float] = {"survival": 1.0, "likelihood": 0.1, "reconstruction": 0.5, "alignment": 0.05}

    slope_sd: float = Field(default=0.5, gt=0)
    gain_sd: float = Field(default=0.15, gt=0)
    """Calibration's prior: how far an input set's gains may move together, and each by itself."""
