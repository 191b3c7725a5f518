"""The time and peak memory of whole commands, on simulated inputs of a usual size and far beyond it."""

from pathlib import Path

from benchmarks.inputs import write_hipt, write_large_bag, write_slide
from benchmarks.timing import MEMORY_HEADER, command, report_memory
from flowsurv.runtime.paths import EXAMPLE


def prediction(folder: Path, small: bool) -> None:
    print(MEMORY_HEADER)
    line = ["predict", "simulated", "--genes", EXAMPLE / "simulated.csv"]
    command(*line)  # The first run also reads the libraries from disk.
    report_memory("`predict` from genes", *command(*line))
    for tiles in (1500,) if small else (15_000, 200_000):
        slide = ["--slide", write_large_bag(folder / f"bag-{tiles}.h5", tiles)]
        report_memory(f"`predict` from genes and a bag of {tiles:,} tiles", *command(*line, *slide))
        report_memory("The same with `--out`", *command(*line, *slide, "--out", folder / f"results-{tiles}"))


def embedding(folder: Path, small: bool) -> None:
    """Tissue covers only a part of the large slides, to keep the run short."""
    print(MEMORY_HEADER)
    slides = [
        ((10_000, 8_200), (1, 1), "resnet50", "64 tiles"),
        ((100_000, 80_000), (7, 7), "resnet50", "3,136 tiles"),
        ((100_000, 80_000), (3, 2), "hipt", "6 regions"),
    ]
    settings = {"FLOWSURV_CACHE": str(folder)} | ({} if small else write_hipt(folder))
    for size, blocks, encoder, tiles in slides[:1] if small else slides:
        slide = write_slide(folder / f"{size[0]}-{encoder}.tiff", size, blocks)
        work = f"`embed` with `{encoder}`: {size[0]:,} × {size[1]:,} px, {tiles} of tissue"
        report_memory(work, *command("embed", slide, "--encoder", encoder, "--out", folder / "bags", settings=settings))
