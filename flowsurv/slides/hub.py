"""Networks from timm and Hugging Face. No code from a model's repository is ever run."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from timm.layers import SwiGLUPacked
from torch import Tensor, nn

from flowsurv.errors import FlowSurvError
from flowsurv.slides.presets import IMAGENET, PRESETS, Colours, Preset
from flowsurv.slides.weights import WeightsUnavailableError


@dataclass(frozen=True)
class Pretrained:
    """`network` maps normalised tiles [batch, 3, pixels, pixels] to features [batch, width]."""

    network: nn.Module
    pixels: int
    colours: Colours


def is_known(name: str) -> bool:
    return name in PRESETS or bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) or timm.is_model(name)


def load_pretrained(name: str) -> Pretrained:
    """A preset, a timm model, or a Hugging Face repository in the layout of timm or of transformers."""
    repository = PRESETS[name].repository if name in PRESETS else name if "/" in name else None
    try:
        if name in PRESETS:
            return _preset(PRESETS[name])
        if repository is None or "architecture" in _settings(repository, "config.json"):
            return _timm(f"hf-hub:{repository}" if repository else name)
        return _transformers(repository)
    except OSError as error:
        raise WeightsUnavailableError(
            f"The weights of '{name}' could not be downloaded. Check the name and the connection; for a gated model, "
            f"accept its terms at huggingface.co/{repository or 'timm/' + name} and set HF_TOKEN."
        ) from error
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise WeightsUnavailableError(
            f"'{name}' is not a pretrained image encoder that timm or transformers can load without extra code. "
            "Choose another, or make the bags with its own tools."
        ) from error


def _preset(preset: Preset) -> Pretrained:
    if preset.library == "transformers":
        network = _Tokens(_automodel(preset.repository), preset.with_mean)
    else:
        layers: dict[str, Any] = {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU} if preset.swiglu else {}
        name = f"hf-hub:{preset.repository}"
        network = _Tokens(
            timm.create_model(name, pretrained=True, num_classes=0, **preset.options, **layers), preset.with_mean
        )
    return Pretrained(network, 224, preset.colours)


def _timm(name: str) -> Pretrained:
    model = timm.create_model(name, pretrained=True, num_classes=0)
    settings = timm.data.resolve_model_data_config(model)
    return Pretrained(model, settings["input_size"][-1], (settings["mean"], settings["std"]))


def _transformers(repository: str) -> Pretrained:
    settings = _settings(repository, "preprocessor_config.json")
    size = settings.get("crop_size") or settings["size"]
    pixels = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    colours = settings.get("image_mean", IMAGENET[0]), settings.get("image_std", IMAGENET[1])
    model = _automodel(repository)
    model = getattr(model, "vision_model", model)
    has_class_token = any(key.endswith("cls_token") for key, _ in model.named_parameters())
    return Pretrained(_Tokens(model, with_mean=False) if has_class_token else _Pooled(model), pixels, colours)


def _automodel(repository: str) -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained(repository, trust_remote_code=False, dtype=torch.float32)


def _settings(repository: str, file: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, file)).read_bytes())


class _Tokens(nn.Module):
    """A vision transformer's class token and, if asked, the mean of its patch tokens, without its registers."""

    def __init__(self, model: Any, with_mean: bool) -> None:
        super().__init__()
        self.model, self.with_mean = model, with_mean

    def forward(self, pixels: Tensor) -> Tensor:
        if hasattr(self.model, "forward_features"):
            tokens, first = self.model.forward_features(pixels), self.model.num_prefix_tokens
        else:
            tokens, first = self.model(pixel_values=pixels).last_hidden_state, 1
        return torch.cat([tokens[:, 0], tokens[:, first:].mean(1)], dim=1) if self.with_mean else tokens[:, 0]


class _Pooled(nn.Module):
    """A transformers model's own summary of an image."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        pooled = self.model(pixel_values=pixels).get("pooler_output")
        if pooled is None:
            raise FlowSurvError("This encoder gives neither a class token nor a pooled output. Choose another.")
        return pooled.flatten(1)
