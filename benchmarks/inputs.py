"""Simulated inputs of any size."""

from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
import timm
import torch
from PIL import Image

from flowsurv.paths import EXAMPLE
from flowsurv.slides import weights
from flowsurv.slides.hipt import Hipt
from flowsurv.slides.slide import Slide

BLOCK = 8192
"""Level-0 pixels along the square of tissue that a slide repeats: 8 × 8 tiles of 256 µm, or one HIPT region."""


def write_slide(path: Path, size: tuple[int, int], blocks: tuple[int, int]) -> Path:
    """A JPEG pyramid at 0.25 µm/px, with so many blocks of tissue across and down at its top left, and then glass."""
    with Slide(EXAMPLE / "simulated.tiff") as slide:
        middle = slide.read(slide.size[0] // 2 - 512, slide.size[1] // 2 - 512, (1024, 1024), (1024, 1024))
    pattern = Image.fromarray(np.pad(np.asarray(middle), ((0, 1024), (0, 1024), (0, 0)), "symmetric"))
    glass = bytes(imagecodecs.jpeg8_encode(np.full((256, 256, 3), 244, np.uint8)))
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for factor in (1, 4, 16):
            count, pixels = BLOCK // factor // 256, np.asarray(pattern.resize((BLOCK // factor,) * 2))
            cut = pixels.reshape(count, 256, count, 256, 3).swapaxes(1, 2)
            tissue = [[bytes(imagecodecs.jpeg8_encode(tile.copy(), level=80)) for tile in row] for row in cut]
            width, height = size[0] // factor, size[1] // factor
            encoded = [
                tissue[row % count][column % count] if column < blocks[0] * count and row < blocks[1] * count else glass
                for row, column in np.ndindex(-(-height // 256), -(-width // 256))
            ]
            file.write(
                iter(encoded),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(256, 256),
                compression="jpeg",
                resolution=(4e4 / factor,) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(factor > 1),
                metadata=None,
            )
    return path


def write_hipt(folder: Path) -> dict[str, str]:
    """Checkpoints as large as the published ones, and the settings under which they are used.

    The first stage is DINO's ViT-S/16 from ImageNet: HIPT's architecture and training method. The second is random.
    """
    regions = Hipt(torch.device("cpu"), torch.float32).regions.state_dict()
    generator = torch.Generator().manual_seed(0)
    teachers = (
        timm.create_model("vit_small_patch16_224.dino", pretrained=True).state_dict(),
        {
            key: 0.05 * torch.randn(value.shape, generator=generator) + ("norm" in key and key.endswith("weight"))
            for key, value in regions.items()
        },
    )
    for teacher, file in zip(teachers, weights.HIPT_FILES, strict=True):
        padding = file.size // 4 - sum(value.numel() for value in teacher.values())
        torch.save({"teacher": teacher, "optimizer": torch.ones(padding)}, folder / file.name)
    return {weights.SOURCE_VARIABLE: str(folder), weights.UNCHECKED_VARIABLE: "1"}
