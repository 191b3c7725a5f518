"""The dashboard's example: a simulated patient outside the simulated cohort. Rebuild with `make example`."""

from dataclasses import replace

import numpy as np

from flowsurv.cohorts.public.simulate import simulate_patient
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import write_bag
from flowsurv.slides.embed import embed


def write_example() -> None:
    patient = simulate_patient(seed=1, number=1)
    EXAMPLE.mkdir(exist_ok=True)
    patient.write_slide(EXAMPLE / "simulated.tiff", size=(4096, 3072))
    bag = embed(EXAMPLE / "simulated.tiff")
    write_bag(replace(bag, features=bag.features.astype(np.float16)), EXAMPLE / "simulated.h5")
    patient.genes.to_frame("Simulated example").T.to_csv(EXAMPLE / "simulated.csv", index_label="case_id")


if __name__ == "__main__":
    write_example()
