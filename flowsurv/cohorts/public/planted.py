"""Simulated patients whose risk no linear score can find. Their tiles are feature vectors, with no image behind them.

| Kind | Log hazard |
|---|---|
| `focus` | Higher where 1–2% of a slide's tiles are of a rare kind. The bag's mean hides them. |
| `interaction` | A gene programme, with a sign that depends on the slide's subtype. |
| `u-shape` | The square of a gene programme. |
| `two-peaked` | A gene programme. Given the slide, it and three others are either all high or all low. |

Every kind has all the harmless structure too: tissues in varying shares, a rare artefact, and further programmes.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.genes.groups import write_gmt
from flowsurv.runtime.progress import Progress
from flowsurv.slides.bags import Bag, write_bag
from flowsurv.slides.recipe import Recipe

KINDS = ("focus", "interaction", "u-shape", "two-peaked")
RECIPE = Recipe(encoder="simulated", tile_um=256, stain="none")
_TISSUES, _PROGRAMMES = 5, 8
_RARE_DISTANCE, _TISSUE_DISTANCE, _SUBTYPE_DISTANCE = 5.0, 3.0, 0.75


@dataclass(frozen=True)
class Planted:
    patients: pd.DataFrame
    """By id: `time`, `event` and `fold`."""
    risk: pd.Series
    genes: pd.DataFrame
    gene_sets: dict[str, list[str]]
    """The second programme follows the share of the first tissue, so it can be read from those tiles."""
    bags: dict[str, np.ndarray]
    tissue: dict[str, np.ndarray]
    """Each tile's tissue, from 0. The focus is −1 and the artefact −2."""


def plant(
    kind: str, patients: int = 1500, seed: int = 0, tiles: int = 400, features: int = 64, genes: int = 200
) -> Planted:
    """Bags have between half and one and a half times `tiles`."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    ids = [f"SIM-{seed}-{number:04d}" for number in range(patients)]
    directions = rng.normal(size=(_TISSUES + 3, features))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    centres = directions[1:] * np.array([_TISSUE_DISTANCE] * _TISSUES + [_RARE_DISTANCE] * 2)[:, None]
    subtype, has_focus, has_artefact = rng.random((3, patients)) < 0.5
    shares = rng.dirichlet(np.full(_TISSUES, 3.0), patients)

    bags, tissues = {}, {}
    for row, case_id in enumerate(ids):
        tissue = rng.choice(_TISSUES, rng.integers(tiles // 2, tiles * 3 // 2 + 1), p=shares[row])
        bag = rng.standard_normal((len(tissue), features), dtype=np.float32)
        bag += (
            centres[tissue]
            + _SUBTYPE_DISTANCE * (2 * subtype[row] - 1) * directions[0]
            + 0.2 * rng.normal(size=features)
        )
        for label, present in ((-1, has_focus[row]), (-2, has_artefact[row])):
            rare = rng.choice(len(bag), present * max(1, round(len(bag) * rng.uniform(0.01, 0.02))), replace=False)
            bag[rare] += centres[label]
            tissue[rare] = label
        bags[case_id], tissues[case_id] = bag, tissue

    activity = rng.normal(size=(patients, _PROGRAMMES))
    activity[:, 1] = 0.8 * (shares[:, 0] - shares[:, 0].mean()) / shares[:, 0].std() + 0.6 * activity[:, 1]
    if kind == "two-peaked":
        peak = 0.3 * (2 * subtype - 1) + 0.93 * rng.choice([-1, 1], patients)
        activity[:, ::2] = peak[:, None] + 0.2 * activity[:, ::2]
    owner, loading = np.arange(genes) % _PROGRAMMES, rng.uniform(0.5, 0.9, genes)
    values = activity[:, owner] * loading + rng.normal(size=(patients, genes)) * np.sqrt(1 - loading**2)
    names = np.array([f"SIMGENE{number + 1}" for number in range(genes)])

    risks = (1.8 * has_focus, (2 * subtype - 1) * activity[:, 0], 0.9 * activity[:, 0] ** 2, activity[:, 0])
    risk = risks[KINDS.index(kind)] - risks[KINDS.index(kind)].mean()
    death, last_seen = 50 * rng.weibull(1.2, patients) * np.exp(-risk / 1.2), rng.uniform(12, 120, patients)
    event = death <= last_seen
    outcomes = {"time": np.minimum(death, last_seen).round(2), "event": event, "fold": deal_folds(event, FOLDS, seed)}
    index = pd.Index(ids, name="case_id")
    return Planted(
        patients=pd.DataFrame(outcomes, index),
        risk=pd.Series(risk, index, name="risk"),
        genes=pd.DataFrame(values.round(3), index, names),
        gene_sets={f"Programme {number + 1}": names[owner == number].tolist() for number in range(_PROGRAMMES)},
        bags=bags,
        tissue=tissues,
    )


def build_planted(folder: Path, kind: str, count: int, seed: int, progress: Progress) -> CohortDescription:
    planted = plant(kind, count, seed)
    planted.patients.astype({"event": int}).to_csv(folder / "patients.csv")
    planted.genes.to_csv(folder / "genes.csv")
    write_gmt(planted.gene_sets, "simulated", folder / "gene_sets.gmt")
    (folder / "truth").mkdir()
    planted.risk.to_csv(folder / "truth" / "risk.csv")
    for done, (case_id, features) in enumerate(planted.bags.items(), start=1):
        write_bag(Bag(features, RECIPE), folder / "bags" / f"{case_id}.h5")
        progress("Writing simulated bags", done, count)
    return CohortDescription(
        title=f"Simulated cohort ({kind})",
        simulated=True,
        sources=[f"FlowSurv's simulator, seed {seed}"],
        terms="MIT",
        notes=["Simulated data: it shows that the method finds a planted truth, and says nothing about real patients."],
    )
