"""`flowsurv models`."""

from dataclasses import asdict
from json import dumps

from flowsurv.checkpoint.catalogue import Listing, shipped_models
from flowsurv.cli.console import aligned
from flowsurv.cli.options import AsJson

_SETS = {"slide": "Slide", "genes": "Genes", "slide+genes": "Both", "slide+genes+clinical": "All"}


def models(json: AsJson = False) -> None:
    """List the shipped models, with their inputs and held-out scores."""
    listed = shipped_models()
    if json:
        print(dumps([asdict(model) for model in listed]))
        return
    print(aligned([["Model", "Patients", *_SETS.values(), "Inputs", "Cohort"], *map(_row, listed)]))
    print("Scores are held-out C-indexes, where 0.5 is chance. All means slide, genes and covariates.")
    print("* The 95% interval includes 0.5, so these inputs get no risk group.")


def _row(model: Listing) -> list[str]:
    scores = [
        f"{score['value']:.3f}{'*' * (score['lower'] <= 0.5)}" if (score := model.c_index.get(inputs)) else "-"
        for inputs in _SETS
    ]
    inputs = [model.encoder and f"slide ({model.encoder})", model.gene_features and "genes", *model.covariates]
    return [model.name, str(model.patients), *scores, ", ".join(str(name) for name in inputs if name), model.title]
