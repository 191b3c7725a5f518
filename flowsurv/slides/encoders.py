"""Pretrained networks that turn tiles into feature vectors."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from flowsurv.errors import FlowSurvError
from flowsurv.hardware import best_device, fast_dtype

_RESNET50 = "timm/resnet50.tv_in1k"
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class WeightsUnavailableError(FlowSurvError):
    """An encoder's weights are not cached and cannot be downloaded."""


class Encoder:
    """A frozen network on the best device: uint8 tiles [batch, pixels, pixels, 3] to features [batch, width]."""

    def __init__(self, network: nn.Module, pixels: int, dtype: torch.dtype | None = None) -> None:
        self.device = best_device()
        self.dtype = dtype or fast_dtype(self.device)
        self.pixels = pixels
        # On a CPU the activations of a few tiles stay in cache, and larger batches are slower.
        self.batch = 128 if self.device.type == "cuda" else 4
        self._network = network.eval().to(self.device, self.dtype).to(memory_format=torch.channels_last)
        self._mean, self._sd = (255 * torch.tensor(values, device=self.device) for values in _IMAGENET)

    @torch.inference_mode()
    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        pixels = (torch.from_numpy(tiles).to(self.device) - self._mean) / self._sd
        maps = self._network(pixels.to(self.dtype).permute(0, 3, 1, 2))
        return maps.mean((2, 3), dtype=torch.float32).cpu().numpy()


def resnet50(dtype: torch.dtype | None = None) -> Encoder:
    """ImageNet ResNet-50 cut after its third stage: 1,024 values a tile, as in CLAM and TRIDENT."""
    import timm
    from safetensors.torch import load_file

    with torch.device("meta"):
        full = timm.create_model("resnet50")
    full.load_state_dict(load_file(_hub_weights(_RESNET50)), assign=True)
    stages = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3")
    network = nn.Sequential(*map(full.get_submodule, stages)).eval()
    _fold_batch_norms(network)
    return Encoder(network, 224, dtype)


ENCODERS: dict[str, Callable[[], Encoder]] = {"resnet50": resnet50}


@cache
def load_encoder(name: str) -> Encoder:
    if name not in ENCODERS:
        raise FlowSurvError(f"There is no encoder '{name}' in this release. It has: {', '.join(ENCODERS)}.")
    return ENCODERS[name]()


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
