"""Cancer survival from a whole-slide image and a gene profile, with either one missing. For research only."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `flowsurv --help` does not wait for torch.
_HOMES = {
    "FlowSurvError": "errors",
    "Model": "api",
    "Prediction": "prediction.results",
    "Recipe": "slides.recipe",
    "Settings": "training.settings",
    "compare": "comparison.run",
    "embed": "slides.embed",
    "evaluate": "evaluate",
    "get_cohort": "cohorts.public.build",
    "load": "api",
    "make_cohort": "cohorts.make",
    "recalibrate": "validation.recalibrate",
    "train": "training.train",
    "use_device": "runtime.device",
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
