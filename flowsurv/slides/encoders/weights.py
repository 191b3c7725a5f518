"""The weights of the `resnet50` and `hipt` encoders: downloaded once and checked, or read from a folder."""

import logging
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from flowsurv.errors import FlowSurvError, WeightsUnavailableError
from flowsurv.files.atomic import remove_leftovers
from flowsurv.files.download import DownloadError, download, is_remote, source
from flowsurv.runtime.paths import cache_folder
from flowsurv.runtime.progress import Progress
from flowsurv.slides.sources import file_hash

SOURCE_VARIABLE = "FLOWSURV_HIPT_WEIGHTS"
UNCHECKED_VARIABLE = "FLOWSURV_HIPT_UNCHECKED"
_HOST = "https://media.githubusercontent.com/media"
_FOLDER = "mahmoodlab/HIPT/master/HIPT_4K/Checkpoints"
RESNET50 = "timm/resnet50.tv_in1k"
RESNET50_SHA256 = "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888"


@dataclass(frozen=True)
class Published:
    name: str
    size: int
    sha256: str

    @property
    def link(self) -> str:
        return f"{_HOST}/{_FOLDER}/{self.name}"


HIPT_FILES = (
    Published("vit256_small_dino.pth", 704238867, "6960cd5a8657dc8bb214671aa0c6dbd3f5b698e84386884955836487ddc89e24"),
    Published("vit4k_xs_dino.pth", 395710078, "2b0bd9e9a602a35f2bb3f76da39d2b53a91f23fc3f115dc59a63267d95ad2b7b"),
)


def resnet50_weights() -> Path:
    """Checked by hash, since every other ResNet-50's file has the same name and shapes and would load silently."""
    from flowsurv.slides.encoders.hub_files import WEIGHTS, hub_folder, offer_folder

    path = hub_folder(RESNET50, WEIGHTS) / WEIGHTS
    if not _is_published(path, RESNET50_SHA256):
        raise WeightsUnavailableError(
            "The resnet50 encoder's weights are cut off, damaged or another model's.",
            kind="weights",
            remedy=f"Fetch {WEIGHTS} (100 MB) from https://huggingface.co/{RESNET50} into {offer_folder(RESNET50)}.",
        )
    return path


def download_notice(encoder: str) -> str | None:
    """The size and terms of the `hipt` weights, if using this encoder would download them now."""
    if encoder != "hipt" or not _remote() or all((_folder() / file.name).exists() for file in HIPT_FILES):
        return None
    return (
        f"The hipt encoder downloads {_gigabytes()} of weights on first use. The Mahmood Lab offers them for "
        "non-commercial academic use only: see the licence at github.com/mahmoodlab/HIPT."
    )


def hipt_weights(progress: Progress) -> tuple[list[Path], bool]:
    """Both files, and whether they are the published ones, which they must be unless the user has waived that."""
    if notice := download_notice("hipt"):
        logging.getLogger(__name__).warning(notice)
    for file in _not_published() if _remote() else ():
        _download(file, progress)
    paths = [_folder() / file.name for file in HIPT_FILES]
    if absent := [path.name for path in paths if not path.is_file()]:
        raise _unavailable(f"{absent[0]} is missing")
    other = [_folder() / file.name for file in _not_published()]
    if other and os.environ.get(UNCHECKED_VARIABLE) != "1":
        raise WeightsUnavailableError(
            f"{other[0].name} does not have the SHA-256 of the published hipt weights.",
            kind="hipt-weights",
            remedy=f"Download {other[0]} again, or set {UNCHECKED_VARIABLE}=1 to use other weights on purpose.",
        )
    return paths, not other


def accept_hipt_files(paths: Iterable[Path]) -> list[Published]:
    """Copy files that a user downloaded, under any names, to where they are looked for. Return those still missing."""
    published = {file.sha256: file for file in HIPT_FILES}
    for path in paths:
        if (file := published.get(file_hash(path))) is None:
            raise FlowSurvError(
                f"{path.name} is not one of the published hipt files, or is cut off. Download it again."
            )
        download(str(path), _folder() / file.name, file.sha256)
    return _not_published()


def _not_published() -> list[Published]:
    """The files that are missing from the folder, or have another hash. They are hashed side by side."""
    with ThreadPoolExecutor() as pool:
        sound = pool.map(lambda file: _is_published(_folder() / file.name, file.sha256), HIPT_FILES)
    return [file for file, is_sound in zip(HIPT_FILES, sound, strict=True) if not is_sound]


def _is_published(path: Path, sha256: str) -> bool:
    return path.is_file() and file_hash(path) == sha256


def _source() -> str:
    return (os.environ.get(SOURCE_VARIABLE) or f"{source(_HOST)}/{_FOLDER}").rstrip("/")


def _remote() -> bool:
    return is_remote(_source())


def _folder() -> Path:
    return cache_folder() / "weights" if _remote() else Path(_source())


def _gigabytes() -> str:
    return f"{sum(file.size for file in HIPT_FILES) / 1e9:.1f} GB"


def _download(file: Published, progress: Progress) -> None:
    """Workers that share a cache wait for the first one's download."""
    path, megabytes, done = _folder() / file.name, file.size // 10**6 + 1, 0

    def received(count: int) -> None:
        nonlocal done
        done = min(done + count, file.size)
        progress(f"Downloading {file.name}, MB", megabytes * done // file.size, megabytes)

    try:
        with FileLock(path.with_suffix(".lock")):
            remove_leftovers(path)
            download(f"{_source()}/{file.name}", path, file.sha256, received)
    except (DownloadError, OSError) as error:
        wrong = isinstance(error.__cause__, ValueError)
        raise _unavailable(f"the download of {file.name} {'had the wrong SHA-256' if wrong else 'failed'}") from error


def _unavailable(cause: str) -> WeightsUnavailableError:
    return WeightsUnavailableError(
        f"The hipt encoder's weights are not at hand: {cause}.",
        kind="hipt-weights",
        remedy=f"Download {' and '.join(file.link for file in HIPT_FILES)} "
        f"({_gigabytes()}, non-commercial academic use) into {_folder()}, "
        f"or into another folder that you name in {SOURCE_VARIABLE}. "
        "The model tcga-coadread takes slides without them, and every model takes genes alone.",
    )
