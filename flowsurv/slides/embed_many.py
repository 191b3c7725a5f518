"""Encode a whole collection of slides into bag files, so that a run can be repeated until all are done."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from flowsurv.cluster import run_all
from flowsurv.errors import FlowSurvError, WeightsUnavailableError, Wording, in_python
from flowsurv.files.atomic import NoRoomError, new_file, remove_leftovers
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides import overlay
from flowsurv.slides.bags import inspect_bag, stream_bag
from flowsurv.slides.embed import Encoding
from flowsurv.slides.encoders.load import check_name
from flowsurv.slides.recipe import Recipe
from flowsurv.slides.slide import check_mpp
from flowsurv.slides.sources import content_files, content_hash, find_slides, slide_name
from flowsurv.slides.tiles import open_tiles

_PICTURES = "tissue"


@dataclass(frozen=True)
class Outcome:
    slide: Path
    status: Literal["encoded", "skipped", "failed"]
    tiles: int = 0
    reason: str = ""


@dataclass(frozen=True)
class Order:
    """What to make of each slide. With `pictures`, its tissue mask goes to `tissue/<slide name>.jpg` in `out`."""

    out: Path
    recipe: Recipe
    mpp: float | None = None
    pictures: bool = False

    def target(self, slide: Path) -> Path:
        return self.out / f"{slide_name(slide)}.h5"


def collect(paths: Sequence[Path], order: Order) -> list[Path]:
    """The slides at or below `paths`. A path that holds none is kept, to fail with its reason."""
    found = (slide for path in map(Path.absolute, paths) for slide in find_slides(path) or [path])
    return [slide for slide in dict.fromkeys(found) if not slide.is_relative_to(order.out.absolute() / _PICTURES)]


def embed_all(
    slides: Sequence[Path],
    order: Order,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    wording: Wording = in_python,
) -> Iterator[Outcome]:
    """One outcome for each slide, as they finish. Only what would fail every slide, such as a full disk, ends it."""
    check_mpp(order.mpp)
    check_name(order.recipe.encoder)
    order.out.mkdir(parents=True, exist_ok=True)
    names = Counter(order.target(slide).name.casefold() for slide in slides)
    clashing = {slide for slide in slides if names[order.target(slide).name.casefold()] > 1}
    for slide in sorted(clashing):
        reason = f"Several slides would be written to {order.target(slide).name}. Rename all but one."
        yield Outcome(slide, "failed", reason=reason)
    work = partial(_embed_one, order=order, progress=silent if workers or scheduler else progress)
    for slide, result in run_all(work, [slide for slide in slides if slide not in clashing], workers, scheduler):
        if isinstance(result, FlowSurvError):
            if isinstance(result, WeightsUnavailableError | NoRoomError) or result.note.kind == "unusable-device":
                raise result
            yield Outcome(slide, "failed", reason=result.note.worded(wording))
        elif isinstance(result, Exception):
            yield Outcome(slide, "failed", reason=f"{type(result).__name__}: {result}")
        else:
            yield result


def _embed_one(slide: Path, order: Order, progress: Progress) -> Outcome:
    target = order.target(slide)
    if done := slide.exists() and target.exists():
        count = _check_finished(slide, order)
    else:
        stamp = _stamp(slide) if slide.exists() else ""
        with open_tiles(slide, order.recipe, order.mpp) as tiles:
            encoding = Encoding([tiles], progress)
            notes = {"source_sha256": content_hash(content_files(slide)), "source_stamp": stamp}
            with closing(encoding.run()) as parts:
                features = ((rows, values) for _, rows, values in parts)
                stream_bag(encoding.bags[0], features, partial(encoding.windows, 0), target, notes)
        count = encoding.total
    remove_leftovers(target)
    picture = order.out / _PICTURES / f"{target.stem}.jpg"
    if order.pictures and not picture.exists():
        with open_tiles(slide, order.recipe, order.mpp) as tiles:
            if tiles.bag.coords is not None:
                with new_file(picture) as unfinished:
                    overlay.tissue(tiles.bag).save(unfinished, quality=90)
    return Outcome(slide, "skipped" if done else "encoded", count)


def _check_finished(slide: Path, order: Order) -> int:
    """The number of tiles in the slide's existing bag, which must be the one that this order would make."""
    target = order.target(slide)
    count, stated = inspect_bag(target)
    if "source_sha256" not in stated:
        cause = "was not made by this command"
    elif any(stated.get(name) != value for name, value in order.recipe.model_dump().items()):
        cause = f"was not made with {order.recipe}"
    elif order.mpp and (mpp := stated.get("mpp")) and order.mpp != mpp:
        cause = f"was made at {mpp:g} µm/px"
    elif stated.get("source_stamp") != _stamp(slide) and stated["source_sha256"] != content_hash(content_files(slide)):
        cause = "was made from another slide of that name"
    else:
        return count
    raise FlowSurvError(f"{target.name} exists, but it {cause}. Remove it, or choose another folder.")


def _stamp(slide: Path) -> str:
    """Size and time of change. While they stay the same, a finished slide's gigabytes are not read again."""
    states = [file.stat() for file in content_files(slide)]
    return f"{sum(s.st_size for s in states)}:{max((s.st_mtime_ns for s in states), default=0)}"
