"""Simulated patients with a planted truth.

log hazard = 0.8 · lesion + 0.5 · proliferation − 0.5 · immune

The lesion shows on the slide, and the other two in the gene groups of the same names. Proliferation follows the
lesion, and the harmless Epithelium group follows the glands, so each modality tells something of the other.
"""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.folds import FOLDS, deal_folds
from flowsurv.cohorts.public.histology import paint_section, write_pyramid
from flowsurv.errors import WeightsUnavailableError
from flowsurv.genes.groups import write_gmt
from flowsurv.runtime.progress import Progress
from flowsurv.slides.bags import write_bag
from flowsurv.slides.embed import embed

GROUPS = ("Proliferation", "Immune", "Epithelium", "Metabolism", "Signalling", "Housekeeping")
GENE_SETS = {group: [f"SIM{group[:3].upper()}{number}" for number in range(1, 41)] for group in GROUPS}
SLIDE_SIZE = (2304, 1792)
_MISSING_SHARE = 0.1


@dataclass(frozen=True)
class Patient:
    case_id: str
    truth: dict[str, float]
    genes: pd.Series
    time: float
    event: bool
    paint_seed: int

    def write_slide(self, path: Path, size: tuple[int, int] = SLIDE_SIZE) -> dict[str, object]:
        """Write the slide, and return the planted region as GeoJSON."""
        rng = np.random.default_rng(self.paint_seed)
        section = paint_section(rng, size, ndtr(self.truth["lesion"]), ndtr(self.truth["glands"]))
        write_pyramid(section.image, path)
        ring = [*section.lesion, section.lesion[0]]
        return {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {"name": "Planted lesion (simulated)"},
        }


def simulate_patient(seed: int, number: int) -> Patient:
    """The same patient for the same two numbers, whatever the cohort's size."""
    rng = np.random.default_rng([seed, number])
    lesion, glands = rng.normal(size=2)
    activity = rng.normal(size=len(GROUPS))
    activity[0] = 0.8 * lesion + 0.6 * activity[0]
    activity[2] = 0.8 * glands + 0.6 * activity[2]
    loading = np.linspace(0.5, 0.9, 40) * np.resize([1, 1, 1, -1], 40)
    genes = activity[:, None] * loading + rng.normal(size=(len(GROUPS), 40)) * np.sqrt(1 - loading**2)
    risk = 0.8 * lesion + 0.5 * activity[0] - 0.5 * activity[1]
    death, last_seen = 60 * rng.weibull(1.2) * np.exp(-risk / 1.2), rng.uniform(12, 120)
    return Patient(
        case_id=f"SIM-{seed}-{number:04d}",
        truth={"risk": risk, "lesion": lesion, "glands": glands} | dict(zip(GROUPS, activity, strict=True)),
        genes=pd.Series(genes.ravel().round(3), index=[gene for genes in GENE_SETS.values() for gene in genes]),
        time=round(min(death, last_seen), 2),
        event=bool(death <= last_seen),
        paint_seed=int(rng.integers(2**32)),
    )


def build_simulated(folder: Path, count: int, seed: int, progress: Progress) -> CohortDescription:
    """Fill `folder`. A tenth of the patients have no slide, and another tenth no genes."""
    patients = [simulate_patient(seed, number) for number in range(count)]
    lot = np.random.default_rng(seed).permutation(count) / count
    outcomes = pd.DataFrame([(p.case_id, p.time, int(p.event)) for p in patients], columns=["case_id", "time", "event"])
    outcomes["fold"] = deal_folds(outcomes["event"].to_numpy(), FOLDS, seed)
    outcomes.to_csv(folder / "patients.csv", index=False)
    genes = pd.DataFrame({p.case_id: p.genes for p in patients}).T
    genes[lot >= _MISSING_SHARE].to_csv(folder / "genes.csv", index_label="case_id")
    write_gmt(GENE_SETS, "simulated", folder / "gene_sets.gmt")
    for name in ("slides", "truth"):
        (folder / name).mkdir()
    pd.DataFrame({p.case_id: p.truth for p in patients}).T.to_csv(
        folder / "truth" / "factors.csv", index_label="case_id"
    )

    scanned = [patient for patient, draw in zip(patients, lot, strict=True) if draw < 1 - _MISSING_SHARE]
    slides = [folder / "slides" / f"{patient.case_id}.tiff" for patient in scanned]
    for done, (patient, slide) in enumerate(zip(scanned, slides, strict=True), start=1):
        (folder / "truth" / f"{slide.stem}.geojson").write_text(
            json.dumps(patient.write_slide(slide)), encoding="utf-8"
        )
        progress("Painting simulated slides", done, len(slides))
    notes = ["Simulated data: it shows that the method finds a planted truth, and says nothing about real patients."]
    try:
        for done, slide in enumerate(slides, start=1):
            write_bag(embed(slide), folder / "bags" / f"{slide.stem}.h5")
            progress("Encoding simulated slides", done, len(slides))
    except WeightsUnavailableError as error:
        # The simulation itself is complete; `train` says how to encode the slides later.
        warnings.warn(f"The slides were written but not encoded. {error}", stacklevel=1)
    return CohortDescription(
        title="Simulated cohort",
        simulated=True,
        sources=[f"FlowSurv's simulator, seed {seed}"],
        terms="MIT",
        notes=notes,
    )
