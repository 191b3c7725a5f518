"""The models, cohorts and slides that the dashboard offers. Nothing outside these folders can be reached from it."""

import os
import re
from collections.abc import Collection, Iterable
from itertools import count
from pathlib import Path
from weakref import WeakKeyDictionary

from flowsurv.checkpoint.store import CARD, shipped_names
from flowsurv.errors import FlowSurvError
from flowsurv.runtime.jobs import Job
from flowsurv.runtime.paths import CHECKPOINTS, COHORTS_VARIABLE, SLIDES_VARIABLE, data_folder, names_a_device
from flowsurv.slides.bags import BAG_SUFFIXES
from flowsurv.slides.sources import find_slides

COMPARISONS = "comparisons"
_NAME = re.compile(r"[^\W_]([\w .+-]{0,58}[\w+])?")
_reserved: WeakKeyDictionary[Job, tuple[Path, ...]] = WeakKeyDictionary()


def models_folder(owner: str | None = None) -> Path:
    """Where trained models go: everyone's, or those that one owner uploaded or made from their own files."""
    return data_folder() / "models" if owner is None else data_folder() / "private-models" / owner


def cohorts_folder(owner: str | None = None) -> Path:
    """Where cohorts go: the public ones that were downloaded, or those that one owner brought in."""
    return data_folder() / "cohorts" if owner is None else data_folder() / "private-cohorts" / owner


def is_private(folder: Path, owner: str) -> bool:
    return folder.parent in (models_folder(owner), cohorts_folder(owner))


def is_kept_here(folder: Path, owner: str) -> bool:
    """Whether the dashboard may rename or delete it. Shipped models and folders named at start-up are not its own."""
    return is_private(folder, owner) or folder.parent in (models_folder(), cohorts_folder())


def models(owner: str) -> dict[str, Path]:
    """The shipped models, then the owner's, then those that everyone shares, by name."""
    shipped = [CHECKPOINTS / name for name in shipped_names()]
    return _by_name([*shipped, *_holding(models_folder(owner), CARD), *_holding(models_folder(), CARD)])


def cohorts(owner: str | None = None) -> dict[str, Path]:
    """The owner's, then those in the folder named at start-up, then those that were downloaded, by name."""
    found = _holding(cohorts_folder(owner), "patients.*") if owner else []
    if named := os.environ.get(COHORTS_VARIABLE):
        found += [Path(named)] if any(Path(named).glob("patients.*")) else _holding(Path(named), "patients.*")
    return _by_name([*found, *_holding(cohorts_folder(), "patients.*")])


def slides() -> dict[str, Path]:
    """The slides and bags under the folder named at start-up, by their paths in it. Links out of it are left out."""
    if not (named := os.environ.get(SLIDES_VARIABLE)):
        return {}
    root = Path(named).resolve()
    found = [*find_slides(root), *(path for suffix in BAG_SUFFIXES for path in root.rglob(f"[!.]*{suffix}"))]
    return {path.relative_to(root).as_posix(): path for path in sorted(found) if path.resolve().is_relative_to(root)}


def new_model(name: str, owner: str, private: bool) -> Path:
    """The folder for a model that is yet to be made."""
    return place(name, models_folder(owner if private else None), models(owner))


def new_cohort(name: str, owner: str) -> Path:
    """The folder for a cohort that the owner is bringing in."""
    return place(name, cohorts_folder(owner), cohorts(owner))


def place(name: str, parent: Path, taken: Collection[str]) -> Path:
    """The folder of that name in `parent`, unless the name is unfit, or something has it or is about to."""
    if not _NAME.fullmatch(name := name.strip()):
        raise FlowSurvError(
            "A name takes up to 60 letters, digits, spaces, points and hyphens, and starts and ends with a letter or "
            "a digit. Choose another."
        )
    if names_a_device(name) or name.casefold() in map(str.casefold, [*taken, COMPARISONS]) or in_use(parent / name):
        raise FlowSurvError(f"The name {name} is taken. Choose another.")
    return parent / name


def free_name(wish: str, taken: Collection[str]) -> str:
    """A name like `wish` that `place` accepts."""
    stem = re.sub(r"[^\w.+-]+", " ", wish)[:54].strip(" ._+-") or "Unnamed"
    names = (stem if number == 1 else f"{stem} {number}" for number in count(1))
    used = {name.casefold() for name in (*taken, COMPARISONS)}
    return next(name for name in names if name.casefold() not in used)


def reserve(job: Job, *folders: Path) -> Job:
    """While the job runs, nobody may rename, delete or take the folders that it reads and writes."""
    _reserved[job] = folders
    return job


def in_use(folder: Path) -> bool:
    return any(job.running and folder in folders for job, folders in list(_reserved.items()))


def _holding(folder: Path, name: str) -> list[Path]:
    return sorted({path.parent for path in folder.glob(f"[!.]*/{name}")})


def _by_name(folders: Iterable[Path]) -> dict[str, Path]:
    """Of two with the same name, the first keeps it. So nobody else's folder can take the place of an owner's."""
    found: dict[str, Path] = {}
    for folder in dict.fromkeys(folders):
        names = (folder.name if number == 1 else f"{folder.name} ({number})" for number in count(1))
        found[next(name for name in names if name not in found)] = folder
    return found
