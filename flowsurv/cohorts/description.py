"""`cohort.json`: what a cohort is, where it came from and how it is read. A model's card holds a copy."""

from collections.abc import Sequence

import pandas as pd
from pydantic import BaseModel, ConfigDict

from flowsurv.cohorts.clinical import LEVELS
from flowsurv.cohorts.covariates import Covariate, Covariates
from flowsurv.cohorts.endpoints import ENDPOINTS, Endpoint, EndpointName
from flowsurv.errors import FlowSurvError
from flowsurv.genes.profiles import Species

FORMAT_VERSION = 2
"""Format 1 lacks the fields from `has_outcomes` on. Their defaults are what it meant."""


class Reading(BaseModel):
    """What the user had to say about the cohort's files."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: dict[str, str] = {}
    """The header of each role's column."""
    time_unit: str | None = None
    covariates: list[str] = []
    """The headers of the further covariates."""
    encoder: str | None = None
    table: str = ""
    """A hash of the clinical table, by which a model recognises the table that it was trained on."""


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
    has_outcomes: bool = True
    """False for patients who are only to be scored."""
    endpoint: EndpointName = "os"
    covariates: Covariates = Covariates([])
    reading: Reading = Reading()
    species: Species | None = None
    """By how the gene files spell their symbols."""

    @property
    def outcome(self) -> Endpoint:
        """The endpoint's words."""
        return ENDPOINTS[self.endpoint]

    def crediting(self, other: "CohortDescription") -> "CohortDescription":
        """With the other's sources and terms too, for a model that draws on both cohorts."""
        sources = list(dict.fromkeys([*self.sources, *other.sources]))
        terms = " ".join(dict.fromkeys(filter(None, (self.terms, other.terms))))
        return self.model_copy(update={"sources": sources, "terms": terms})

    def covariates_in(self, columns: Sequence[str], rows: pd.DataFrame | None = None) -> Covariates:
        """The schema of a model that takes these columns.

        A card of format 1 names only the columns. Its held-out `rows` tell which levels and ages it has seen.
        """
        found = [covariate for covariate in self.covariates if set(covariate.columns) <= set(columns)]
        for name in [column for column in columns if column not in Covariates(found).columns]:
            if name not in LEVELS:
                raise FlowSurvError(f"The model's card does not describe its covariate '{name}'. Restore the card.")
            found.append(Covariate.built_in(name) if rows is None else Covariate.built_in(name).seen_in(rows))
        return Covariates(found)
