"""Pretrained networks that turn tiles into feature vectors."""

import threading
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from flowsurv.errors import FlowSurvError
from flowsurv.hardware import best_device, fast_dtype
from flowsurv.progress import Progress, silent
from flowsurv.slides.presets import IMAGENET, PRESETS, Colours, standard_name
from flowsurv.slides.sources import content_hash
from flowsurv.slides.weights import WeightsUnavailableError, hipt_weights, resnet50_weights

_RESNET50 = "timm/resnet50.tv_in1k"
_loading = threading.Lock()


class Encoder:
    """A frozen network on the best device: uint8 tiles [batch, pixels, pixels, 3] to features [batch, width].

    Without `colours`, the network is handed the uint8 values. `variant` tells other weights from the published ones.
    """

    def __init__(
        self,
        network: nn.Module,
        pixels: int,
        dtype: torch.dtype | None = None,
        colours: Colours | None = IMAGENET,
        variant: str = "",
    ) -> None:
        self.device = best_device()
        self.dtype = dtype or fast_dtype(self.device)
        self.pixels, self.variant = pixels, variant
        # On a CPU the activations of a few tiles stay in cache, and larger batches are slower.
        self.batch = max(1, (128 if self.device.type == "cuda" else 4) * 256**2 // max(pixels, 256) ** 2)
        self._network = network.eval().to(self.device, self.dtype).to(memory_format=torch.channels_last)
        self._colours = None if colours is None else 255 * torch.tensor(colours, device=self.device)

    @torch.inference_mode()
    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy(tiles).to(self.device)
        if self._colours is not None:
            pixels = ((pixels - self._colours[0]) / self._colours[1]).to(self.dtype)
        features: Tensor = self._network(pixels.permute(0, 3, 1, 2))
        return (features.mean((2, 3), dtype=torch.float32) if features.ndim == 4 else features.float()).cpu().numpy()


def resnet50(dtype: torch.dtype | None = None) -> Encoder:
    """ImageNet ResNet-50 cut after its third stage: 1,024 values a tile, as in CLAM and TRIDENT."""
    import timm
    from safetensors.torch import load_file

    with torch.device("meta"):
        full = timm.create_model("resnet50")
    full.load_state_dict(load_file(resnet50_weights()), assign=True)
    stages = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3")
    network = nn.Sequential(*map(full.get_submodule, stages)).eval()
    _fold_batch_norms(network)
    return Encoder(network, 224, dtype)


def check_name(name: str) -> None:
    """Refuse a name that no encoder has, without loading or downloading anything."""
    if standard_name(name) in ("resnet50", "hipt", *PRESETS):
        return
    from flowsurv.slides.hub import is_known

    if not is_known(standard_name(name)):
        raise FlowSurvError(
            f"There is no encoder '{name}'. Choose resnet50, hipt, {', '.join(PRESETS)}, "
            "a timm model, or a Hugging Face repository as owner/name."
        )


def load_encoder(name: str, progress: Progress = silent) -> Encoder:
    """The encoder, loaded once a process. `progress` hears of a download."""
    check_name(name)
    name = standard_name(name)
    if name == "hipt":
        paths, published = hipt_weights(progress)
        with _loading:
            return _hipt(*paths, "" if published else content_hash(paths))
    with _loading:
        return _by_name(name)


@cache
def _by_name(name: str) -> Encoder:
    if name == "resnet50":
        return resnet50()
    from flowsurv.slides.hub import load_pretrained

    found = load_pretrained(name)
    return Encoder(found.network, found.pixels, torch.float32, found.colours)


@cache
def _hipt(patch_file: Path, region_file: Path, variant: str) -> Encoder:
    from flowsurv.slides.hipt import REGION, load_hipt

    return Encoder(load_hipt(patch_file, region_file), REGION, torch.float32, None, variant)


def _hub_weights(repository: str) -> str:
    """The cached file, so that only the first use needs a network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors")
    try:
        return cached if isinstance(cached, str) else hf_hub_download(repository, "model.safetensors")
    except OSError as error:
        raise WeightsUnavailableError(
            f"The encoder's weights (huggingface.co/{repository}, 100 MB) could not be downloaded. "
            "Connect to the internet once, or point HF_HOME at a copy of a Hugging Face cache that has them."
        ) from error


def _fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch norm into the convolution declared before it."""
    children = list(module.named_children())
    for (name, conv), (norm_name, norm) in pairwise(children):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, name, nn.utils.fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, nn.Identity())
    for _, child in children:
        _fold_batch_norms(child)
