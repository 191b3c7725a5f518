"""Simulated inputs of any size."""

from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
import tifffile
import timm
import torch
from PIL import Image
from timm.models.vision_transformer import VisionTransformer

from flowsurv.genes.groups import write_gmt
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import Bag, read_bag, write_bag
from flowsurv.slides.encoders import weights
from flowsurv.slides.geometry import Geometry
from flowsurv.slides.recipe import DEFAULT_RECIPE
from flowsurv.slides.slide import Slide

VIT = "facebook/dinov2-small"
"""It stands in for the pathology transformers, most of which are gated."""
BLOCK = 8192
"""Level-0 pixels along the square of tissue that a slide repeats: 8 × 8 tiles of 256 µm, or one HIPT region."""
SET_SIZE = 150
"""Genes in a gene set, which is about the mean of the Hallmark sets."""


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


def random_stage(first: str, shape: tuple[int, ...], depth: int) -> dict[str, torch.Tensor]:
    """The tensors of one of HIPT's two stages, whose `first` layer has weights of that shape."""
    tensors = VisionTransformer(embed_dim=shape[0], depth=depth, num_heads=6, weight_init="skip").state_dict()
    shapes = {key: value.shape for key, value in tensors.items()} | {
        f"{first}.weight": shape,
        f"{first}.bias": shape[:1],
    }
    generator = torch.Generator().manual_seed(0)
    return {
        key: 0.05 * torch.randn(size, generator=generator) + ("norm" in key and key.endswith("weight"))
        for key, size in shapes.items()
    }


def write_hipt(folder: Path) -> dict[str, str]:
    """Checkpoints as large as the published ones, and the settings under which they are used.

    The first stage is DINO's ViT-S/16 from ImageNet: HIPT's architecture and training method. The second is random.
    """
    first = timm.create_model("vit_small_patch16_224.dino", pretrained=True).state_dict()
    teachers = first, random_stage("phi.0", (192, 384), 6)
    for teacher, file in zip(teachers, weights.HIPT_FILES, strict=True):
        padding = file.size // 4 - sum(value.numel() for value in teacher.values())
        torch.save({"teacher": teacher, "optimizer": torch.ones(padding)}, folder / file.name)
    return {weights.SOURCE_VARIABLE: str(folder), weights.UNCHECKED_VARIABLE: "1"}


def write_cohort(folder: Path, patients: int, genes: int, tiles: int, sets: int = 6) -> Path:
    """A cohort folder with bags of 1,024 values a tile. One hidden factor drives genes, tiles and the hazard."""
    rng, ids = np.random.default_rng(0), [f"P{number:05d}" for number in range(patients)]
    factor = rng.standard_normal(patients, np.float32)
    death, seen = rng.exponential(50 * np.exp(-factor)), rng.uniform(10, 120, patients)
    outcomes = {"case_id": ids, "time": np.minimum(death, seen).round(2), "event": (death < seen).astype(int)}
    folder.mkdir(parents=True)
    pd.DataFrame(outcomes).to_csv(folder / "patients.csv", index=False)
    names = [f"G{number}" for number in range(genes)]
    columns = {name: (rng.normal(0, 0.2) * factor + rng.normal(size=patients)).round(2) for name in names}
    pyarrow.csv.write_csv(pyarrow.table({"case_id": ids, **columns}), folder / "genes.csv")
    members = {f"Set {number}": list(rng.choice(names, min(genes, SET_SIZE), replace=False)) for number in range(sets)}
    write_gmt(members, "simulated", folder / "gene_sets.gmt")
    direction, noise = rng.normal(0, 0.1, 1024).astype(np.float32), rng.random((2 * tiles, 1024), np.float32)
    for case_id, value in zip(ids, factor, strict=True):
        own = value * direction + 0.1 * rng.standard_normal(1024, np.float32)
        features = noise[rng.integers(len(noise), size=tiles)] + own
        write_bag(Bag(features.astype(np.float16), DEFAULT_RECIPE), folder / "bags" / f"{case_id}.h5")
    return folder


def write_large_bag(path: Path, tiles: int) -> Path:
    """The example's tiles, repeated over a square grid."""
    bag, rows = read_bag(EXAMPLE / "simulated.h5"), np.arange(tiles)
    coords = 256 * np.stack(np.divmod(rows, round(tiles**0.5)), 1)
    write_bag(Bag(bag.features[rows % len(bag.features)], bag.recipe, Geometry(coords, 256, 1.0)), path)
    return path
