"""A cohort's bags, joined to their patients."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from flowsurv.cohorts.samples import owner_of
from flowsurv.cohorts.stored_bag import StoredBag
from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.identifiers import Roster
from flowsurv.slides.bags import BagSource, as_bag, is_bag
from flowsurv.slides.feature_checks import check_alike, usual_peak
from flowsurv.slides.recipe import Recipe

Bags = str | Path | Mapping[str, BagSource | list[BagSource]]
"""A folder of bag files that are named after their patients, or each patient's bag or bags by id."""


def bag_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if is_bag(path))


def named_bags(bags: Bags) -> list[tuple[str, BagSource]]:
    """Each bag, unread, with the name that tells its patient."""
    if isinstance(bags, Mapping):
        return [(str(name), bag) for name, own in bags.items() for bag in (own if isinstance(own, list) else [own])]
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
            f"The slides of {folder} are not encoded yet. Embed those in {folder / 'slides'} into {folder / 'bags'}.",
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


def read_bags(
    given: Bags, roster: Roster, encoder: str | None, room: int, notes: list[Note]
) -> tuple[dict[str, np.ndarray | StoredBag], Recipe | None]:
    """Each patient's tiles, and how they were made. Once `room` bytes are held, further files stay on disk."""
    bags: dict[str, np.ndarray | StoredBag] = {}
    first, held, peaks = None, 0, {}
    for owner, named in bags_by_patient(given, roster, notes).items():
        parts = [as_bag(source, encoder) for _, source in named]
        first = first or parts[0]
        for label, bag in zip((_label(*one) for one in named), parts, strict=True):
            if (bag.recipe, bag.features.shape[1]) != (first.recipe, first.features.shape[1]):
                raise FlowSurvError(
                    f"The bags were not all made alike: {label} has {bag.recipe} and {bag.features.shape[1]} "
                    f"values a tile, where others have {first.recipe} and {first.features.shape[1]}."
                )
            peaks[label] = usual_peak(bag.features)
        features = np.concatenate([bag.features for bag in parts])
        held += features.nbytes
        paths = [Path(source).resolve() for _, source in named if isinstance(source, str | Path)]
        bags[owner] = (
            StoredBag(paths, encoder, features.shape) if held > room and len(paths) == len(named) else features
        )
    check_alike(peaks)
    return bags, first.recipe if first else None


def _label(name: str, bag: BagSource) -> str:
    return Path(bag).name if isinstance(bag, str | Path) else name
