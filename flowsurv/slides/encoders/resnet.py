"""ResNet-50 up to its third stage, for inference: 1,024 values a tile, as in CLAM and TRIDENT.

It is built from the published tensors, since importing timm takes as long as encoding 200 tiles.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from flowsurv.slides.encoders.kernels import has_onednn
from flowsurv.slides.encoders.presets import IMAGENET

PIXELS = 224
_BLOCKS = {"layer1": 3, "layer2": 4, "layer3": 6}
_ONEDNN = has_onednn("_reorder_convolution_weight", "_convolution_pointwise", "_convolution_pointwise_") and hasattr(
    torch.ops.mkldnn._convolution_pointwise_, "binary"
)


def _folded(tensors: Mapping[str, Tensor], conv: str, norm: str) -> tuple[Tensor, Tensor]:
    """The weight and bias of a convolution and the batch norm after it."""
    gain = tensors[f"{norm}.weight"] * (tensors[f"{norm}.running_var"] + 1e-5).rsqrt()
    weight = tensors[f"{conv}.weight"] * gain[:, None, None, None]
    return weight, tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]


class _Conv(nn.Module):
    """relu(convolution + bias + shortcut). On x86, oneDNN does that in one pass, with the weights in its own layout."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype, stride: int = 1, relu: bool = True) -> None:
        super().__init__()
        self.register_buffer("weight", weight.to(dtype))
        self.register_buffer("bias", bias.to(dtype))
        self.padding, self.stride, self.relu = [weight.shape[-1] // 2] * 2, [stride] * 2, relu
        self._packed: dict[torch.Size, Tensor] = {}

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """The shortcut may be overwritten."""
        if not (_ONEDNN and x.is_cpu):
            out = functional.conv2d(x, self.weight, self.bias, self.stride, self.padding)
            out = out if shortcut is None else out.add_(shortcut)
            return out.relu_() if self.relu else out
        onednn, geometry = torch.ops.mkldnn, (self.padding, self.stride, [1, 1], 1)
        if x.shape not in self._packed:
            self._packed[x.shape] = onednn._reorder_convolution_weight(self.weight, *geometry, x.shape)
        layer, after = (self._packed[x.shape], self.bias, *geometry), ("relu" if self.relu else "none", (), "")
        if shortcut is None:
            return onednn._convolution_pointwise(x, *layer, *after)
        return onednn._convolution_pointwise_.binary(shortcut, x, *layer, "add", 1.0, *after)


class _Bottleneck(nn.Module):
    def __init__(self, tensors: Mapping[str, Tensor], name: str, stride: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.narrow, self.mix, self.widen = (
            _Conv(*_folded(tensors, f"{name}.conv{i}", f"{name}.bn{i}"), dtype, stride if i == 2 else 1)
            for i in (1, 2, 3)
        )
        self.shortcut: nn.Module = nn.Identity()
        if f"{name}.downsample.0.weight" in tensors:
            folded = _folded(tensors, f"{name}.downsample.0", f"{name}.downsample.1")
            self.shortcut = _Conv(*folded, dtype, stride, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.widen(self.mix(self.narrow(x)), self.shortcut(x))


class ResNet50(nn.Module):
    """uint8 tiles [batch, 3, 224, 224] to float32 features [batch, 1024], computed in `dtype`."""

    grey: Tensor

    def __init__(self, tensors: Mapping[str, Tensor], dtype: torch.dtype) -> None:
        super().__init__()
        mean, sd = 255 * torch.tensor(IMAGENET)[..., None, None]
        weight, bias = _folded(tensors, "conv1", "bn1")
        self.register_buffer("grey", mean)
        self.dtype, self.stem = dtype, _Conv(weight / sd, bias, dtype, stride=2)
        self.blocks = nn.Sequential(
            *(
                _Bottleneck(tensors, f"{stage}.{block}", 2 if block == 0 and stage != "layer1" else 1, dtype)
                for stage, count in _BLOCKS.items()
                for block in range(count)
            )
        )

    def forward(self, tiles: Tensor) -> Tensor:
        x = functional.max_pool2d(self.stem((tiles - self.grey).to(self.dtype)), 3, 2, 1)
        return self.blocks(x).mean((2, 3), dtype=torch.float32)
