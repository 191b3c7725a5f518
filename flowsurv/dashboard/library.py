"""The models, cohorts and slides that the dashboard offers. Nothing outside these folders can be reached from it."""

import os
import re
from pathlib import Path

from flowsurv.checkpoint.store import CARD, shipped_names
from flowsurv.errors import FlowSurvError
from flowsurv.runtime.paths import CHECKPOINTS, COHORTS_VARIABLE, SLIDES_VARIABLE, data_folder, names_a_device
from flowsurv.slides.bags import BAG_SUFFIXES
from flowsurv.slides.sources import find_slides


def models_folder(owner: str | None = None) -> Path:
    """Where trained models go: everyone's, or those that one owner trained on files that they uploaded."""
    return data_folder() / "models" if owner is None else data_folder() / "private-models" / owner


def cohorts_folder() -> Path:
    return data_folder() / "cohorts"


def models(owner: str) -> dict[str, Path]:
    """The shipped models, then the trained ones, by name."""
    found = {name: CHECKPOINTS / name for name in shipped_names()}
    for folder in (models_folder(), models_folder(owner)):
        for path in _holding(folder, CARD):
            found[f"{path.name} (2)" if path.name in found else path.name] = path
    return found


def new_model(name: str, owner: str, private: bool) -> Path:
    """The folder for a model that is yet to be trained."""
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", name):
        raise FlowSurvError("A model's name takes up to 60 letters, digits, hyphens and underscores. Choose another.")
    if names_a_device(name) or name.casefold() in map(str.casefold, [*models(owner), "comparisons"]):
        raise FlowSurvError(f"The name {name} is taken. Choose another.")
    return models_folder(owner if private else None) / name


def comparison_folder(model: Path) -> Path:
    """Beside the model's folder; but one that is made here for a shipped model goes with the user's data."""
    beside = model.parent / "comparisons" / model.name
    if model.parent == CHECKPOINTS and not beside.exists():
        return data_folder() / "comparisons" / model.name
    return beside


def cohorts() -> dict[str, Path]:
    """Those that were downloaded, and those in the folder named at start-up."""
    found = _holding(cohorts_folder(), "patients.*")
    if named := os.environ.get(COHORTS_VARIABLE):
        found += [Path(named)] if any(Path(named).glob("patients.*")) else _holding(Path(named), "patients.*")
    return {path.name: path for path in found}


def slides() -> dict[str, Path]:
    """The slides and bags under the folder named at start-up, by their paths in it. Links out of it are left out."""
    if not (named := os.environ.get(SLIDES_VARIABLE)):
        return {}
    root = Path(named).resolve()
    found = [*find_slides(root), *(path for suffix in BAG_SUFFIXES for path in root.rglob(f"[!.]*{suffix}"))]
    return {path.relative_to(root).as_posix(): path for path in sorted(found) if path.resolve().is_relative_to(root)}


def _holding(folder: Path, name: str) -> list[Path]:
    return sorted(path.parent for path in folder.glob(f"[!.]*/{name}"))
