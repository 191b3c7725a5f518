"""Small files that stand for huge ones are refused by a process that has little memory and little time."""

import bz2
import gzip
import json
import lzma
import os
import struct
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import tifffile
import torch
from pyarrow import parquet

from flowsurv import FlowSurvError
from flowsurv.files.tables import read_table
from flowsurv.slides.region import read_region

READ_ALL = """
import json, resource, sys, time
from pathlib import Path
import openpyxl, psutil, pyarrow.parquet
from flowsurv import FlowSurvError
from flowsurv.slides.bags import read_bag
from flowsurv.slides.region import read_region
from flowsurv.slides.slide import Slide
from flowsurv.files.tables import read_table

readers = {"table": read_table, "bag": lambda path: read_bag(path, "uni"), "slide": Slide, "region": read_region}
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 1_500_000_000, -1))
for path in Path(sys.argv[1]).iterdir():
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 30, -1))
    try:
        readers[path.name.partition("-")[0]](path)
    except FlowSurvError as error:
        print(json.dumps([path.name, str(error)]), flush=True)
"""
ROWS = b"G" + b",0" * 5000 + b"\n"


def repeated(compress, piece, times):
    """Each of these formats reads streams that follow one another as one."""
    return lambda path: path.write_bytes(compress(piece) * times)


def zipped(name, megabytes, method=zipfile.ZIP_DEFLATED):
    def write(path):
        with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive, archive.open(name, "w") as file:
            for _ in range(megabytes):
                file.write(bytes(10**6))

    return write


def hole(size):
    def write(path):
        path.touch()
        os.truncate(path, size)

    return write


def workbook(cells):
    def write(path):
        book = openpyxl.Workbook()
        for place, value in cells.items():
            book.active[place] = value
        book.save(path)

    return write


def far_row(path):
    """No spreadsheet program writes a row with such a number."""
    workbook({"A1": "gene", "B1": "S1", "A7": "TP53"})(path)
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, content in parts.items():
            book.writestr(name, content.replace(b'<row r="7"', b'<row r="2000000000"'))


def columnar(count, rows, value):
    column = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [value])
    table = pa.table({f"S{number}": column for number in range(count)})
    return lambda path: parquet.write_table(table, path, store_schema=False, write_statistics=False)


def unwritten(shape, dtype="f4", **options):
    def write(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("features", shape, dtype, **options)

    return write


def stretched(**sides):
    """A small tiled TIFF whose header says otherwise."""

    def write(path):
        tifffile.imwrite(path, np.zeros((16, 16, 3), np.uint8), tile=(16, 16), compression="zlib", metadata=None)
        with tifffile.TiffFile(path, mode="r+b") as file:
            for name, value in sides.items():
                file.pages[0].tags[name].overwrite(value, dtype=4)

    return write


def understated(path):
    zipped("a.csv", 1, zipfile.ZIP_BZIP2)(path)
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 10**6), struct.pack("<I", 10)))


def squares(count):
    rings = [[[[x, 0], [x + 9, 0], [x + 9, 9], [x, 9]]] for x in range(0, 10 * count, 10)]
    return lambda path: path.write_text(json.dumps({"type": "MultiPolygon", "coordinates": rings}))


EXPANDS = "100 times its own size"
FILES = {
    "table-a.csv.gz": (repeated(gzip.compress, ROWS * 100, 5000), EXPANDS),
    "table-a.csv.bz2": (repeated(bz2.compress, (b"0" * 10**5 + b"\n") * 100, 2000), EXPANDS),
    "table-a.csv.xz": (repeated(lzma.compress, ROWS * 200, 10000), EXPANDS),
    "table-a.zip": (zipped("a.csv", 510), EXPANDS),
    "table-understated.zip": (understated, "Deflate"),
    "table-large.csv": (hole(10**10 + 1), "10 GB"),
    "table-line.csv": (hole(10**9), "a line past the limit"),
    "table-rows.csv.gz": (repeated(gzip.compress, b"a,1\n" * 10**6, 100), "10,000,000 rows"),
    "table-columns.csv": (lambda path: path.write_text("a," * 10**6), "500,000 columns"),
    "table-ragged.csv": (lambda path: path.write_text(("a," * 10**5 + "\n") * 40 + "a\n" * 10**6), "000 cells"),
    "table-a.xlsx": (zipped("xl/sharedStrings.xml", 110), EXPANDS),
    "table-row.xlsx": (far_row, "1,048,576 rows"),
    "table-corner.xlsx": (workbook({"A1": "gene", "XFD1048576": 1}), "stray cells"),
    "table-numbers.parquet": (columnar(80, 10**6, 0.0), EXPANDS),
    "table-text.parquet": (columnar(2, 10**5, "x" * 10**6), EXPANDS),
    "bag-sparse.h5": (unwritten((10**6, 1024), compression="gzip"), EXPANDS),
    "bag-chunk.h5": (unwritten((9, 9), chunks=(10**7, 100), maxshape=(None, None), compression="gzip"), EXPANDS),
    "bag-type.h5": (unwritten((9000, 900), "S1000000"), "other than tile features"),
    "bag-view.pt": (lambda path: torch.save(torch.zeros(1).half().expand(10**6, 1024), path), EXPANDS),
    "bag-packed.pt": (zipped("bag/data/0", 110), EXPANDS),
    "slide-a.zip": (zipped("a.svs", 110), EXPANDS),
    "slide-wide.tiff": (stretched(ImageWidth=2 * 10**6), "1,000,000 px"),
    "slide-tile.tiff": (stretched(TileWidth=2**15, TileLength=2**15), "80 megapixels"),
    "region-cells.geojson": (squares(10_001), "10,000 polygons"),
    "region-a.geojson.gz": (repeated(gzip.compress, b"[]," * 10**6, 50), "50 MB"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("needs Linux's limits on memory and CPU time")
    folder = tmp_path_factory.mktemp("limits")
    for name, (write, _) in FILES.items():
        write(folder / name)
    done = subprocess.run([sys.executable, "-c", READ_ALL, folder], capture_output=True, text=True, check=False)
    for path in folder.iterdir():
        path.unlink()
    assert done.returncode == 0, done.stdout + done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit_is_refused_by_that_limit(refusals, name):
    assert name in refusals[name] and FILES[name][1] in refusals[name]


def test_a_table_of_zeros_may_compress_well(tmp_path):
    (tmp_path / "calls.csv.gz").write_bytes(gzip.compress(b"gene,a,b\n" + b"TP53,0,0\n" * 50_000))
    assert len(read_table(tmp_path / "calls.csv.gz")) == 50_000


def test_a_workbook_is_read_past_its_cover_and_its_empty_formatted_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["id", "age", "note"], [7, 61.0, "#DIV/0!"], ["P2", 0.25, "x"]):
        sheet.append(row)
    sheet["XFD90000"].number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx", all_text=True).fillna("")
    assert table.to_numpy().tolist() == [["7", "61", ""], ["P2", "0.25", "x"]]


def test_a_zip_with_a_password_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "id,age")
        archive.getinfo("a.csv").flag_bits |= 1
    with pytest.raises(FlowSurvError, match="password"):
        read_table(tmp_path / "a.zip")


def test_a_region_may_have_thousands_of_polygons_some_off_the_picture(tmp_path):
    squares(10_000)(tmp_path / "many.geojson")
    mask = read_region(tmp_path / "many.geojson").mask((4000, 4000), 1, (-3000, -20))
    assert mask[21:28, 3001:].mean() > 0.8 and not mask[:, :2998].any() and not mask[31:].any()
