"""The case that a browser has open: one patient's files, covariates, regions and results, which come and go together.

A choice named `slide.…` or `genes.…` lasts as long as those files. One named `patient.…` lasts until a file or a
sample may be another patient's, and one named `mix.…` until any input is added, replaced or removed.
"""

import gc
import hashlib
import re
import secrets
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from flowsurv.dashboard.deepzoom import DeepZoom
from flowsurv.dashboard.slots import Slots
from flowsurv.runtime.jobs import Job
from flowsurv.slides.archives import forget_unpacked
from flowsurv.slides.cache import TileMemory

if TYPE_CHECKING:
    from flowsurv.prediction.slide_input import SlideInput

MAX_OPEN_SLIDES = 4
PATIENT_SLOTS = ("slide", "genes", "mutations", "copies")
CASE_SLOTS = re.compile("|".join([*PATIENT_SLOTS, "reference", r"region\d{1,4}"]))


@dataclass(frozen=True)
class CohortPatient:
    cohort: str
    folder: Path
    case_id: str


@dataclass(frozen=True)
class ChosenModel:
    name: str
    title: str
    identity: str


class OpenCase(Slots):
    def __init__(self, discard: Callable[[Path], None]) -> None:
        super().__init__(discard)
        self.identity = secrets.token_hex(8)
        self.model: ChosenModel | None = None
        """The model that the inputs were given for. Another predicts nothing from them until the user says so."""
        self.patient: CohortPatient | None = None
        self.reading: tuple[Hashable, Job[SlideInput]] | None = None
        """What the slides are being read with, and the job that does it."""
        self.features = TileMemory()
        self.slides: dict[str, DeepZoom] = {}
        self.joined: dict[str, list[str]] = {}
        """For each slot whose files gave a result, the names of all the inputs of that result."""
        self._used: set[str] = set()
        """The slots that have given a result for this patient, even if they were emptied since."""
        self._sample: str | None = None

    @property
    def state(self) -> str:
        """Changes with anything that makes another tab's page out of date."""
        parts = (self.identity, self.model, self.patient, self.uploads.copy(), self.choices.copy())
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    @property
    def filled(self) -> set[str]:
        """The slots that hold one of the patient's inputs."""
        return {*self.uploads.keys() & PATIENT_SLOTS, *(["slide"] if self.choices.get("slide.picked") else [])}

    @property
    def has_inputs(self) -> bool:
        typed = (value for name, value in self.choices.copy().items() if name.startswith("patient."))
        return bool(self.patient or self.filled) or any(value is not None for value in typed)

    def accept(self, slot: str, folder: Path) -> None:
        if slot in PATIENT_SLOTS:
            self._make_way(slot)
        super().accept(slot, folder)

    def pick_slide(self, name: str | None) -> None:
        """A slide on the server takes the place of an uploaded one."""
        self._make_way("slide")
        self.choices["slide.picked"] = name

    def _make_way(self, slot: str) -> None:
        """A file in the place of one that gave a result may be another patient's, who must inherit nothing."""
        if self.patient:
            self.close()
        if slot == "genes" and "genes" in self._used:
            self.empty("mutations")
            self.empty("copies")
        self.empty(slot)
        if self._used - self.filled:
            self._forget_patient()
        if not self.has_inputs:
            self.model = None

    def take_sample(self, name: str) -> bool:
        """This gene sample stands for the patient. Returns whether that makes it another patient."""
        before, self._sample = self._sample, name
        if other := before not in (None, name):
            self._forget_patient()
            self.joined = {slot: names for slot, names in self.joined.items() if slot == "slide"}
        return other

    def mark_used(self, slots: set[str], names: list[str]) -> None:
        """The files in these slots gave a result together, under these names."""
        self._used |= slots
        self.joined |= dict.fromkeys(slots, names)

    def _forget_patient(self) -> None:
        self.choices = self.choices.copy()  # What a tab that is out of date still writes to the old one is lost.
        self.forget("patient.", "mix.")
        self._used = set()

    def empty(self, slot: str) -> None:
        """Delete a slot's files, with everything that was chosen for them or computed from them."""
        if slot == "slide":
            for region in [name for name in self.uploads if name.startswith("region")]:
                super().empty(region)
            self.forget("region")
            self.forget_slides(wait=5)  # Windows cannot delete a slide that is still open.
        elif slot.startswith("region"):
            self._forget_results()
        else:
            self.memory, self._sample = {}, None
        if slot in PATIENT_SLOTS:
            self.forget("mix.")
        self.joined.pop(slot, None)
        super().empty(slot)

    def _forget_results(self) -> None:
        self.memory = {name: one for name, one in self.memory.copy().items() if name == "genes"}

    def forget_slides(self, wait: float = 0) -> None:
        """Free their memory. The files stay, and are read again if the page is opened."""
        held = bool(self.reading or self.slides)
        if self.reading:
            self.reading[1].cancel()
            self.reading[1].wait(wait)
        while self.slides:
            self.slides.popitem()[1].close()
        self.reading, self.features = None, TileMemory()
        self._forget_results()
        # An unpacked zip is deleted when nothing refers to it, and a refusal's traceback may.
        forget_unpacked()
        if held:
            gc.collect()

    def read_again(self) -> None:
        """So that a reading that was cancelled or failed starts again."""
        self.reading = None

    def close(self) -> None:
        """Delete everything."""
        for slot in ("genes", "slide", *self.uploads):
            self.empty(slot)
        self.patient, self.choices, self._used = None, {}, set()

    def deep_zoom(self, path: Path, mpp: float | None) -> DeepZoom:
        same = (s for s in list(self.slides.values()) if s.path == path and mpp in (None, s.mpp))
        slide = next(same, None) or DeepZoom(path, mpp)
        self.slides.pop(slide.token, None)
        self.slides[slide.token] = slide
        for token in list(self.slides)[:-MAX_OPEN_SLIDES]:
            self.slides.pop(token).close()
        return slide
