"""What a cohort is and where it came from: `cohort.json`, which is copied to the card of a model trained on it."""

from pydantic import BaseModel, ConfigDict


class CohortDescription(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str
    simulated: bool = False
    tumour_tiles_only: bool = False
    """The bags hold only tumour, so a whole slide needs a region."""
    rna_unit: str | None = None
    """What the RNA in genes.csv is measured in, where that is not left to the values to tell."""
    sources: list[str] = []
    terms: str = ""
    notes: list[str] = []
