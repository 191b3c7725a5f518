"""Small made-up cohorts with a known signal."""

import numpy as np
import pandas as pd

from flowsurv.slides.bags import Bag, write_bag
from flowsurv.slides.recipe import Recipe
from flowsurv.training.settings import Settings

QUICK = Settings(
    steps=4, sizes={"members": 3, "width": 8, "rank": 4, "tile_components": 8, "decoder_rank": 4, "bins": 6}
)
RECIPE = Recipe(encoder="made-up", tile_um=256, stain="none")


def write_cohort(folder, patients=120, signal=1.0, seed=0, folds=3):
    """One hidden factor drives genes G0-G9, the first tile features and, times `signal`, the hazard.

    P000-P009 have no slide, and P010-P019 no genes.
    """
    rng = np.random.default_rng(seed)
    ids = [f"P{number:03d}" for number in range(patients)]
    factor, age = rng.normal(size=patients), rng.normal(60, 10, patients).round()
    death = rng.exponential(40 * np.exp(-signal * (factor + (age - 60) / 15)))
    seen = rng.uniform(10, 120, patients)
    folder.mkdir(parents=True)
    outcomes = {"time": np.minimum(death, seen).round(2), "event": (death <= seen).astype(int)}
    table = pd.DataFrame({"case_id": ids, **outcomes, "fold": np.arange(patients) % folds, "age": age})
    table.to_csv(folder / "patients.csv", index=False)

    genes = pd.DataFrame(rng.normal(size=(patients, 30)), index=ids, columns=[f"G{number}" for number in range(30)])
    genes.iloc[:, :10] += factor[:, None] * np.resize([1, -1], 10)
    genes.drop(ids[10:20]).round(3).to_csv(folder / "genes.csv", index_label="case_id")
    lines = [
        "\t".join([name, "", *genes.columns[start : start + 10]]) for name, start in (("Driver", 0), ("Quiet", 10))
    ]
    (folder / "gene_sets.gmt").write_text("\n".join(lines))

    for case_id, value in zip(ids[10:], factor[10:], strict=True):
        features = rng.normal(size=(rng.integers(3, 12), 12))
        features[:, :4] += value
        write_bag(Bag(features.astype(np.float32), RECIPE), folder / "bags" / f"{case_id}.h5")
    return folder


def rewrite(path, change):
    """Apply `change` to a CSV file's table."""
    change(pd.read_csv(path)).to_csv(path, index=False)
