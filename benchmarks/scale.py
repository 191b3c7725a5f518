"""How the time and peak memory of `flowsurv train` grow with patients and with gene sets, on simulated cohorts."""

from pathlib import Path

from benchmarks.inputs import write_cohort
from benchmarks.timing import MEMORY_HEADER, command, report_memory


def _train(work: str, cohort: Path) -> float:
    taken, gigabytes = command("train", cohort, "--out", cohort.with_suffix(".model"))
    report_memory(f"`train`: {work}", taken, gigabytes)
    return taken


def patients(folder: Path, small: bool) -> None:
    print(MEMORY_HEADER)
    counts, genes, tiles = ((60, 120), 200, 5) if small else ((300, 5000), 20_000, 100)
    few, many = (
        _train(f"{count:,} patients, {genes:,} genes", write_cohort(folder / str(count), count, genes, tiles))
        for count in counts
    )
    print(f"\n{counts[1] / counts[0]:.1f} times the patients take {many / few:.1f} times as long.")


def gene_sets(folder: Path, small: bool) -> None:
    print(MEMORY_HEADER)
    count, genes, tiles = (60, 200, 5) if small else (450, 5000, 100)
    times = {}
    for sets in (6, 330) if small else (6, 50, 330):
        cohort = write_cohort(folder / str(sets), count, genes, tiles, sets)
        times[sets] = _train(f"{count} patients, {genes:,} genes in {sets} sets", cohort)
    line = ["predict", cohort.with_suffix(".model"), "--genes", cohort / "genes.csv", "--case", "P00000"]
    report_memory("`predict` with that model", *command(*line, "--slide", cohort / "bags" / "P00000.h5"))
    print(f"\n330 sets take {times[330] / times[6]:.1f} times as long as six.")
