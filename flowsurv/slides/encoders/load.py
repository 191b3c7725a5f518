"""Pretrained networks that turn tiles into feature vectors."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from flowsurv.errors import FlowSurvError
from flowsurv.runtime.device import encoder_device, fast_dtype, in_use, log
from flowsurv.runtime.memory import enough_memory
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.encoders import resnet
from flowsurv.slides.encoders.hipt import REGION, WIDTH, Hipt, load_hipt
from flowsurv.slides.encoders.kernels import Accelerated
from flowsurv.slides.encoders.presets import PRESETS, Colours, standard_name
from flowsurv.slides.encoders.tile_batches import CPU_BATCH, Batched
from flowsurv.slides.encoders.weights import hipt_weights, resnet50_weights
from flowsurv.slides.sources import content_hash

_GPU_READERS = 16
_GPU_REGION_READERS = 8
"""Each holds about 200 MB."""
_LARGE_NETWORK = 100_000_000
"""Parameters. One tile then takes a core seconds, which is as long as a cancel should wait."""
_loading = threading.Lock()


@dataclass(eq=False)
class Encoder:
    """A frozen network on its device: uint8 tiles [tiles, pixels, pixels, 3] to float32 features [tiles, width].

    It is fastest when `streams` threads each give it `batch` tiles at a time.
    """

    encode: Callable[[np.ndarray], np.ndarray]
    """Gives a row of codes for each tile: its features, followed by those of its patches if it has `stages`."""
    pixels: int
    dtype: torch.dtype
    """The number format of its products."""
    batch: int
    streams: int
    variant: str = ""
    """Tells other weights from the published ones."""
    stages: Hipt | None = None

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        return self.features(self.encode(tiles))

    def features(self, codes: np.ndarray) -> np.ndarray:
        return codes[:, :WIDTH].copy() if self.stages else codes

    @classmethod
    def of(
        cls, network: nn.Module, pixels: int, colours: Colours | None = None, dtype: torch.dtype = torch.float32
    ) -> Self:
        """For a network that takes [tiles, 3, pixels, pixels]. Without `colours`, it is handed the uint8 values."""
        device = encoder_device()
        network.eval().to(device).to(memory_format=torch.channels_last)
        scale = None if colours is None else 255 * torch.tensor(colours, device=device)

        def forward(tiles: Tensor) -> Tensor:
            return network((tiles if scale is None else (tiles - scale[0]) / scale[1]).permute(0, 3, 1, 2))

        weights = sum(layer.weight.numel() for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
        batched = Batched(forward, device, 1 if weights > _LARGE_NETWORK else CPU_BATCH)
        return cls(batched, pixels, dtype, batched.size, _readers(_GPU_READERS, torch.get_num_threads() + 1))


def _readers(most_on_gpu: int, on_cpu: int) -> int:
    return on_cpu if encoder_device().type == "cpu" else min(torch.get_num_threads() + 1, most_on_gpu)


def resnet50(dtype: torch.dtype | None = None) -> Encoder:
    """In `dtype`, or else in the fastest that keeps the answers."""
    dtype = dtype or fast_dtype(encoder_device())
    return Encoder.of(resnet.ResNet50(load_file(resnet50_weights()), dtype), resnet.PIXELS, dtype=dtype)


def hipt(patch_file: Path, region_file: Path, variant: str = "", dtype: torch.dtype | None = None) -> Encoder:
    """One region keeps every core busy with its patches, so a second is only read ahead."""
    dtype = dtype or fast_dtype(encoder_device())
    network = load_hipt(patch_file, region_file, encoder_device(), dtype)
    return Encoder(network.encode, REGION, dtype, 1, _readers(_GPU_REGION_READERS, 2), variant, network)


def pretrained(name: str, dtype: torch.dtype | None = None) -> Encoder:
    """From timm or Hugging Face. Networks other than plain vision transformers always compute in float32."""
    from flowsurv.slides.encoders.hub import load_pretrained

    found = load_pretrained(name)
    if not found.is_plain_transformer:
        return Encoder.of(found.network, found.pixels, found.colours)
    dtype = dtype or _dtype(name)
    return Encoder.of(Accelerated(found.network, encoder_device(), dtype), found.pixels, found.colours, dtype)


def _dtype(name: str) -> torch.dtype:
    return fast_dtype(encoder_device(), getattr(torch, PRESETS[name].on_gpu) if name in PRESETS else torch.bfloat16)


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


@enough_memory()
def load_encoder(name: str, progress: Progress = silent) -> Encoder:
    """The encoder, loaded once a process. `progress` hears of a download."""
    check_name(name)
    name = standard_name(name)
    log.info(in_use())
    paths, published = hipt_weights(progress) if name == "hipt" else ([], True)
    with _loading:
        return _loaded(name, tuple(paths), "" if published else content_hash(paths), encoder_device(), _dtype(name))


@cache
def _loaded(name: str, paths: tuple[Path, ...], variant: str, device: torch.device, dtype: torch.dtype) -> Encoder:
    """The device is an argument so that choosing another one loads the encoder again."""
    if name == "hipt":
        return hipt(paths[0], paths[1], variant, dtype)
    return resnet50(dtype) if name == "resnet50" else pretrained(name, dtype)
