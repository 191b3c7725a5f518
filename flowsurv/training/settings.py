"""The one training configuration that serves every cohort."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationInfo, field_validator

from flowsurv.errors import FlowSurvError, Option
from flowsurv.model.config import Architecture
from flowsurv.model.tokens.network import LOSS_WEIGHTS


class Descent(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    steps: int = Field(default=1500, ge=0)
    """The most that a network takes. The patients whom it leaves out usually stop it sooner."""
    batch: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=1e-2, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)


class Settings(Descent):
    sizes: Architecture = Architecture()

    gene_penalties: tuple[PositiveFloat, PositiveFloat] = (0.8, 0.5)
    slide_penalties: tuple[PositiveFloat, PositiveFloat] = (8.0, 1.0)
    """Ridge penalties on features of total variance 1: for the Cox fit, and for imitating the clinical score."""
    recovery_penalty: PositiveFloat = 0.5
    """The same, for the regression from the slide to the genes."""
    teacher_weight: NonNegativeFloat = 0.8
    clinical_penalty: PositiveFloat = 5.0
    kind_variance: dict[str, NonNegativeFloat] = {"rnaseq": 1.0, "mut": 0.5, "cnv": 0.03}
    """The prior variance of a standardised feature's coefficient, relative to RNA's."""
    input_penalty: NonNegativeFloat = 5.0
    """The log-likelihood that the network must gain for each unit of weight that it gives a component."""

    loss_weights: dict[str, NonNegativeFloat] = LOSS_WEIGHTS
    """The paper's model adds these terms up. In the standard model `survival` trains the network, `reconstruction`
    the recovery and `likelihood` the flow, each by itself, so all that matters is whether a weight is zero."""
    epochs: int = Field(default=50, ge=1)
    tiles_a_step: int | None = Field(default=None, ge=1)
    """These two are for the paper's model: its most passes over the patients, and a limit on a bag's random tiles."""

    slope_sd: PositiveFloat = 0.5
    gain_sd: PositiveFloat = 0.07
    """Calibration's prior: how far an input set's gains may move together, and each by itself."""

    @field_validator("loss_weights", "kind_variance")
    @classmethod
    def _known_keys(cls, given: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        """Keys that are left out keep their defaults."""
        name = str(info.field_name)
        defaults = cls.model_fields[name].default
        if unknown := sorted(set(given) - set(defaults)):
            text = f"There is no '{unknown[0]}' in {name}. Choose from: {', '.join(defaults)}."
            raise FlowSurvError(text, kind="unknown-key", option=Option(name, unknown[0]))
        return defaults | given

    @field_validator("sizes")
    @classmethod
    def _can_be_trained(cls, sizes: Architecture) -> Architecture:
        if sizes.kind == "format1" or (sizes.kind == "standard" and sizes.members < 2):
            raise FlowSurvError("Train the standard model with two or more members, or the paper's.")
        return sizes

    def changed(self, sizes: dict[str, Any] | None = None, **fields: Any) -> "Settings":
        """With these fields replaced. Of `sizes` and `loss_weights`, only the given entries are."""
        own = self.model_dump()
        weights = own["loss_weights"] | fields.pop("loss_weights", {})
        return Settings(**own | fields | {"sizes": own["sizes"] | (sizes or {}), "loss_weights": weights})
