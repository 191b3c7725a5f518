"""The field's usual way from a slide to a bag: a read a tile, PIL transforms, float32, batches of 64.

    python usual_loop.py resnet50|hipt|facebook/dinov2-small SLIDE BAG OUT

It takes its tiles' positions from BAG, so it spends nothing on finding tissue. With a GPU it has 8 loader processes.
"""

import sys
from collections.abc import Callable
from functools import cached_property

import h5py
import openslide
import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

DEVICE, LOADERS = ("cuda", 8) if torch.cuda.is_available() else ("cpu", 0)


class Tiles(Dataset[Tensor]):
    def __init__(self, slide: str, bag: str, pixels: int) -> None:
        with h5py.File(bag) as file:
            self.coords, self.side = file["coords"][()], int(file["coords"].attrs["patch_size_level0"])
        normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.path, self.pixels = slide, pixels
        self.prepare = transforms.Compose([transforms.Resize(pixels), transforms.ToTensor(), normalise])

    @cached_property
    def slide(self) -> openslide.OpenSlide:
        return openslide.OpenSlide(self.path)

    def __len__(self) -> int:
        return len(self.coords)

    def __getitem__(self, row: int) -> Tensor:
        level = self.slide.get_best_level_for_downsample(1.02 * self.side / self.pixels)
        side = round(self.side / self.slide.level_downsamples[level])
        return self.prepare(self.slide.read_region(self.coords[row].tolist(), level, (side, side)).convert("RGB"))


def load(encoder: str) -> Callable[[Tensor], Tensor]:
    """From a batch of normalised tiles to their features."""
    if encoder == "resnet50":
        resnet = timm.create_model("resnet50.tv_in1k", pretrained=True, features_only=True, out_indices=[3])
        resnet.eval().to(DEVICE)
        return lambda batch: resnet(batch)[0].mean((2, 3))
    if encoder != "hipt":
        from transformers import AutoModel

        vit = AutoModel.from_pretrained(encoder).eval().to(DEVICE)
        return lambda batch: vit(batch).last_hidden_state[:, 0]
    first = timm.create_model("vit_small_patch16_224.dino", pretrained=True, img_size=256).eval().to(DEVICE)
    second = VisionTransformer(16, 1, 384, 0, embed_dim=192, depth=6, num_heads=6).eval().to(DEVICE)

    def hipt(regions: Tensor) -> Tensor:
        patches = regions[0].unfold(1, 256, 256).unfold(2, 256, 256).permute(1, 2, 0, 3, 4).flatten(0, 1)
        return second(torch.cat([first(batch) for batch in patches.split(64)]).T.reshape(1, 384, 16, 16))

    return hipt


@torch.inference_mode()
def encode(encoder: str, network: Callable[[Tensor], Tensor], slide: str, bag: str) -> Tensor:
    pixels, size = (4096, 1) if encoder == "hipt" else (224, 64)
    batches = DataLoader(Tiles(slide, bag, pixels), size, num_workers=LOADERS, pin_memory=bool(LOADERS))
    return torch.cat([network(batch.to(DEVICE)).cpu() for batch in batches])


def main(encoder: str, slide: str, bag: str, out: str) -> None:
    with h5py.File(out, "w") as file:
        file["features"] = encode(encoder, load(encoder), slide, bag).numpy()


if __name__ == "__main__":
    main(*sys.argv[1:])
