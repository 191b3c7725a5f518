"""Start from what another model knows: the slopes of its risk at an average patient."""

from dataclasses import dataclass, replace

import pandas as pd
import torch
from torch import Tensor

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.cohort import Cohort
from flowsurv.cohorts.patients import left_out
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.hazards import cox_loss
from flowsurv.model.layout import Layout
from flowsurv.model.readout import CLINICAL, GENES, SETS, SLIDE
from flowsurv.slides.recipe import Recipe
from flowsurv.training.dataset import Dataset
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.settings import Settings

_TRUSTS = torch.linspace(0, 2, 21)
_CHANCE_USELESS, _USUAL_TRUST, _TRUST_SD = 0.6, 0.9, 0.4


@dataclass(frozen=True)
class Inherited:
    """Slopes of the log hazard on the new cohort's own columns; zero where the parent knows nothing."""

    slide: Tensor
    """On a bag's mean features."""
    genes: Tensor
    """On standardised genes. RNA is ranked in each cohort, so these hold on another platform."""
    clinical: Tensor

    @classmethod
    def nothing(cls, layout: Layout) -> "Inherited":
        return cls(*(torch.zeros(size) for size in (layout.tile_features, len(layout.genes), len(layout.clinical))))


def patients_of(parent: Checkpoint, cohort: Cohort) -> list[str]:
    """The ids of those in the cohort whom the parent learned from."""
    same_slides = cohort.recipe == parent.card.recipe
    data = Dataset.of(cohort if same_slides else replace(cohort, bags={}), parent.card.layout)
    return list(parent.recognise_all(list(cohort.patients.index), data.inputs))


def without_patients_of(parent: Checkpoint, cohort: Cohort, settings: Settings, notes: list[Note]) -> Cohort:
    """The cohort without those whom the parent learned from, and with the parent's terms and credits.

    The parent knows their outcomes, so no fold of the new model could be scored on them fairly.
    """
    theirs, own = parent.card.cohort, cohort.description
    if settings.sizes.kind == "paper":
        raise FlowSurvError("The paper's model always starts from nothing.", option=Option("parent"))
    seen = patients_of(parent, cohort)
    if len(seen) == len(cohort.patients):
        text = f"{theirs.title} learned from all of these patients, so none is left to learn from or to score."
        raise FlowSurvError(text, kind="nothing-inherited", option=Option("parent"))
    notes += [left_out(seen, f"among the training patients of {theirs.title}")] if seen else []
    if theirs.endpoint != own.endpoint:
        notes.append(Note("other-endpoint", f"{theirs.title} is a model of {theirs.outcome.curve.lower()}."))
    started = f"Started from the model of {theirs.title}{', which is simulated' * theirs.simulated}."
    description = own.crediting(theirs).model_copy(update={"notes": [*own.notes, started]})
    return replace(cohort, patients=cohort.patients.drop(seen), description=description)


def inherit(parent: Checkpoint, layout: Layout, recipe: Recipe | None, notes: list[Note]) -> Inherited:
    title, theirs, folds = parent.card.cohort.title, parent.card.layout, list(parent.folds.values())
    known = torch.from_numpy(pd.Index(theirs.genes).isin(layout.genes))
    same_slides = bool(layout.tile_features) and (recipe, layout.tile_features) == (
        parent.card.recipe,
        theirs.tile_features,
    )
    if not (same_slides or known.any()):
        raise FlowSurvError(
            f"{title} has nothing to pass on: this cohort has none of its genes, and no slides "
            "that were encoded in the same way.",
            kind="nothing-inherited",
            option=Option("parent"),
        )
    taken = ["its slide score"] * same_slides + [f"{int(known.sum()):,} of its gene features"] * bool(known.any())
    notes.append(Note("inherited", f"From {title}: {' and '.join(taken)}.", Severity.INFO))
    if layout.tile_features and theirs.tile_features and not same_slides:
        text = f"The slide score of {title} is not used: it needs {parent.card.recipe}, and these bags have {recipe}."
        notes.append(Note("other-encoder", text))
    slide, genes, clinical = (
        torch.stack(own).mean(0).cpu() for own in zip(*(_slopes(f, known) for f in folds), strict=True)
    )
    return Inherited(
        slide if same_slides else torch.zeros(layout.tile_features),
        _on(genes, theirs.genes, layout.genes),
        _on(clinical, theirs.clinical, layout.clinical),
    )


def trusted(slopes: Tensor, x: Tensor, outcomes: Outcomes) -> Tensor:
    """[members, columns]: `slopes` times the trust that each member's outcomes give the score x · slopes.

    The trust is a posterior mean. Beforehand the parent is either useless, or right to within a factor.
    """
    trusts = _TRUSTS.to(x)
    prior = (1 - _CHANCE_USELESS) * (-((trusts - _USUAL_TRUST) / _TRUST_SD).square() / 2).softmax(0)
    prior = prior + _CHANCE_USELESS * (trusts == 0)
    loss = cox_loss(trusts[:, None] * (x @ slopes), outcomes.time, outcomes.event, outcomes.learns[:, None])
    return ((prior.log() - loss).softmax(-1) @ trusts)[:, None] * slopes


@torch.enable_grad()
def _slopes(fold: FoldModel, known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Genes that the new cohort lacks are inferred from those that it has, so their slopes pass to those."""
    mean, known = fold.tile_novelty.centre.clone().requires_grad_(), known.to(fold.device)[None]
    scaled = torch.zeros(known.shape, device=fold.device, requires_grad=True)
    filled, gene_sd = fold.gene_imputer(scaled, known, fold.gene_coefficients)
    codes = torch.stack([fold.encode_bag(mean[None])[:, None], fold.encode_genes(filled)], 2)
    encoded = Encoded(codes, torch.zeros_like(gene_sd), torch.ones(1, 3, dtype=torch.bool), gene_sd)
    slopes = {
        side: torch.autograd.grad(fold.risk(encoded, name).mean(), values, retain_graph=True, materialize_grads=True)[0]
        for side, name, values in ((SLIDE, "slide", mean), (GENES, "genes", scaled))
    }
    clinical = fold.clinical_summary.coefficients.mean(0) * fold.readout.gains[SETS.index("clinical"), CLINICAL]
    return slopes[SLIDE], (slopes[GENES] * known)[0], clinical


def _on(values: Tensor, names: list[str], wanted: list[str]) -> Tensor:
    return torch.tensor(pd.Series(values.numpy(), names).reindex(wanted, fill_value=0).to_numpy("float32"))
