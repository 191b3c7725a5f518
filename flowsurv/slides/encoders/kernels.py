"""The two operations on which a vision transformer spends its time, in their fastest form on each device.

Only products are computed in half precision. The running sum of the layers and its norms stay in float32.
"""

import math
import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_USUAL_ROWS = 1024
_LARGEST_POWER = 100
"""Of two. bfloat16 reaches 127, which leaves room for the values that the weights multiply."""


def has_onednn(*operations: str) -> bool:
    """PyTorch's calls into the oneDNN library are private. Where a release lacks them, the public ones are used."""
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    return x86 and torch.backends.mkldnn.is_available() and all(hasattr(torch.ops.mkldnn, name) for name in operations)


_ONEDNN = has_onednn("_reorder_linear_weight", "_linear_pointwise")


def prepared(weight: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """A weight matrix for `linear`. On AMD processors, oneDNN is twice as fast in float32 as PyTorch's default."""
    weight = weight.detach().to(dtype).contiguous().to(device)
    if _ONEDNN and device.type == "cpu" and dtype != torch.float16:
        return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
    return weight


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """In the weight's number format, and followed by that activation if it is asked for."""
    values, bias = values.to(weight.dtype), None if bias is None else bias.to(weight.dtype)
    if weight.is_mkldnn:
        return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "gelu" if gelu else "none", [], "none")
    product = functional.linear(values, weight, bias)
    return functional.gelu(product) if gelu else product


def attention(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    """Of [batch, heads, tokens, width]. In bfloat16 on a CPU, plain products are thrice as fast as PyTorch's kernel.

    A softmax subtracts each row's maximum only to keep the powers in range, and half of its time goes on that. They
    nearly always are in range, which their sums show.
    """
    query, key = query.to(value.dtype), key.to(value.dtype)
    if not (value.is_cpu and value.dtype == torch.bfloat16 and options.get("attn_mask") is None):
        return functional.scaled_dot_product_attention(query, key, value, **options)
    scale, heads = options.get("scale") or query.shape[-1] ** -0.5, query.shape[:2]
    query, key, value = (part.contiguous().flatten(0, 1) for part in (query, key, value))
    scores = partial(torch.baddbmm, query.new_empty(()), query, key.mT, beta=0)
    weights = scores(alpha=scale / math.log(2)).exp2_()
    sums = weights.sum(-1, keepdim=True)
    if sums.log2().abs().max() < _LARGEST_POWER:
        return (weights @ value).mul_(1 / sums).unflatten(0, heads)
    return (scores(alpha=scale).softmax(-1) @ value).unflatten(0, heads)


def _norm(values: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return functional.layer_norm(values.float(), *arguments, **options)


_REPLACED: dict[object, Callable[..., Tensor]] = {
    functional.linear: linear,
    functional.scaled_dot_product_attention: attention,
    functional.layer_norm: _norm,
}


class _Replacing(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _REPLACED.get(func, func)(*args, **kwargs or {})


class Accelerated(nn.Module):
    """Another library's vision transformer, which runs its own code but with the operations above."""

    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        for layer in network.modules():
            if type(layer) is nn.Linear:
                weight = prepared(layer.weight, device, dtype)
                del layer.weight
                layer.weight = weight
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        with _Replacing():
            return self.network(pixels).float()
