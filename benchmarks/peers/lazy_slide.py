"""LazySlide on the same encoder and tiles, in an environment of its own.

    python lazy_slide.py SLIDE BAG OUT [amp]

It takes its tiles' positions from BAG. With `amp` it computes in bfloat16; its default is float32.
"""

import sys

import h5py
import lazyslide
import timm
import torch
import wsidata
from torchvision.transforms import v2


def main(slide: str, bag: str, out: str, *options: str) -> None:
    with h5py.File(bag) as file:
        coords = file["coords"][()]
    image = wsidata.open_wsi(slide)
    spec = wsidata.TileSpec.from_wsidata(image, tile_px=256, mpp=1.0, slide_mpp=0.25)
    wsidata.io.add_tiles(image, "tiles", coords, spec, [0] * len(coords))
    network = timm.create_model("resnet50.tv_in1k", pretrained=True, features_only=True, out_indices=[3]).eval()
    network.register_forward_hook(lambda module, inputs, maps: maps[0].float().mean((2, 3)))
    normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = v2.Compose([v2.ToImage(), v2.Resize(224), v2.ToDtype(torch.float32, scale=True), normalise])
    precision = {"amp": True, "autocast_dtype": torch.bfloat16} if "amp" in options else {}
    features = lazyslide.tl.feature_extraction(
        image, network, transform=prepare, pbar=False, return_features=True, **precision
    )
    with h5py.File(out, "w") as file:
        file["features"], file["coords"] = features, coords


if __name__ == "__main__":
    main(*sys.argv[1:])
