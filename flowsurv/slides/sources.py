"""What a path holds: one slide, which may be several files, a folder of tiles, or a collection of those."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import openslide

from flowsurv.errors import FlowSurvError
from flowsurv.slides.tile_files import TILE_SUFFIXES, looks_like_tile

SCANNER_SUFFIXES = (".svs", ".ndpi", ".scn", ".mrxs", ".vms", ".vmu", ".svslide", ".bif", ".czi", ".avs", ".btf")
SLIDE_SUFFIXES = (*SCANNER_SUFFIXES, *TILE_SUFFIXES, ".dcm", ".zip")
_PICTURES = (".png", ".jpg", ".jpeg")
_TILES_SAMPLED = 8


def slide_name(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem


def bag_stems(slide: Path) -> set[str]:
    """The names under which a bag counts as this slide's."""
    return {slide_name(slide), slide_name(slide).removesuffix(".ome")}


def find_slides(path: Path) -> list[Path]:
    """The slides at or below a path. A DICOM folder, a folder of tiles and a zip each count as one."""
    if not path.is_dir():
        return [path]
    if (path / "Slidedat.ini").exists():
        index = path.resolve().with_name(f"{slide_name(path)}.mrxs")
        return [index if index.exists() else path]
    entries = sorted(path.glob("[!.]*"))
    below = [
        slide
        for entry in entries
        if entry.is_dir() and not (entry.is_symlink() and entry.resolve() in (path.resolve() / "_").parents)
        for slide in find_slides(entry)
    ]
    if is_tile_folder(path):
        return [path, *below]
    files = [entry for entry in entries if entry.suffix.lower() in SLIDE_SUFFIXES and not entry.is_dir()]
    scans = tuple(file.stem for file in files if file.suffix.lower() not in _PICTURES)
    # A picture named after a scan is its thumbnail or label, or one of the parts of a VMS slide.
    files = [
        file
        for file in files
        if file.suffix.lower() != ".dcm" and not (file.suffix.lower() in _PICTURES and file.stem.startswith(scans))
    ]
    found = [*([path] if _dicom_files(path) else []), *files, *below]
    return list({slide.absolute(): slide for slide in found}.values())


def is_tile_folder(path: Path) -> bool:
    """Whether a folder holds small square images and no scanner's files."""
    if not path.is_dir():
        return False
    files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in SLIDE_SUFFIXES)
    if not files or any(file.suffix.lower() not in TILE_SUFFIXES for file in files):
        return False
    sample = files[:: max(1, len(files) // _TILES_SAMPLED)]
    return 2 * sum(map(looks_like_tile, sample)) > len(sample)


def entry_file(path: Path, name: str) -> Path:
    """The file to open for the one slide at `path`, which the user knows as `name`."""
    slides = find_slides(path)
    if len(slides) > 1:
        raise FlowSurvError(
            f"{name} holds {len(slides)} slides ({slides[0].name}, {slides[1].name}, …). Give each of one patient's "
            "slides on its own."
        )
    if slides and not slides[0].is_dir():
        return slides[0]
    if not slides or not (files := _dicom_files(slides[0])):
        raise FlowSurvError(
            f"{name} holds no slide and no tiles. Give a slide file, all the files of a DICOM or MRXS slide, "
            "or a folder of square PNG, JPEG or TIFF tiles."
        )
    series: dict[str | None, Path] = {}
    for file in files:
        with suppress(openslide.OpenSlideError), openslide.OpenSlide(file) as opened:
            series.setdefault(opened.properties.get("dicom.SeriesInstanceUID"), file)
    if len(series) > 1:
        raise FlowSurvError(f"{name} holds {len(series)} DICOM slides. Put each one's files in a folder of its own.")
    return next(iter(series.values()), files[0])


def content_files(path: Path) -> list[Path]:
    """Every file that the pixels of the slide at `path` may come from."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return sorted(file for file in path.rglob("[!.]*") if file.is_file())
    if suffix == ".mrxs":
        return [path, *content_files(path.with_suffix(""))] if path.with_suffix("").is_dir() else [path]
    if suffix in (".vms", ".vmu"):
        return [path, *sorted(file for file in path.parent.iterdir() if file.is_file() and _part_of(file, path))]
    return [path, *_dicom_files(path.parent)] if _is_dicom(path) else [path]


def content_hash(files: Iterable[Path]) -> str:
    """SHA-256 over the files' SHA-256s, in order. A file is read again only if it has changed."""
    digests = (file_hash(file) for file in files)
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def file_hash(path: Path) -> str:
    return _file_hash(*file_state(path))


def file_state(path: Path) -> tuple[Path, tuple[int, ...]]:
    """Stays the same for as long as the file does."""
    status = path.stat()
    return path.resolve(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _file_hash(path: Path, state: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _part_of(file: Path, index: Path) -> bool:
    return file.name.startswith(index.stem) and file.suffix.lower() in (".jpg", ".ngr", ".opt")


def _dicom_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.is_file() and _is_dicom(file))


def _is_dicom(file: Path) -> bool:
    """Archives often name DICOM files by a bare number or by their dotted identifier."""
    bare = not file.suffix or file.suffix[1:].isdigit()
    return file.suffix.lower() == ".dcm" or (bare and openslide.OpenSlide.detect_format(file) == "dicom")
