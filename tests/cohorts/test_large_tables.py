"""A large table of genes is worked on in blocks, which must neither show in the result nor be undone by copies."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.fingerprints import Fingerprints
from flowsurv.files import tables
from flowsurv.genes.reference import unpack
from flowsurv.runtime import blocks


def write(folder, patients, genes, kind, turned=False):
    rng, ids = np.random.default_rng(0), [f"P{number:04d}" for number in range(patients)]
    scores = rng.normal(size=(patients, genes))
    counts = np.exp(rng.normal(4, 2, genes) + scores / 2).astype(int)
    values = {"z-scores": scores.round(2), "counts": counts, "log2": np.log2(counts + 1).round(2)}[kind]
    table = pd.DataFrame(values, pd.Index(ids, name="case_id"), pd.Index([f"G{n}X" for n in range(genes)], name="gene"))
    (table.T if turned else table).to_csv(folder / "genes.csv")
    outcomes = {"case_id": ids, "time": rng.uniform(1, 99, patients), "event": np.arange(patients) % 2}
    pd.DataFrame(outcomes).to_csv(folder / "patients.csv", index=False)
    return folder


def read(folder):
    cohort = load_cohort(folder)
    return cohort, Fingerprints.of(cohort.genes.to_numpy(), np.empty((len(cohort.genes), 0)))


@pytest.mark.parametrize("kind", ["z-scores", "counts", "log2"])
def test_the_size_of_a_block_changes_nothing(tmp_path, monkeypatch, kind):
    whole, whole_prints = read(write(tmp_path, 23, 301, kind, turned=True))
    monkeypatch.setattr(blocks, "_VALUES_A_BLOCK", 700)
    cut, cut_prints = read(tmp_path)
    assert whole.rna.unit == kind
    pd.testing.assert_frame_equal(cut.genes, whole.genes)
    np.testing.assert_equal(cut_prints.arrays(), whole_prints.arrays())
    for name, reference in whole.rna.references.items():
        np.testing.assert_allclose(unpack(cut.rna.references[name].sd), unpack(reference.sd), rtol=1e-6)


@pytest.mark.parametrize(("kind", "turned"), [("z-scores", False), ("counts", True), ("log2", False)])
def test_reading_takes_less_than_three_times_the_table(tmp_path, monkeypatch, kind, turned):
    patients = genes = 1000
    monkeypatch.setattr(blocks, "_VALUES_A_BLOCK", 10_000)
    monkeypatch.setattr(tables, "_BLOCK", 500_000)
    read(write(tmp_path, 20, 60, kind))  # Loads the gene names.
    write(tmp_path, patients, genes, kind, turned)
    tracemalloc.start()
    try:
        read(tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * 8 * patients * genes
