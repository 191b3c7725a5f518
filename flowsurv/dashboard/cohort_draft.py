"""A cohort that is being brought in: its files so far, and the work that makes a cohort folder of them.

The files lie in the workspace, and the choices about them are named `draft.…`. Both go when the cohort is saved.
"""

import hashlib
import shutil
import time
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowsurv.cohorts.folder import DESCRIPTION
from flowsurv.cohorts.make import make_cohort
from flowsurv.dashboard import library_edits
from flowsurv.dashboard.cohort_checkup import CheckUp
from flowsurv.dashboard.cohort_columns import CONTROLS
from flowsurv.dashboard.workspace import Workspace
from flowsurv.errors import FlowSurvError, Note
from flowsurv.genes.gene_files import list_files
from flowsurv.runtime.progress import Progress
from flowsurv.slides.archives import forget_unpacked, is_zip, unpack
from flowsurv.slides.embed_many import Order, embed_all
from flowsurv.slides.recipe import Recipe
from flowsurv.slides.sources import SCANNER_SUFFIXES

DRAFT, CHECK, ENCODE = "draft", "draft check", "draft encoding"
Files = Mapping[str, Sequence[Path]]
"""The files of each kind."""

_NO_PART_OF_A_SLIDE = (".csv", ".tsv", ".xlsx", ".parquet", ".gz", ".maf", ".sf", ".h5", ".pt")


def take_upload(space: Workspace) -> Path | None:
    """Add the files that just arrived to the draft. If they are a whole cohort, keep it at once, and return it."""
    try:
        for path in space.files("cohort"):
            if is_zip(path) and _is_collection(path):
                content = unpack(path)
                forget_unpacked()
                shutil.move(content.path, path.with_suffix(""))
                path.unlink()
        if described := next((path for path in space.files("cohort") if path.name == DESCRIPTION), None):
            return library_edits.take_cohort(described.parent, space.name)
        if batch := space.uploads.get("cohort"):
            _add(space, list(batch.iterdir()))
        return None
    finally:
        space.empty("cohort")


def _is_collection(archive: Path) -> bool:
    """Whether a zip holds tables, bags or several scans, and so is not one slide."""
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(archive) as opened:
        names = [name.lower() for name in opened.namelist() if not name.startswith("__MACOSX/")]
        scans = [name for name in names if name.endswith(SCANNER_SUFFIXES)]
        return len(scans) > 1 or any(name.endswith(_NO_PART_OF_A_SLIDE) for name in names)
    return False


def _add(space: Workspace, entries: list[Path]) -> None:
    """A file takes the place of an earlier one of its name, and of what was encoded from that."""
    folder = space.uploads.setdefault(DRAFT, space.folder / f"{DRAFT}-{time.time_ns()}" / "files")
    space.make_folder(folder)
    for entry in entries:
        shutil.rmtree(folder / entry.name, ignore_errors=True)
        entry.replace(folder / entry.name)
        for encoded in folder.parent.glob("bags_*"):
            (encoded / f"{entry.stem}.h5").unlink(missing_ok=True)
    space.sizes[folder] = sum(path.stat().st_size for path in space.files(DRAFT))


def draft_files(space: Workspace) -> list[Path]:
    with suppress(FlowSurvError):
        return list_files(space.uploads.get(DRAFT))
    return []


def discard(space: Workspace) -> None:
    for name in (CHECK, ENCODE):
        if job := space.jobs.pop(name, None):
            job.cancel()
            job.wait(5)
    for held in (space.choices, space.memory):
        for name in [name for name in held if name.startswith(DRAFT)]:
            del held[name]
    space.empty(DRAFT)


def encoding_order(space: Workspace, recipe: Recipe, mpp: float | None) -> Order:
    """Each way to encode has its own folder, so that a cancelled run resumes and no bag of another kind is taken."""
    name = hashlib.sha256(repr((recipe, mpp)).encode()).hexdigest()[:12]
    return Order(space.uploads[DRAFT].with_name(f"bags_{name}"), recipe, mpp)


def encode(slides: Sequence[Path], order: Order, progress: Progress) -> list[Note]:
    """One bar covers all the slides. Returns a note for each that failed."""
    failed, finished = [], 0

    def report(task: str, done: int, total: int) -> None:
        share = (finished + done / max(total, 1)) / len(slides)
        progress("Encoding the slides, in percent", round(100 * share), 100)

    outcomes = embed_all(slides, order, progress=report, wording=CONTROLS)
    for finished, outcome in enumerate(outcomes, start=1):  # noqa: B007
        if outcome.status == "failed":
            text = f"The slide {outcome.slide.name} is left out. {outcome.reason}"
            failed.append(Note("slide-left-out", text))
    return failed


def check(draft: Path, files: Files, reading: Mapping[str, Any], progress: Progress) -> tuple[Path, CheckUp]:
    """Make the cohort folder beside the draft's files, exactly as it would be saved."""
    given = defaultdict(list, files)
    for kind in ("sample_sheet", "gene_sets"):
        if len(given[kind]) > 1:
            names = " and ".join(path.name for path in given[kind][:2])
            raise FlowSurvError(f"{names} are of a kind of which a cohort takes one. Remove one of them.")
    for old in draft.parent.glob("checked_*"):
        shutil.rmtree(old, ignore_errors=True)
    folder = draft.with_name(f"checked_{time.time_ns()}") / "This cohort"
    cohort = make_cohort(
        [*given["clinical"], *given["both"]] or None,
        folder,
        genes=[*given["genes"], *given["both"]],
        mutations=given["mutations"],
        copy_number=given["copy_number"],
        sample_sheet=next(iter(given["sample_sheet"]), None),
        gene_sets=next(iter(given["gene_sets"]), None),
        bags=given["bags"] or None,
        progress=progress,
        **reading,
    )
    return folder, CheckUp.of(cohort)
