"""A cohort's bags, joined to their patients."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd

from flowsurv.cohorts.samples import owner_of
from flowsurv.cohorts.stored_bag import StoredBag
from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.identifiers import Roster
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.bags import Bag, BagSource, as_bag, is_bag, write_bag
from flowsurv.slides.feature_checks import check_alike, usual_peak
from flowsurv.slides.recipe import Recipe

Bags = str | Path | Sequence[str | Path] | Mapping[str, BagSource | list[BagSource]]
"""Bag files that are named after their patients, or their folder, or each patient's bag or bags by id."""


def bag_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if is_bag(path))


def named_bags(bags: Bags) -> list[tuple[str, BagSource]]:
    """Each bag, unread, with the name that tells its patient."""
    if isinstance(bags, Mapping | pd.Series):
        return [(str(name), bag) for name, own in bags.items() for bag in (own if isinstance(own, list) else [own])]
    if not isinstance(bags, str | Path):
        return [(Path(path).stem, path) for path in bags]
    if files := bag_files(Path(bags)):
        return [(path.stem, path) for path in files]
    raise FlowSurvError(
        f"{bags} is not a folder that holds bags (.h5 or .pt files). Embedding slides makes them.",
        kind="no-bags",
        option=Option("bags"),
    )


def bags_in(folder: Path | None) -> Bags:
    """Those of a cohort's folder, which may have none."""
    if folder and bag_files(folder / "bags"):
        return folder / "bags"
    if folder and any(folder.glob("slides/*")):
        raise FlowSurvError(
            f"The slides of {folder} are not encoded yet. Run: flowsurv embed {folder / 'slides'} --out "
            f"{folder / 'bags'}",
            kind="slides-not-encoded",
        )
    return {}


def bags_by_patient(bags: Bags, roster: Roster, notes: list[Note]) -> dict[str, list[tuple[str, BagSource]]]:
    """Each patient's named bags. A bag of nobody, or of normal tissue, gets a note."""
    named, owned = named_bags(bags), defaultdict(list)
    for name, bag in named:
        if (owner := owner_of(name, f"The bag {_label(name, bag)}", roster, notes)) is not None:
            owned[owner].append((name, bag))
    if named and not owned:
        raise FlowSurvError(
            f"No bag is named after a patient of the clinical table (the first is {_label(*named[0])}).",
            kind="none-named-alike",
            option=Option("columns", "id"),
            remedy="If another column holds the ids, name it with {option}.",
        )
    return dict(sorted(owned.items()))


def take_bags(
    given: Bags, target: Path, roster: Roster, encoder: str | None, notes: list[Note], progress: Progress = silent
) -> None:
    """Write the patients' bags into the folder `target`, each with the name of its encoder."""
    named = [one for own in bags_by_patient(given, roster, notes).values() for one in own]
    for done, (name, source) in enumerate(named, start=1):
        if Path(name).name != name or name.startswith("."):
            raise FlowSurvError(f"The id '{name}' cannot be the name of a bag's file. Choose another.")
        path = target / f"{name}.h5"
        write_bag(_opened(name, source, encoder), target / f"{name}_bag{done}.h5" if path.exists() else path)
        progress("Copying bags", done, len(named))


def read_bags(
    given: Bags, roster: Roster, encoder: str | None, room: int, notes: list[Note], *, skip_refused: bool = False
) -> tuple[dict[str, np.ndarray | StoredBag], Recipe | None]:
    """Each patient's tiles, and how they were made. Once `room` bytes are held, further files stay on disk.

    With `skip_refused`, a bag that cannot be used costs its patient the slide, unless that leaves no bag at all.
    """
    bags: dict[str, np.ndarray | StoredBag] = {}
    first, held, peaks, refused = None, 0, dict[str, dict[str, float]](), dict[str, FlowSurvError]()

    @contextmanager
    def judging(owner: str) -> Iterator[None]:
        try:
            yield
        except FlowSurvError as error:
            if not skip_refused or error.note.kind == "unnamed-encoder":  # That is a question about all the bags.
                raise
            refused[owner] = error

    for owner, named in bags_by_patient(given, roster, notes).items():
        with judging(owner):
            parts = [(_label(name, source), _opened(name, source, encoder)) for name, source in named]
        if owner in refused:
            continue
        first = first or parts[0][1]
        for label, bag in parts:
            _check_recipe(label, bag, first)
        peaks[owner] = {label: usual_peak(bag.features) for label, bag in parts}
        features = np.concatenate([bag.features for _, bag in parts])
        held += features.nbytes
        paths = [Path(source).resolve() for _, source in named if isinstance(source, str | Path)]
        is_stored = held > room and len(paths) == len(named)
        bags[owner] = StoredBag(paths, encoder, features.shape) if is_stored else features
    usual = median_low([peak for own in peaks.values() for peak in own.values()] or [0.0])
    for owner, own in peaks.items():
        for label, peak in own.items():
            with judging(owner):
                check_alike({"": usual, label: peak})
    if refused and not bags.keys() - refused:
        raise next(iter(refused.values()))
    for owner, error in refused.items():
        notes.append(Note("slide-left-out", f"The slide of {owner} is left out. {error.note.text}"))
    return {owner: bag for owner, bag in bags.items() if owner not in refused}, first.recipe if first else None


def _opened(name: str, source: BagSource, encoder: str | None) -> Bag:
    """An array has no name of its own, so its patient's is put into a refusal."""
    try:
        return as_bag(source, encoder)
    except FlowSurvError as error:
        if not isinstance(source, str | Path):
            error.note = replace(error.note, text=f"{name}: {error.note.text}")
        raise


def _check_recipe(label: str, bag: Bag, first: Bag) -> None:
    if (bag.recipe, bag.features.shape[1]) != (first.recipe, first.features.shape[1]):
        raise FlowSurvError(
            f"The bags were not all made alike: {label} has {bag.recipe} and {bag.features.shape[1]} "
            f"values a tile, where others have {first.recipe} and {first.features.shape[1]}."
        )


def _label(name: str, bag: BagSource) -> str:
    return Path(bag).name if isinstance(bag, str | Path) else name
