"""`card.json`: what a model is, how well it does, and what it takes."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from flowsurv.checkpoint.recalibration import Recalibration
from flowsurv.cohorts.description import CohortDescription
from flowsurv.genes.names import RNA, split_feature
from flowsurv.genes.rna_scale import RnaScale
from flowsurv.metrics.concordance import Estimate
from flowsurv.model.config import Architecture
from flowsurv.model.layout import Layout
from flowsurv.slides.recipe import Recipe

FORMAT_VERSION = 2
INTENDED_USE = "For research, not for patient care."
_CLEARLY_ABOVE_ZERO = 0.1


class Score(BaseModel):
    """On held-out patients. The C-index is the mean over folds; None where it is not estimable."""

    patients: int
    deaths: int
    c_index: Estimate | None


class Parent(BaseModel):
    """The model that training started from. Its patients were left out of the cohort."""

    title: str
    name: str | None
    """If it is a shipped model."""
    identity: str


class Card(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    cohort: CohortDescription
    intended_use: str = INTENDED_USE
    made_by: str
    seed: int
    patients: int
    deaths: int
    scores: dict[str, Score]
    scores_by_type: dict[str, dict[str, Score]]
    programmes: dict[str, Estimate] = {}
    """For each gene programme, the held-out correlation of its score from the slide with the measured one."""
    recipe: Recipe | None
    gene_scaling: str = "RNA as normal scores of training ranks; every feature standardised"
    bins: dict[int, list[float]]
    """Each fold's bin edges in months. The last is where its follow-up runs out."""
    sizes: Architecture
    training: dict[str, Any]
    layout: Layout
    rna: RnaScale = RnaScale()
    cohort_fingerprint: str | None = None
    """A digest of the training patients' ids, outcomes and data."""
    recalibration: Recalibration | None = None
    parent: Parent | None = None

    @model_validator(mode="after")
    def _references_fit_genes(self) -> "Card":
        self.rna.check_size(sum(split_feature(name)[1] == RNA for name in self.layout.genes))
        return self

    @property
    def preset(self) -> str:
        return "paper" if self.sizes.kind == "paper" else "standard"

    @property
    def shown_programmes(self) -> dict[str, Estimate]:
        """Those whose correlation is clearly above zero, the best first."""
        return {name: found for name, found in self.programmes.items() if found.lower > _CLEARLY_ABOVE_ZERO}

    def c_index_text(self, inputs: str) -> str:
        """The held-out C-index. Telling cancer types apart is easy, so each type's own stands beside it."""
        within = (
            f"; within {kind} {score.c_index.value:.3f}"
            for kind, scores in self.scores_by_type.items()
            if (score := scores.get(inputs)) and score.c_index
        )
        return f"{self.scores[inputs].c_index or 'not estimable'}{''.join(within)}"

    def doubts(self, inputs: str) -> list[str]:
        """What must be said beside a prediction, if these inputs were not shown to predict anything."""
        score = self.scores[inputs].c_index
        if score and score.lower > 0.5:
            return []
        used = inputs.replace("+", " and ") if "+" in inputs else f"{inputs} alone"
        return [f"On held-out patients, this model did no better than chance from {used}."]
