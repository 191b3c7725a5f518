"""A Hugging Face repository's files: those carried into FlowSurv's cache, those downloaded before, or a download."""

import json
from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, constants, snapshot_download, try_to_load_from_cache

from flowsurv.errors import WeightsUnavailableError
from flowsurv.runtime.paths import cache_folder

CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
_INDEX = ".index.json"
_FORMS = {WEIGHTS: (WEIGHTS, WEIGHTS + _INDEX, "pytorch_model.bin", "pytorch_model.bin" + _INDEX)}


def _carried(repository: str) -> Path:
    return cache_folder() / "weights" / repository


def offer_folder(repository: str) -> Path:
    """Make the folder where a user may put files that were fetched on another machine."""
    with suppress(OSError):
        _carried(repository).mkdir(parents=True, exist_ok=True)
    return _carried(repository)


def hub_folder(repository: str, *names: str) -> Path:
    """A folder with these files, where `WEIGHTS` stands for any form of them. Only absent files need a network."""
    cached = (try_to_load_from_cache(repository, form) for form in _forms(names[0]))
    for folder in (_carried(repository), *(Path(path).parent for path in cached if isinstance(path, str))):
        if all(any(_is_whole(folder / form) for form in _forms(name)) for name in names):
            return folder
    try:
        return _download(repository, names)
    except WeightsUnavailableError:
        raise
    except Exception as error:  # A broken transfer raises the errors of whichever client huggingface_hub uses.
        raise _unavailable(repository, names, error) from error


def _forms(name: str) -> tuple[str, ...]:
    return _FORMS.get(name, (name,))


def _shards(path: Path) -> set[str]:
    return set(json.loads(path.read_bytes())["weight_map"].values()) if path.name.endswith(_INDEX) else set()


def _is_whole(path: Path) -> bool:
    with suppress(ValueError, KeyError):
        return path.is_file() and all((path.parent / shard).is_file() for shard in _shards(path))
    return False


def _download(repository: str, names: tuple[str, ...]) -> Path:
    # This asks once. Without a connection, the download itself would keep trying for half a minute or more.
    listed = HfApi().model_info(repository, timeout=constants.HF_HUB_ETAG_TIMEOUT).siblings or []
    offered, wanted = {file.rfilename for file in listed}, []
    for name in names:
        if (form := next((form for form in _forms(name) if form in offered), None)) is None:
            raise WeightsUnavailableError(
                f"huggingface.co/{repository} has no {name}, so it is not an image encoder in the layout of timm or "
                "of transformers. Choose another, or make the bags with its own tools."
            )
        wanted += [form, form.removesuffix(_INDEX).replace(".", "-*.")] if form.endswith(_INDEX) else [form]
    return Path(snapshot_download(repository, allow_patterns=wanted))


def _unavailable(repository: str, names: tuple[str, ...], error: Exception) -> WeightsUnavailableError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    cause = f"HTTP {status}" if status else getattr(error, "strerror", None) or "no connection, or it was cut off"
    refused = "Check the name; for a gated model, accept its terms on that page and set HF_TOKEN. Or"
    files = WEIGHTS if names == (WEIGHTS,) else f"its .json files and its weights ({WEIGHTS}, if it has that)"
    return WeightsUnavailableError(
        f"The encoder at https://huggingface.co/{repository} could not be downloaded ({cause}).",
        kind="weights",
        remedy=f"{refused if status in (401, 403, 404) else 'Try again, or'} fetch {files} from there "
        f"into {offer_folder(repository)}.",
    )
