"""Networks from timm and Hugging Face. No code from a model's repository is ever run."""

import json
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from timm.layers import SwiGLUPacked
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from flowsurv.errors import FlowSurvError, WeightsUnavailableError
from flowsurv.slides.encoders.hub_files import CONFIG, PREPROCESSOR, WEIGHTS, hub_folder
from flowsurv.slides.encoders.presets import IMAGENET, PRESETS, Colours, Preset

_UNLOADABLE = (RuntimeError, ValueError, TypeError, LookupError, AttributeError)
_DAMAGED = (OSError, EOFError, SafetensorError, pickle.UnpicklingError)


@dataclass(frozen=True)
class Pretrained:
    """`network` maps normalised tiles [batch, 3, pixels, pixels] to features [batch, width]."""

    network: nn.Module
    pixels: int
    colours: Colours

    @property
    def is_plain_transformer(self) -> bool:
        """Whether it is one of the architectures that `Accelerated` has been tested on."""
        model = getattr(self.network, "model", self.network)
        return type(model) is VisionTransformer or type(model).__name__ in ("ViTModel", "Dinov2Model")


def is_known(name: str) -> bool:
    return name in PRESETS or bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) or timm.is_model(name)


def load_pretrained(name: str) -> Pretrained:
    """A preset, a timm model, or a Hugging Face repository in the layout of timm or of transformers."""
    folder = None
    try:
        if name in PRESETS:
            folder = hub_folder(PRESETS[name].repository, CONFIG, WEIGHTS)
            return _preset(PRESETS[name], folder)
        if "/" in name:
            folder = hub_folder(name, CONFIG)
            is_timm = "architecture" in _settings(folder / CONFIG)
            folder = hub_folder(name, CONFIG, *([] if is_timm else [PREPROCESSOR]), WEIGHTS)
            return _timm(f"local-dir:{folder}") if is_timm else _transformers(folder)
        published: Any = timm.get_pretrained_cfg(name)
        if not published.hf_hub_id:
            return _timm_by_address(name, published.url)
        folder = hub_folder(published.hf_hub_id, WEIGHTS)
        return _timm(name, source="local-dir", file=str(folder))
    except (*_UNLOADABLE, *_DAMAGED) as error:
        damage = f" If its files in {folder} were cut off or damaged, fetch them again." if folder else ""
        raise WeightsUnavailableError(
            f"'{name}' is not a pretrained image encoder that timm or transformers can load without extra code. "
            f"Choose another, or make the bags with its own tools.{damage}"
        ) from error


def _preset(preset: Preset, folder: Path) -> Pretrained:
    if preset.library == "transformers":
        network = _automodel(folder)
    else:
        layers: dict[str, Any] = {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU} if preset.swiglu else {}
        network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, **preset.options, **layers)
    return Pretrained(_Tokens(network, preset.with_mean), 224, preset.colours)


def _timm(name: str, **place: str) -> Pretrained:
    model = timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=place)
    settings = timm.data.resolve_model_data_config(model)
    return Pretrained(model, settings["input_size"][-1], (settings["mean"], settings["std"]))


def _timm_by_address(name: str, address: str) -> Pretrained:
    """A few timm models are not on Hugging Face, and go through torch's cache."""
    try:
        return _timm(name)
    except OSError as error:
        raise WeightsUnavailableError(
            f"The weights of '{name}' could not be downloaded. Try again, or fetch {address} "
            f"into {Path(torch.hub.get_dir(), 'checkpoints')}."
        ) from error


def _transformers(folder: Path) -> Pretrained:
    settings = _settings(folder / PREPROCESSOR)
    size = settings.get("crop_size") or settings["size"]
    pixels = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    colours = settings.get("image_mean", IMAGENET[0]), settings.get("image_std", IMAGENET[1])
    model = _automodel(folder)
    model = getattr(model, "vision_model", model)
    has_class_token = any(key.endswith("cls_token") for key, _ in model.named_parameters())
    return Pretrained(_Tokens(model, with_mean=False) if has_class_token else _Pooled(model), pixels, colours)


def _automodel(folder: Path) -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained(folder, trust_remote_code=False, dtype=torch.float32)


def _settings(file: Path) -> Any:
    return json.loads(file.read_bytes())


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
