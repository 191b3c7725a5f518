"""Cancer survival from a whole-slide image and a gene profile, with either one missing. For research only."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `flowsurv --help` does not wait for torch.
_HOMES = {
    "Bag": "slides.bags",
    "Case": "prediction.case",
    "Estimator": "api.estimator",
    "Evaluation": "evaluate",
    "Explanation": "prediction.explain",
    "FlowSurvError": "errors",
    "Model": "api",
    "Network": "model.tokens.network",
    "Note": "errors",
    "Prediction": "prediction.results",
    "Predictions": "prediction.results",
    "Recipe": "slides.recipe",
    "Settings": "training.settings",
    "cluster": "cluster",
    "compare": "comparison.run",
    "embed": "slides.embed",
    "embed_slides": "api.tools",
    "evaluate": "evaluate",
    "get_cohort": "cohorts.public.build",
    "load": "api",
    "make_cohort": "cohorts.make",
    "models": "api.tools",
    "read_bag": "slides.bags",
    "recalibrate": "validation.recalibrate",
    "save_figure": "api.tools",
    "study_figures": "reporting.study_report",
    "train": "training.train",
    "use_device": "runtime.device",
    "write_bag": "slides.bags",
    "write_study": "reporting.study_report",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("flowsurv")
    if name not in _HOMES:
        raise AttributeError(f"module 'flowsurv' has no attribute '{name}'")
    home = import_module(f"flowsurv.{_HOMES[name]}")
    return home if name == _HOMES[name] else getattr(home, name)  # The module `evaluate` can itself be called.
