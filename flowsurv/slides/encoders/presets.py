"""Encoders by name: what each one is, and the names that other programs give it."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from flowsurv.errors import FlowSurvError
from flowsurv.slides.recipe import DEFAULT_RECIPE, Recipe, Stain

Colours = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and standard deviation of red, green and blue, on a scale from 0 to 1."""
IMAGENET: Colours = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALF: Colours = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
HIPT_RECIPE = Recipe(encoder="hipt", tile_um=2048, stain="none")


@dataclass(frozen=True)
class Preset:
    """A vision transformer on Hugging Face that takes 224 px. A tile's features are its class token."""

    repository: str
    library: Literal["timm", "transformers"]
    colours: Colours = IMAGENET
    with_mean: bool = False
    """Whether the mean of the patch tokens is appended."""
    options: dict[str, Any] = field(default_factory=dict)
    """Arguments to `timm.create_model` that the repository's configuration leaves out."""
    swiglu: bool = False
    tile_um: float = 112
    on_gpu: Literal["float16", "bfloat16", "float32"] = "float16"
    """The number format in which TRIDENT runs it."""


_SCALED = {"init_values": 1e-5}
_UNI2 = _SCALED | {
    "img_size": 224,
    "patch_size": 14,
    "embed_dim": 1536,
    "depth": 24,
    "num_heads": 24,
    "mlp_ratio": 5.33334,
    "reg_tokens": 8,
    "no_embed_class": True,
}
_OPTIMUS: Colours = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
PRESETS = {
    "uni": Preset("MahmoodLab/UNI", "timm", options=_SCALED, tile_um=128),
    "uni2": Preset("MahmoodLab/UNI2-h", "timm", options=_UNI2, swiglu=True, tile_um=128, on_gpu="bfloat16"),
    "virchow": Preset("paige-ai/Virchow", "timm", with_mean=True, swiglu=True),
    "virchow2": Preset("paige-ai/Virchow2", "timm", with_mean=True, swiglu=True),
    "h-optimus-0": Preset("bioptimus/H-optimus-0", "timm", _OPTIMUS, options=_SCALED),
    "h-optimus-1": Preset("bioptimus/H-optimus-1", "timm", _OPTIMUS, options=_SCALED),
    "phikon": Preset("owkin/phikon", "transformers", on_gpu="float32"),
    "phikon-v2": Preset("owkin/phikon-v2", "transformers", on_gpu="float32"),
    "midnight": Preset("kaiko-ai/midnight", "transformers", HALF, with_mean=True),
}
_ALIASES = {
    "uni-v1": "uni",
    "uni-v2": "uni2",
    "uni2-h": "uni2",
    "mahmood-uni": "uni",
    "mahmood-uni2": "uni2",
    "virchow-full": "virchow",
    "hoptimus0": "h-optimus-0",
    "hoptimus1": "h-optimus-1",
    "midnight12k": "midnight",
    "resnet50-trunc": "resnet50",
    **{name: name for name in ("resnet50", "hipt", *PRESETS)},
    **{preset.repository.lower(): name for name, preset in PRESETS.items()},
}


def standard_name(name: str) -> str:
    """One spelling for each encoder, whether it is named as in CLAM, TRIDENT, STAMP, timm or on Hugging Face."""
    name = re.sub(r"^(hf[-_]hub:)?(timm/)?", "", name.strip())
    return _ALIASES.get(name.lower().replace("_", "-"), name)


def recipe_for(encoder: str, tile_um: float | None = None, stain: Stain | None = None) -> Recipe:
    """What is not given follows how the encoder was trained: pathology models saw raw colours at 0.5 µm/px."""
    name = standard_name(encoder)
    usual = HIPT_RECIPE if name == "hipt" else DEFAULT_RECIPE
    if name in PRESETS:
        usual = Recipe(encoder=name, tile_um=PRESETS[name].tile_um, stain="none")
    recipe = Recipe(encoder=name, tile_um=usual.tile_um if tile_um is None else tile_um, stain=stain or usual.stain)
    tile_width(recipe)
    return recipe


def tile_width(recipe: Recipe) -> float:
    if recipe.tile_um is None or not 16 <= recipe.tile_um <= 4096:
        raise FlowSurvError(f"Tiles must be between 16 and 4096 µm wide, not {recipe.tile_um}.")
    return recipe.tile_um
