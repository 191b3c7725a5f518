"""What the user has given for one patient, none of it read yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flowsurv.dashboard.case_region import Outlines
from flowsurv.dashboard.wording import Controls
from flowsurv.slides.bags import is_bag
from flowsurv.slides.sources import bag_stems, slide_name


@dataclass(frozen=True)
class SlideFiles:
    """One slide: its bag, its picture (a scan or a folder of tiles), or both."""

    bag: Path | None
    picture: Path | None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.bag, self.picture) if path]

    @property
    def name(self) -> str:
        return slide_name(self.paths[0])


def as_slides(paths: Sequence[Path]) -> list[SlideFiles]:
    """A bag and a picture of the same name are one slide."""
    pictures = [path for path in paths if not is_bag(path)]
    named = {name: path for path in pictures for name in bag_stems(path)}
    slides = [SlideFiles(path, named.get(path.stem)) for path in paths if is_bag(path)]
    return slides + [SlideFiles(None, path) for path in pictures if all(one.picture != path for one in slides)]


@dataclass(frozen=True)
class Outcome:
    """What is known to have happened to a cohort's patient."""

    months: float
    words: str


@dataclass
class Given:
    slides: list[SlideFiles] = field(default_factory=list)
    genes: dict[str, Any] = field(default_factory=dict)
    """The arguments of `read_genes`; empty without a gene file."""
    types: dict[str, str] = field(default_factory=dict)
    """The cancer type of each of a cohort's patients, since a sample may be placed among the others of its type."""
    covariates: dict[str, object] = field(default_factory=dict)
    patient: str | None = None
    """The id of a cohort's patient, whose genes are one row of the cohort's table."""
    outcome: Outcome | None = None
    mpp: float | None = None
    encoder: str | None = None
    regions: list[Outlines] = field(default_factory=list)
    """One for each slide."""
    shown: int = 0
    """Which of the slides the viewer shows."""
    controls: Controls = field(default_factory=Controls)
    """The controls that were drawn, which are the only ones that a message may name."""

    def __bool__(self) -> bool:
        return bool(self.slides or self.genes or self.covariates)
