"""Small made-up slides."""

import io
import json
import struct

import numpy as np
from PIL import Image

from flowsurv.cohorts.public.histology import write_pyramid

GLASS, PINK, PURPLE = (245, 245, 245), (215, 140, 200), (150, 90, 170)


def blocks(grid, side):
    return Image.fromarray(np.asarray(grid, np.uint8).repeat(side, 0).repeat(side, 1))


def write_grid(path, grid, mpp=2.0):
    """A slide with one 256 µm tile for each colour of `grid`."""
    write_pyramid(blocks(grid, round(256 / mpp)), path, mpp)
    return path


def tissue_grid(rows, columns, seed=0):
    """Every tile is tissue, in a colour of its own."""
    share = np.random.default_rng(seed).uniform(size=(rows, columns, 1))
    return share * PINK + (1 - share) * PURPLE


def write_box(path, left, top, right, bottom):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    return path


def write_mrxs(path, grid, skip):
    """A MIRAX slide at 1 µm/px of 256 px images, of which the first `skip` rows and columns were not scanned."""
    rows, columns, _ = grid.shape
    folder = path.with_suffix("")
    folder.mkdir(parents=True)
    path.write_bytes(b"index")
    images, entries = io.BytesIO(), []
    for row, column in np.ndindex(rows, columns):
        if min(row, column) >= skip:
            start = images.tell()
            blocks([[grid[row, column]]], 256).save(images, "JPEG", quality=95)
            entries += [row * columns + column, start, images.tell() - start, 0]
    (folder / "Data0000.dat").write_bytes(images.getvalue())
    head = b"01.02slide"
    at = len(head)
    numbers = [at + 8, 0, at + 12, 0, at + 20, len(entries) // 4, 0, *entries]
    (folder / "Index.dat").write_bytes(head + struct.pack(f"<{len(numbers)}i", *numbers))
    sections = {
        "GENERAL": f"SLIDE_VERSION=01.02;SLIDE_ID=slide;IMAGENUMBER_X={columns};IMAGENUMBER_Y={rows};"
        "OBJECTIVE_MAGNIFICATION=10;CameraImageDivisionsPerSide=1",
        "HIERARCHICAL": "HIER_COUNT=1;NONHIER_COUNT=0;INDEXFILE=Index.dat;HIER_0_NAME=Slide zoom level;"
        "HIER_0_COUNT=1;HIER_0_VAL_0_SECTION=LEVEL",
        "DATAFILE": "FILE_COUNT=1;FILE_0=Data0000.dat",
        "LEVEL": "OVERLAP_X=0;OVERLAP_Y=0;MICROMETER_PER_PIXEL_X=1;MICROMETER_PER_PIXEL_Y=1;IMAGE_FORMAT=JPEG;"
        "IMAGE_FILL_COLOR_BGR=0;DIGITIZER_WIDTH=256;DIGITIZER_HEIGHT=256;IMAGE_CONCAT_FACTOR=0",
    }
    (folder / "Slidedat.ini").write_text("".join(f"[{n}];{keys};" for n, keys in sections.items()).replace(";", "\n"))
    return path


def colours(bag):
    """The mean colours of tiles that the `counter` fixture encoded."""
    return bag.features[:, :3] * 30 + 160
