"""Peak memory of whole commands, on simulated inputs far larger than it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.inputs import write_hipt, write_large_bag, write_slide


def _watch(work: str, settings: dict[str, str], *arguments: object) -> None:
    """Resident memory is sampled every 10 ms."""
    line, peak, start = [sys.executable, "-m", "flowsurv", *map(str, arguments)], 0, time.perf_counter()
    with psutil.Popen(line, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    assert not process.returncode, f"{work} failed"
    print(f"| {work} | {peak / 1e9:.2f} GB | {time.perf_counter() - start:.0f} s |", flush=True)


def peaks(folder: Path) -> None:
    print("\n| Command | Peak memory | Time |\n|---|---|---|")
    settings = {"FLOWSURV_CACHE": str(folder), **write_hipt(folder)}
    for size, blocks, encoder, tiles in (
        ((10_000, 8_200), (1, 1), "resnet50", "64 tiles"),
        ((100_000, 80_000), (7, 7), "resnet50", "3,136 tiles"),
        ((100_000, 80_000), (3, 2), "hipt", "6 regions"),
    ):
        slide = write_slide(folder / f"{size[0]}-{encoder}.tiff", size, blocks)
        work = f"`embed` with `{encoder}`: {size[0]:,} × {size[1]:,} px, {tiles} of tissue"
        _watch(work, settings, "embed", slide, "--encoder", encoder, "--out", folder / "embedded")
    bag = write_large_bag(folder / "huge.h5", 200_000)
    _watch(
        "`predict --out`: a bag of 200,000 tiles", {}, "predict", "simulated", "--slide", bag, "--out", folder / "out"
    )

    rng, ids = np.random.default_rng(0), [f"P{number}" for number in range(100)]
    bag = write_large_bag(folder / "large.h5", 15_000)
    (folder / "bags").mkdir()
    for case_id in ids:
        (folder / "bags" / f"{case_id}.h5").hardlink_to(bag)
    outcomes = {"case_id": ids, "time": rng.exponential(30, len(ids)), "event": rng.integers(0, 2, len(ids))}
    pd.DataFrame(outcomes).to_csv(folder / "patients.csv", index=False)
    _watch("`train`: 100 bags of 15,000 tiles, 6.1 GB", {}, "train", folder, "--out", folder / "model")
