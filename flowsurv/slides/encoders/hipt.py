"""HIPT (Chen et al. 2022): one vision transformer over 256 px patches, and a second over a region's grid of them.

Both are built from the published tensors, since importing timm takes as long as encoding a third of a region.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flowsurv.errors import FlowSurvError
from flowsurv.runtime.memory import enough_memory
from flowsurv.slides.damage import UNREADABLE
from flowsurv.slides.encoders.kernels import attention, linear, prepared
from flowsurv.slides.encoders.tile_batches import Batched
from flowsurv.slides.pickles import load_saved

REGION = 4096
PATCH = 256
GRID = REGION // PATCH
WIDTH = 192
_TOKEN = 16
_TABLE = 14
_HEADS = 6
_LAYERS = ("norm1", "attn.qkv", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2")


class Stage:
    """A vision transformer from a grid of vectors [batch, rows, columns, n] to its class token [batch, width]."""

    def __init__(
        self, tensors: Mapping[str, Tensor], first: str, depth: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        def layer(name: str, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
            weight, bias = tensors[f"{name}.weight"].float(), tensors[f"{name}.bias"].float().to(device)
            if weight.ndim == 1:
                return weight.to(device), bias
            return prepared(weight.movedim(1, -1).flatten(1), device, dtype), bias.to(dtype)

        self._first, self._last = layer(first, dtype), layer("norm", torch.float32)
        self._blocks = [[layer(f"blocks.{block}.{name}", dtype) for name in _LAYERS] for block in range(depth)]
        self._table, self._device = tensors["pos_embed"].float(), device
        self._start = (tensors["cls_token"] + self._table[:, :1]).to(device)
        self._positions = cache(self._resized_table)

    def embed(self, grid: Tensor) -> Tensor:
        return linear(grid, *self._first)

    def class_token(self, embedded: Tensor) -> Tensor:
        placed = (embedded + self._positions(*embedded.shape[1:3])).flatten(1, 2)
        tokens = torch.cat([self._start.expand(len(placed), -1, -1), placed], dim=1)
        for block in self._blocks:
            before, qkv, mix, between, widen, narrow = block
            heads = linear(_norm(tokens, *before), *qkv).unflatten(2, (3, _HEADS, -1))
            query, key, value = heads.permute(2, 0, 3, 1, 4)
            if block is self._blocks[-1]:  # Nothing reads the other tokens after this.
                tokens, query = tokens[:, :1], query[:, :, :1]
            tokens += linear(attention(query, key, value).transpose(1, 2).flatten(2), *mix)
            tokens += linear(linear(_norm(tokens, *between), *widen, gelu=True), *narrow)
        return _norm(tokens[:, 0], *self._last)

    def _resized_table(self, rows: int, columns: int) -> Tensor:
        """DINO, which trained HIPT, resizes the table of positions by a scale factor with an offset of 0.1."""
        table = self._table[:, 1:].unflatten(1, (_TABLE, _TABLE)).permute(0, 3, 1, 2)
        scale = [(side + 0.1) / _TABLE for side in (rows, columns)]
        resized = functional.interpolate(table, scale_factor=scale, mode="bicubic")
        return resized.permute(0, 2, 3, 1).contiguous().to(self._device)


def _norm(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(tokens, weight.shape, weight, bias, eps=1e-6)


class Hipt:
    """The two stages, which can be run apart: a region's features are `pool(grids(region))`."""

    def __init__(self, first: Stage, second: Stage, device: torch.device) -> None:
        def patch_tokens(patches: Tensor) -> Tensor:
            squares = patches.unflatten(2, (-1, _TOKEN)).unflatten(1, (-1, _TOKEN)).transpose(2, 3).flatten(3)
            return first.class_token(first.embed(squares.float().div_(127.5).sub_(1)))

        self._patches = Batched(patch_tokens, device)
        self._regions = Batched(lambda grids: second.class_token(functional.gelu(second.embed(grids))), device)
        self._flat = lru_cache(1024)(self._of_one_colour)

    def encode(self, regions: np.ndarray) -> np.ndarray:
        """For each region, one row of its `WIDTH` features followed by those of its patches."""
        grids = self.grids(regions)
        return np.hstack([self.pool(grids), grids.reshape(len(grids), -1)])

    def grids(self, regions: np.ndarray) -> np.ndarray:
        """uint8 [regions, height, width, 3], with sides that are multiples of 256, to [regions, rows, columns, 384].

        A patch of a single colour, such as the padding around a slide, is encoded once for each colour.
        """
        count, height, width, _ = regions.shape
        grid = count, height // PATCH, width // PATCH
        patches = regions.reshape(*grid[:2], PATCH, grid[2], PATCH, 3).swapaxes(2, 3)
        flat = np.reshape([_is_flat(patches[place]) for place in np.ndindex(grid)], grid)
        features = np.empty((*grid, 384), np.float32)
        if not flat.all():
            features[~flat] = self._patches(patches[~flat])
        for place in map(tuple, np.argwhere(flat)):
            features[place] = self._flat(patches[place][0, 0].tobytes())
        return features

    def pool(self, grids: np.ndarray) -> np.ndarray:
        """[regions, rows, columns, 384] to [regions, 192]."""
        return self._regions(grids)

    @property
    def white(self) -> np.ndarray:
        """The features [384] of a pure white patch."""
        return self._flat(b"\xff\xff\xff")

    def _of_one_colour(self, colour: bytes) -> np.ndarray:
        return self._patches(np.tile(np.frombuffer(colour, np.uint8), (1, PATCH, PATCH, 1)))[0]


def _is_flat(patch: np.ndarray) -> bool:
    return bool((patch[0] == patch[0, 0]).all() and (patch == patch[0]).all())


@enough_memory()
def load_hipt(patch_file: Path, region_file: Path, device: torch.device, dtype: torch.dtype) -> Hipt:
    """From the two DINO training checkpoints, whose teachers are the encoders.

    The first stage, which is nearly all of the work, multiplies in `dtype`.
    """
    first = _stage(patch_file, "patch_embed.proj", 12, device, dtype)
    return Hipt(first, _stage(region_file, "phi.0", 6, device, torch.float32), device)


def _stage(path: Path, first: str, depth: int, device: torch.device, dtype: torch.dtype) -> Stage:
    try:
        teacher = load_saved(path, mapped=True)["teacher"]  # Most of the file is the state of the training.
        tensors = {key.removeprefix("module.").removeprefix("backbone."): own.clone() for key, own in teacher.items()}
        return Stage(tensors, first, depth, device, dtype)
    except UNREADABLE as error:
        raise FlowSurvError(f"{path} is not a HIPT checkpoint, or it is damaged. Download it again.") from error
