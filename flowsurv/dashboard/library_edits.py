"""Rename, delete, pack and take in the models and cohorts that the dashboard keeps."""

import shutil
import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from flowsurv.checkpoint.store import CARD, load_checkpoint
from flowsurv.cohorts.cohort_bags import bag_files
from flowsurv.cohorts.folder import DESCRIPTION, cohort_table, description_of, write_description
from flowsurv.dashboard import library
from flowsurv.dashboard.stored_comparisons import comparisons_of
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import new_file, new_folder
from flowsurv.files.scratch import Scratch
from flowsurv.slides.archives import forget_unpacked, is_zip, unpack
from flowsurv.slides.sources import bag_stems, content_files


def rename(folder: Path, name: str, owner: str, taken: Collection[str]) -> Path:
    """`taken` are the names in the list that it is in. A model's comparisons follow it."""
    _check_may_change(folder, owner)
    target = library.place(name, folder.parent, set(taken) - {folder.name})
    try:
        folder.rename(target)
    except OSError as error:
        raise FlowSurvError(f"{folder.name} could not be renamed ({error.strerror}). Try another name.") from error
    if target.parent == library.cohorts_folder(owner):
        _retitle(target, target.name)
    if target.name.casefold() != folder.name.casefold():
        shutil.rmtree(comparisons_of(target), ignore_errors=True)  # Those of a model that was deleted by hand.
    with suppress(FileNotFoundError):
        comparisons_of(folder).rename(comparisons_of(target))
    return target


def delete(folder: Path, owner: str) -> None:
    """It leaves the list in one step, so that no half of it is ever offered. A model's comparisons go with it."""
    _check_may_change(folder, owner)
    try:
        with Scratch(folder.parent) as waste:
            folder.rename(waste / "deleted")
    except OSError as error:
        raise FlowSurvError(f"{folder.name} could not be deleted ({error.strerror}). Try again later.") from error
    shutil.rmtree(comparisons_of(folder), ignore_errors=True)


def pack(folder: Path, target: Path) -> Path:
    """A zip that holds the folder. It is not compressed, since weights, features and slides hardly shrink."""
    with new_file(target) as partial, zipfile.ZipFile(partial, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("[!.]*")):
            archive.write(path, path.relative_to(folder.parent))
    return target


def take_model(files: Sequence[Path], owner: str) -> Path:
    """Keep an uploaded model, given as a zip or as the files of its folder, for its owner alone."""
    content = unpack(files[0]) if len(files) == 1 and is_zip(files[0]) else None
    forget_unpacked()
    source = content.path if content else files[0].parent
    if not (source / CARD).is_file():
        raise FlowSurvError(f"That is not a model: it has no {CARD}. Give the zip that this page downloads.")
    try:
        title = load_checkpoint(source).card.cohort.title
    except FlowSurvError as error:
        text = error.note.text.replace(str(source), files[0].name if content else "the upload")
        raise FlowSurvError(text, kind=error.note.kind) from error
    name = library.free_name(files[0].stem if content else title, library.models(owner))
    with new_folder(target := library.new_model(name, owner, private=True)) as folder:
        for path in filter(Path.is_file, source.glob("[!.]*")):
            shutil.copyfile(path, folder / path.name)
    return target


def take_cohort(source: Path, owner: str) -> Path:
    """Keep an uploaded cohort folder as it is. Bags that were selected together with its tables go into `bags`."""
    if cohort_table(source, "patients") is None:
        raise FlowSurvError(
            f"{DESCRIPTION} came without its patients.csv. Give the cohort's files together, or their zip."
        )
    for path in bag_files(source):
        (source / "bags").mkdir(exist_ok=True)
        path.replace(source / "bags" / path.name)
    return keep_cohort(source, [], library.free_name(description_of(source).title, library.cohorts(owner)), owner)


def keep_cohort(source: Path, slides: Sequence[Path], name: str, owner: str) -> Path:
    """Copy a cohort folder and its bags' slides to where the owner's cohorts are kept."""
    target = library.new_cohort(name, owner)
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with new_folder(target) as folder:
        shutil.copytree(source, folder, dirs_exist_ok=True)
        bags = {path.stem for path in bag_files(folder / "bags")}
        for slide in (slide for slide in slides if bag_stems(slide) & bags):
            for path in content_files(slide):
                (copy := folder / "slides" / path.relative_to(slide.parent)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        _retitle(folder, target.name)
    return target


def _retitle(cohort: Path, title: str) -> None:
    write_description(cohort, description_of(cohort).model_copy(update={"title": title}))


def _check_may_change(folder: Path, owner: str) -> None:
    if not library.is_kept_here(folder, owner):
        raise FlowSurvError(f"{folder.name} was not made in the dashboard, so it cannot be changed here.")
    if library.in_use(folder):
        raise FlowSurvError(f"Work that is still running uses {folder.name}. Wait for it to end, or cancel it.")
