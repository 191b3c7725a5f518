"""Every kind of slide file gives the same pixels, or a message with the cause."""

import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flowsurv import FlowSurvError
from flowsurv.slides import archives, overlay
from flowsurv.slides.embed import embed
from flowsurv.slides.slide import Slide
from flowsurv.slides.sources import find_slides
from tests.slides.support import blocks, colours, tissue_grid, write_box, write_grid, write_mrxs
from tests.support import RECIPE

NOISE = np.random.default_rng(0).integers(0, 256, (300, 420, 3), dtype=np.uint8)
RESOLUTION = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
OME = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}
PLANES = NOISE.transpose(2, 0, 1)
LAYOUTS = {
    "jpeg2000.tif": (NOISE, {"tile": (128, 64), "compression": "jpeg2000", **RESOLUTION}),
    "strips.tif": (NOISE, {"rowsperstrip": 37, "compression": "zlib", **RESOLUTION}),
    "interleaved.ome.tif": (NOISE, {"tile": (64, 64), "metadata": OME}),
    "planes.ome.tif": (PLANES, {"tile": (64, 64), "photometric": "rgb", "planarconfig": "separate", "metadata": OME}),
    "pages.ome.tif": (PLANES, {"tile": (64, 64), "photometric": "minisblack", "metadata": OME | {"axes": "CYX"}}),
    "imagej.tif": (NOISE, {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}),
}


def zipped(folder):
    return folder.parent / shutil.make_archive(str(folder), "zip", folder.parent, folder.name)


@pytest.fixture(scope="module", params=LAYOUTS)
def lossless(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiff") / request.param
    tifffile.imwrite(path, LAYOUTS[request.param][0], **LAYOUTS[request.param][1])
    with Slide(path) as slide:
        yield slide


@given(st.integers(-150, 500), st.integers(-150, 400), st.tuples(st.integers(1, 300), st.integers(1, 300)))
def test_any_rectangle_of_a_tiff_is_its_pixels_on_white(lossless, x, y, size):
    expected = Image.new("RGB", size, "white")
    expected.paste(Image.fromarray(NOISE), (-x, -y))
    assert (lossless.size, lossless.mpp) == ((420, 300), pytest.approx(0.5))
    np.testing.assert_array_equal(lossless.read(x, y, size, size), expected)


def test_threads_read_one_slide_at_once(lossless):
    with Slide(lossless.path) as slide, ThreadPoolExecutor(8) as pool:
        strips = pool.map(lambda x: np.asarray(slide.read(x, 0, (20, 300), (20, 300))), range(0, 420, 20))
        np.testing.assert_array_equal(np.hstack(list(strips)), NOISE)


def test_an_ome_pyramid_is_read_from_its_coarse_level(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as file:
        file.write(np.full((1024, 1024, 3), 50, np.uint8), tile=(256, 256), subifds=1, metadata=OME)
        file.write(np.full((256, 256, 3), 200, np.uint8), tile=(256, 256), subfiletype=1)
    with Slide(tmp_path / "slide.ome.tif") as slide:
        assert slide.overview(2).getpixel((9, 9))[0] == 50 and slide.overview(8).getpixel((9, 9))[0] == 200


def test_a_rectangle_too_large_for_one_piece_is_put_together_in_place(tmp_path):
    grid = tissue_grid(2, 12).astype(np.uint8)
    tifffile.imwrite(tmp_path / "flat.tif", np.asarray(blocks(grid, 512)), tile=(256, 256), **RESOLUTION)
    with Slide(tmp_path / "flat.tif") as slide:
        picture = np.asarray(slide.read(512, 0, (5632, 1024), (352, 64)))
    np.testing.assert_array_equal(picture[16::32, 16::32], grid[:, 1:])


def test_qupaths_ome_tiff_is_read(data, counter):
    path = data / "slides" / "OS-1-detail.ome.tif"
    with Slide(path) as slide:
        assert slide.mpp == pytest.approx(0.2271, abs=1e-4)
        np.testing.assert_array_equal(slide.read(0, 0, slide.size, slide.size), tifffile.imread(path))
    assert len(embed(path, RECIPE).features) == 1


@pytest.mark.parametrize("form", ["file", "data folder", "folder", "zip"])
def test_a_slide_of_several_files_and_its_scanned_area(tmp_path, counter, form):
    grid = tissue_grid(4, 5)
    index = write_mrxs(tmp_path / "case" / "scan.mrxs", grid, skip=2)
    path = {"file": index, "data folder": index.with_suffix(""), "folder": index.parent}.get(form)
    path = path or zipped(index.parent)
    bag = embed(path, RECIPE)
    assert bag.origin == (512, 512)
    np.testing.assert_allclose(colours(bag), grid[2:, 2:].reshape(-1, 3), atol=3)
    # QuPath's (0, 0) is the corner of the scanned area.
    assert embed(path, RECIPE, region=write_box(tmp_path / "a.json", 256, 0, 512, 256)).coords.tolist() == [[768, 512]]


def test_a_change_in_a_slides_data_files_is_seen_by_the_cache(tmp_path, counter):
    for seed in (0, 1):
        bag = embed(write_mrxs(tmp_path / str(seed) / "scan.mrxs", tissue_grid(2, 2, seed), skip=0), RECIPE)
        np.testing.assert_allclose(colours(bag), tissue_grid(2, 2, seed).reshape(-1, 3), atol=3)


def test_a_dicom_series_opens_as_a_file_a_folder_or_a_zip(data, tmp_path):
    folder = shutil.copytree(data / "slides" / "dicom-wsi2dcm", tmp_path / "series")
    for path in (folder, zipped(folder), folder / "level-2-frames-0-4.dcm"):
        with Slide(path) as slide:
            assert (slide.size, slide.mpp) == ((2220, 2967), 0.499)


def test_a_zip_of_tiles_is_a_folder_of_tiles(tmp_path, counter):
    grid = tissue_grid(1, 3).astype(np.uint8)
    (tmp_path / "tiles").mkdir()
    for index, colour in enumerate(grid[0]):
        blocks([[colour]], 224).save(tmp_path / "tiles" / f"{index}.png")
    bag = embed(zipped(tmp_path / "tiles"), RECIPE)
    np.testing.assert_allclose(colours(bag), grid[0], atol=0.01)
    assert overlay.tile_pictures(bag, [2])[0].getpixel((5, 5)) == tuple(grid[0, 2])


def test_the_slides_of_a_collection_are_each_found_once(data, tmp_path):
    write_mrxs(tmp_path / "a" / "one.mrxs", tissue_grid(1, 1), skip=0)
    write_grid(tmp_path / "two.tiff", tissue_grid(2, 2))
    shutil.copytree(data / "slides" / "dicom-wsi2dcm", tmp_path / "a" / "three")
    (tmp_path / "four").mkdir()
    for name, size in {"two_thumbnail.jpg": (9, 9), "five.png": (90, 30), "four/0.png": (224, 224)}.items():
        Image.new("RGB", size).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("not a slide")
    assert {path.name for path in find_slides(tmp_path)} == {"one.mrxs", "two.tiff", "three", "four", "five.png"}
    with pytest.raises(FlowSurvError, match="holds 5 slides"):
        Slide(tmp_path)


def test_an_unsupported_dicom_and_a_lone_index_get_their_causes(data, tmp_path):
    with pytest.raises(FlowSurvError, match=r"photometric interpretation YBR_FULL.*export it"):
        Slide(data / "slides" / "dicom-wsic")
    (tmp_path / "scan.mrxs").write_bytes(b"index")
    with pytest.raises(FlowSurvError, match="folder named scan"):
        Slide(tmp_path / "scan.mrxs")


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "OS-1-detail.ome.tif", "tcga-lung.png"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5])
def test_a_cut_off_file_is_refused(data, tmp_path, counter, name, share):
    content = (data / "slides" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(FlowSurvError, match="incomplete"):
        embed(tmp_path / name, RECIPE, mpp=0.5)


def test_the_command_says_one_line_about_a_cut_off_file(command, data, tmp_path):
    (tmp_path / "cut.ome.tif").write_bytes((data / "slides" / "OS-1-detail.ome.tif").read_bytes()[:300])
    done = command("predict", "simulated", "--slide", tmp_path / "cut.ome.tif")
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and "incomplete" in done.stderr


@given(st.dictionaries(st.integers(4, 260), st.integers(0, 255), min_size=1, max_size=3))
def test_a_damaged_header_is_read_or_refused_but_never_a_traceback(lossless, changes):
    content, path = bytearray(lossless.path.read_bytes()), lossless.path.with_name("damaged.tif")
    for place, value in changes.items():
        content[place] = value
    path.write_bytes(content)
    try:
        with Slide(path, 0.5) as slide:
            assert slide.read(0, 0, (100, 100), (50, 50)).size == (50, 50)
    except FlowSurvError as error:
        assert "damaged.tif" in str(error)


def test_a_fluorescence_tiff_does_not_look_like_he(tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", np.ones((5, 64, 64), np.uint16), metadata=OME | {"axes": "CYX"})
    with pytest.raises(FlowSurvError, match="does not look like H&E"):
        Slide(tmp_path / "a.ome.tif")


def test_a_picture_past_the_pixel_limit_is_refused(tmp_path):
    Image.new("1", (15000, 15000)).save(tmp_path / "huge.png")
    with pytest.raises(FlowSurvError, match="80 megapixels"):
        Slide(tmp_path / "huge.png", 0.5)


@pytest.mark.parametrize("entry", ["../out.svs", "a/../../out.svs", "..\\out.svs", "/out.svs", "C:/out.svs"])
def test_an_entry_cannot_leave_its_archive(tmp_path, entry):
    with zipfile.ZipFile(tmp_path / "slide.zip", "w") as archive:
        archive.writestr(entry, b"slide")
    with pytest.raises(FlowSurvError, match="outside"):
        Slide(tmp_path / "slide.zip")


def test_an_archive_that_expands_too_far_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "slide.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("slide.svs", bytes(110_000_000))
    with pytest.raises(FlowSurvError, match="past the limit"):
        Slide(tmp_path / "slide.zip")


def test_an_unpacked_archive_is_removed_once_it_is_out_of_use(tmp_path):
    def unpack(name):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr("slide.svs", name)
        return archives.unpack(tmp_path / f"{name}.zip")

    held, dropped = unpack("held"), unpack("dropped").path
    unpack("third"), unpack("fourth")
    assert held.path.exists() and not dropped.exists()
