"""The weights of the `resnet50` and `hipt` encoders: downloaded once and checked, or read from a folder."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from flowsurv.errors import WeightsUnavailableError
from flowsurv.files.atomic import new_file, remove_leftovers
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
            f"{path} is cut off, damaged or another model's. Fetch {WEIGHTS} (100 MB) from "
            f"https://huggingface.co/{RESNET50} into {offer_folder(RESNET50)}."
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
    paths = [_download(file, progress) if _remote() else _folder() / file.name for file in HIPT_FILES]
    if absent := [path.name for path in paths if not path.is_file()]:
        raise _unavailable(f"{_folder()} has no {absent[0]}")
    other = [path for path, file in zip(paths, HIPT_FILES, strict=True) if file_hash(path) != file.sha256]
    if other and os.environ.get(UNCHECKED_VARIABLE) != "1":
        raise WeightsUnavailableError(
            f"{other[0]} does not have the SHA-256 of the published hipt weights. Download it again, or set "
            f"{UNCHECKED_VARIABLE}=1 to use other weights on purpose."
        )
    return paths, not other


def _is_published(path: Path, sha256: str) -> bool:
    return path.is_file() and file_hash(path) == sha256


def _source() -> str:
    host = os.environ.get("FLOWSURV_MIRROR") or _HOST
    return (os.environ.get(SOURCE_VARIABLE) or f"{host.rstrip('/')}/{_FOLDER}").rstrip("/")


def _remote() -> bool:
    return _source().startswith(("http://", "https://"))


def _folder() -> Path:
    return cache_folder() / "weights" if _remote() else Path(_source())


def _gigabytes() -> str:
    return f"{sum(file.size for file in HIPT_FILES) / 1e9:.1f} GB"


def _download(file: Published, progress: Progress) -> Path:
    """Workers that share a cache wait for the first one's download."""
    import pooch
    from filelock import FileLock

    path = _folder() / file.name
    if _is_published(path, file.sha256):
        return path
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=_Megabytes(file, progress), timeout=(5, 60), chunk_size=1 << 20)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _is_published(path, file.sha256):
                remove_leftovers(path)
                with new_file(path) as partial:
                    address = f"{_source()}/{file.name}"
                    pooch.retrieve(address, file.sha256, partial.name, partial.parent, downloader=downloader)
    except OSError as error:
        raise _unavailable(f"the download of {file.name} failed") from error
    except ValueError as error:
        raise _unavailable(f"the downloaded {file.name} had the wrong SHA-256 and was discarded") from error
    return path


def _unavailable(cause: str) -> WeightsUnavailableError:
    return WeightsUnavailableError(
        f"The hipt encoder's weights are not at hand: {cause}. Download "
        f"{' and '.join(f'{_HOST}/{_FOLDER}/{file.name}' for file in HIPT_FILES)} "
        f"({_gigabytes()}, non-commercial academic use) into {_folder()}, "
        f"or into another folder that you name in {SOURCE_VARIABLE}. "
        "The model tcga-coadread takes slides without them, and every model takes genes alone."
    )


class _Megabytes:
    """The progress bar that pooch asks for, reporting to a `Progress`."""

    def __init__(self, file: Published, progress: Progress) -> None:
        self.total, self._file, self._progress, self._done = file.size, file, progress, 0

    def update(self, count: int) -> None:
        if self._done < self._file.size:
            self._done = min(self._done + count, self._file.size)
            megabytes = self._file.size // 10**6 + 1
            self._progress(f"Downloading {self._file.name}, MB", megabytes * self._done // self._file.size, megabytes)

    def reset(self) -> None:
        """pooch rewinds its bar and fills it in one step at the end, which need not be shown."""

    close = reset
