"""HIPT (Chen et al. 2022): one vision transformer over 256 px patches, and a second over a region's grid of them."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from flowsurv.errors import FlowSurvError
from flowsurv.slides.damage import UNREADABLE
from flowsurv.slides.encoders.tile_batches import Batched
from flowsurv.slides.pickles import load_saved

REGION = 4096
_PATCH = 256
_TABLE = 14


class Hipt(nn.Module):
    """uint8 regions [batch, 3, height, width], with sides that are multiples of 256, to features [batch, 192].

    The first stage, which is nearly all of the work, multiplies in `dtype`. Sums and norms stay in float32.
    """

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.patches = VisionTransformer(embed_dim=384, depth=12, num_heads=6, num_classes=0, weight_init="skip")
        self.regions = VisionTransformer(embed_dim=192, depth=6, num_heads=6, num_classes=0, weight_init="skip")
        del self.regions.patch_embed
        self.regions.phi = nn.Sequential(nn.Linear(384, 192), nn.GELU())
        for layer in self.patches.blocks.modules():
            if isinstance(layer, nn.Linear):
                layer.to(dtype)
            elif isinstance(layer, Attention) and device.type == "cpu" and dtype != torch.float32:
                layer.fused_attn = False  # type: ignore[misc]  # Plain products are over twice as fast there.
        self._dtype, self._each_patch = dtype, Batched(self._patch_tokens, device)
        self._each_region = Batched(self._region_tokens, device)

    def forward(self, regions: Tensor) -> Tensor:
        return self._each_region(torch.stack([self.patch_features(region) for region in regions]))

    def patch_features(self, region: Tensor) -> Tensor:
        """[rows, columns, 384]. Pure white patches, with which a slide's edge is padded, are computed once."""
        patches = region.unfold(1, _PATCH, _PATCH).unfold(2, _PATCH, _PATCH).permute(1, 2, 3, 4, 0)
        grid, patches = patches.shape[:2], patches.flatten(0, 1)
        source = torch.arange(len(patches))
        if (white := patches.flatten(1).amin(1) == 255).any():
            source[white] = source[white].min()
        distinct, back = source.unique(return_inverse=True)
        return self._each_patch(patches[distinct])[back].unflatten(0, grid)

    def _patch_tokens(self, patches: Tensor) -> Tensor:
        tokens = self.patches.patch_embed.proj(patches.permute(0, 3, 1, 2) / 127.5 - 1).permute(0, 2, 3, 1)
        with nullcontext() if self._dtype == torch.float32 else torch.autocast(patches.device.type, self._dtype):
            return _class_token(self.patches, tokens)

    def _region_tokens(self, grids: Tensor) -> Tensor:
        return _class_token(self.regions, self.regions.get_submodule("phi")(grids))


def load_hipt(patch_file: Path, region_file: Path, device: torch.device, dtype: torch.dtype) -> Hipt:
    """From the two DINO training checkpoints, whose teachers are the encoders."""
    network = Hipt(device, dtype)
    for stage, path in ((network.patches, patch_file), (network.regions, region_file)):
        try:
            teacher = load_saved(path)["teacher"]
            weights = {key.removeprefix("module.").removeprefix("backbone."): value for key, value in teacher.items()}
            stage.load_state_dict({key: weights[key] for key in stage.state_dict()})
        except UNREADABLE as error:
            raise FlowSurvError(f"{path} is not a HIPT checkpoint, or it is damaged. Download it again.") from error
    return network.eval().to(device)


def _class_token(stage: VisionTransformer, grid: Tensor) -> Tensor:
    """Run a stage on embedded tokens [batch, rows, columns, width].

    The position table is resized by a scale factor with a 0.1 offset, as in DINO. timm's own resizing differs.
    """
    assert stage.pos_embed is not None and stage.cls_token is not None
    table = stage.pos_embed[:, 1:].unflatten(1, (_TABLE, _TABLE)).permute(0, 3, 1, 2)
    scale = [(side + 0.1) / _TABLE for side in grid.shape[1:3]]
    positions = functional.interpolate(table, scale_factor=scale, mode="bicubic").permute(0, 2, 3, 1)
    first = (stage.cls_token + stage.pos_embed[:, :1]).expand(len(grid), -1, -1)
    tokens = stage.blocks[:-1](torch.cat([first, (grid + positions).flatten(1, 2)], dim=1))
    last: Any = stage.blocks[-1]
    token = tokens[:, 0] + last.attn(last.norm1(tokens))[:, 0]  # The other tokens are not needed after this.
    return stage.norm(token + last.mlp(last.norm2(token)))
