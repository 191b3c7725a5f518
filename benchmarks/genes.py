"""Gene input: `speed` and `memory` (docs/genes.md), and `agreement` of raw RNA with the table (docs/rna.md)."""

import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy.stats import spearmanr

import flowsurv
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.rna import reference_name, summarise
from flowsurv.genes.hgnc import TABLE, GeneNames
from flowsurv.genes.names import RNA, split_feature
from flowsurv.genes.read import read_reference
from flowsurv.identifiers import barcode
from flowsurv.prediction.case import Case
from flowsurv.prediction.gene_input import GeneInput, read_genes

cli = typer.Typer(add_completion=False)


def seconds(*jobs: Callable[[], object], repeats: int) -> list[float]:
    """Each job's median CPU time, taking turns."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(repeats):
        for job, spent in zip(jobs, times, strict=True):
            start = time.process_time()
            job()
            spent.append(time.process_time() - start)
    return [statistics.median(spent) for spent in times]


def write_matrix(path: Path, reference: pd.DataFrame, samples: int, genes_as_rows: bool) -> None:
    """20,000 genes. A hundred samples are drawn around the reference's tumours, and repeated under new names."""
    rng = np.random.default_rng(0)
    others = pd.Index(pd.read_parquet(TABLE)["symbol"].unique()).difference(reference.index)
    names = [*reference.index, *others[: 20_000 - len(reference)]]
    block = np.resize(reference.sample(100, axis=1, replace=True, random_state=0).to_numpy(), (20_000, 100))
    block = block * rng.lognormal(0, 0.2, block.shape)
    ids = [f"sample{number}" for number in range(samples)]
    rows = [",".join(f"{value:.2f}" for value in row) for row in (block if genes_as_rows else block.T)]
    with path.open("w") as file:
        if genes_as_rows:
            print("gene", *ids, sep=",", file=file)
            file.writelines(name + f",{row}" * (samples // 100) + "\n" for name, row in zip(names, rows, strict=True))
        else:
            print("case_id", *names, sep=",", file=file)
            file.writelines(f"{name},{rows[number % 100]}\n" for number, name in enumerate(ids))


@cli.command()
def speed(data: Path, checkpoint: str = "tcga-luad") -> None:
    """DATA holds gene-files/ and rna-references/."""
    read = partial(read_genes, flowsurv.load(checkpoint).checkpoint)

    def compare(label: str, path: Path, repeats: int, **options: str) -> None:
        ours, theirs = seconds(partial(read, path), partial(pd.read_csv, path, **options), repeats=repeats)
        print(f"{label}: {ours:.3f} s against {theirs:.3f} s, {ours / theirs:.2f} times")

    files = [min(data.glob(f"gene-files/{pattern}")) for pattern in ("*.htseq.*", "*.FPKM.*", "*star*")]
    first, again = (seconds(partial(read, files[0]), repeats=1)[0] for _ in range(2))
    print(f"Loading the gene names, once a process and model: {first - again:.3f} s")
    for path in files:
        compare(path.name, path, 5, sep="\t", comment="#")
    reference = pd.read_csv(data / "rna-references" / "luad_tpm.csv.gz", index_col=0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "matrix.csv"
        for layout in ("rows", "columns"):
            write_matrix(path, reference, 1000, layout == "rows")
            compare(f"20,000 × 1,000, genes as {layout}", path, 1)


@cli.command()
def memory(data: Path, samples: int, checkpoint: str = "tcga-luad") -> None:
    """How far reading a matrix of 20,000 genes raises this process's peak memory, on Linux."""
    model = flowsurv.load(checkpoint).checkpoint
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "matrix.csv"
        write_matrix(path, pd.read_csv(data / "rna-references" / "luad_tpm.csv.gz", index_col=0), samples, True)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        (spent,) = seconds(partial(read_genes, model, path), repeats=1)
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000
        print(f"20,000 × {samples:,} ({path.stat().st_size / 1e6:.0f} MB): {grown:.0f} MB more, {spent:.1f} s")


@cli.command()
def agreement(cohorts: list[Path], files: Path | None = None, checkpoints: Path = Path()) -> None:
    """COHORTS are folders with references/, each named after its model. FILES holds named patients' raw files."""
    results = []
    for folder in cohorts:
        if not (folder / "references").is_dir():
            raise typer.BadParameter(f"{folder} has no references/. Build it with `data get --references DIR`.")
        model, cohort = (
            flowsurv.load(checkpoints / folder.name if checkpoints.name else folder.name),
            load_cohort(folder),
        )
        table = cohort.genes[model.card.layout.genes]
        is_rna = np.array([split_feature(name)[1] == RNA for name in table])
        for path in sorted(folder.glob("references/*")):
            name = reference_name(path)
            peers = (
                table.loc[cohort.patients["type"] == name, is_rna]
                if name in model.card.rna.types
                else table.loc[:, is_rna]
            )
            samples = {"left out": leave_one_out(model, path, peers)}
            named = sorted(files.glob(f"{name.lower()}_TCGA*")) if files else []
            samples["named files"] = read_genes(model.checkpoint, named, reference=name) if named else []
            for source, raw in samples.items():
                for genes in raw:
                    row = table.loc[barcode(genes.sample)].to_numpy(np.float32)
                    joined = np.where(is_rna, genes.values, row)
                    versions = {"raw": genes.values, "RNA": np.where(is_rna, row, np.nan), "joined": joined, "row": row}
                    predictions = model.predict([Case("", genes=GeneInput("", v, [])) for v in versions.values()])
                    results += [
                        (source, name, folder.name, genes.sample, version, p.risk, p.percentile)
                        for version, p in zip(versions, predictions, strict=True)
                    ]
    report(pd.DataFrame(results, columns=["source", "type", "model", "sample", "version", "risk", "percentile"]))


def leave_one_out(model: flowsurv.Model, path: Path, peers: pd.DataFrame) -> list[GeneInput]:
    """Each tumour of a reference, read by a model whose reference was made without it."""
    name, symbols = reference_name(path), [split_feature(feature)[0] for feature in peers]
    values, unit = read_reference(path, GeneNames(symbols).find, symbols)
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        for patient in values.index.intersection(peers.index):
            references = {name: summarise(values.drop(patient), unit, peers.drop(patient))}
            card = model.card.model_copy(update={"rna": model.card.rna.model_copy(update={"references": references})})
            values.loc[[patient]].T.dropna().to_csv(Path(folder) / "sample.csv")
            samples += read_genes(replace(model.checkpoint, card=card), Path(folder) / "sample.csv", reference=name)
    return samples


def report(results: pd.DataFrame) -> None:
    """Spearman of the risks and the median difference in percentile, for three pairs of inputs."""
    left_out = results[results["source"] == "left out"]
    pooled = [(name, rows) for name, rows in left_out.groupby("model") if rows["type"].nunique() > 1]
    pairs = {
        "RNA alone": ("raw", "RNA"),
        "with the row's DNA": ("joined", "row"),
        "against the whole row": ("raw", "row"),
    }
    print("Samples", "n", *pairs, sep=" | ")
    for name, rows in [*left_out.groupby("type"), *pooled, *results[results["source"] != "left out"].groupby("source")]:
        wide = rows.pivot(index="sample", columns="version", values=["risk", "percentile"])
        cells = [
            f"{spearmanr(wide['risk', a], wide['risk', b]).statistic:.3f}, "
            f"{(wide['percentile', a] - wide['percentile', b]).abs().median():.1f}"
            for a, b in pairs.values()
        ]
        print(name, len(wide), *cells, sep=" | ")


if __name__ == "__main__":
    cli()
