"""Pretrained networks that turn tiles into feature vectors."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from flowsurv.errors import FlowSurvError
from flowsurv.runtime.device import best_device, fast_dtype
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.encoders import resnet
from flowsurv.slides.encoders.presets import PRESETS, Colours, standard_name
from flowsurv.slides.encoders.tile_batches import CPU_BATCH, Batched
from flowsurv.slides.encoders.weights import hipt_weights, resnet50_weights
from flowsurv.slides.sources import content_hash

_REGION_PIXELS = 2048
_GPU_READERS = 16
_LARGE_NETWORK = 100_000_000
"""Parameters. One tile then takes a core seconds, which is as long as a cancel should wait."""
_loading = threading.Lock()


class Encoder:
    """A frozen network on the best device: uint8 tiles [tiles, pixels, pixels, 3] to features [tiles, width].

    Without `colours`, the network is handed the uint8 values. `variant` tells other weights from the published ones.
    It is fastest when `streams` threads each give it `batch` tiles at a time.
    """

    def __init__(self, network: nn.Module, pixels: int, colours: Colours | None = None, variant: str = "") -> None:
        self.device, self.pixels, self.variant = best_device(), pixels, variant
        self._network = network.eval().to(self.device).to(memory_format=torch.channels_last)
        self._colours = None if colours is None else 255 * torch.tensor(colours, device=self.device)
        self._encode: Callable[[Tensor], Tensor]
        if pixels >= _REGION_PIXELS:  # The network divides a region into patches, and batches those.
            self._encode, self.batch, self.streams = self._forward, 1, 2
        else:
            large = sum(parameter.numel() for parameter in network.parameters()) > _LARGE_NETWORK
            self._encode = batched = Batched(self._forward, self.device, 1 if large else CPU_BATCH)
            self.batch, self.streams = batched.size, torch.get_num_threads() + 1
            if self.device.type == "cuda":
                self.streams = min(self.streams, _GPU_READERS)

    @torch.inference_mode()
    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        return self._encode(torch.from_numpy(tiles)).cpu().numpy()

    def _forward(self, pixels: Tensor) -> Tensor:
        if self._colours is not None:
            pixels = (pixels - self._colours[0]) / self._colours[1]
        return self._network(pixels.permute(0, 3, 1, 2))


def resnet50(dtype: torch.dtype | None = None) -> Encoder:
    """In `dtype`, or else in the fastest that keeps the answers."""
    tensors = load_file(resnet50_weights())
    return Encoder(resnet.ResNet50(tensors, dtype or fast_dtype(best_device())), resnet.PIXELS)


def hipt(patch_file: Path, region_file: Path, variant: str = "", dtype: torch.dtype | None = None) -> Encoder:
    from flowsurv.slides.encoders.hipt import REGION, load_hipt

    device = best_device()
    return Encoder(load_hipt(patch_file, region_file, device, dtype or fast_dtype(device)), REGION, variant=variant)


_hipt = cache(hipt)


def check_name(name: str) -> None:
    """Refuse a name that no encoder has, without loading or downloading anything."""
    if standard_name(name) in ("resnet50", "hipt", *PRESETS):
        return
    from flowsurv.slides.encoders.hub import is_known

    if not is_known(standard_name(name)):
        raise FlowSurvError(
            f"There is no encoder '{name}'. Choose resnet50, hipt, {', '.join(PRESETS)}, "
            "a timm model, or a Hugging Face repository as owner/name."
        )


def load_encoder(name: str, progress: Progress = silent) -> Encoder:
    """The encoder, loaded once a process. `progress` hears of a download."""
    check_name(name)
    name, dtype = standard_name(name), fast_dtype(best_device())
    if name == "hipt":
        paths, published = hipt_weights(progress)
        with _loading:
            return _hipt(*paths, "" if published else content_hash(paths), dtype)
    with _loading:
        return _by_name(name, dtype)


@cache
def _by_name(name: str, dtype: torch.dtype) -> Encoder:
    if name == "resnet50":
        return resnet50(dtype)
    from flowsurv.slides.encoders.hub import load_pretrained

    found = load_pretrained(name)
    return Encoder(found.network, found.pixels, found.colours)
