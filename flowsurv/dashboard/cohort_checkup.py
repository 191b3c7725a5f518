"""A cohort's check-up: who has what, their Kaplan-Meier curve, and whether a model can be trained on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
import streamlit as st

from flowsurv.cohorts.cohort import Cohort, load_cohort
from flowsurv.cohorts.description import CohortDescription
from flowsurv.dashboard.session import cohort_stamp
from flowsurv.dashboard.study_widgets import computed
from flowsurv.dashboard.widgets import plain, show_chart, show_notes, show_part
from flowsurv.errors import FlowSurvError, Note, Wording
from flowsurv.metrics.kaplan_meier import kaplan_meier
from flowsurv.reporting.figures.cohort_curves import cohort_curve
from flowsurv.reporting.figures.style import median_months
from flowsurv.training.crossval import duplicate_notes, splits
from flowsurv.training.dataset import Dataset
from flowsurv.training.timeline import bin_edges


@dataclass(frozen=True, eq=False)
class CheckUp:
    """What a page keeps of a cohort, which is not its genes or its bags."""

    description: CohortDescription
    patients: pd.DataFrame
    figures: list[tuple[str, object, str]]
    summary: str
    notes: list[Note]
    untrainable: Note | None
    """Why training would refuse these patients."""

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        description, patients, notes = cohort.description, cohort.patients, list(cohort.notes)
        figures: list[tuple[str, object, str]] = [("Patients", len(patients), "simulated" * description.simulated)]
        untrainable: Note | None = Note("no-outcomes", "These patients have no outcomes.")
        if description.has_outcomes:
            events = int(patients["event"].sum())
            median = kaplan_meier(patients["time"].to_numpy(), patients["event"].to_numpy()).median
            figures += [
                (description.outcome.events.capitalize(), events, f"{len(patients) - events} censored"),
                ("Median", median_months(median), description.outcome.curve.lower()),
            ]
            untrainable = _untrainable(cohort, notes)
        figures += [
            ("With a slide", len(cohort.bags), cohort.recipe.encoder if cohort.recipe else ""),
            ("With genes", len(cohort.genes), f"{cohort.genes.shape[1]:,} features" if len(cohort.genes) else ""),
        ]
        return cls(description, patients, figures, cohort.summary(), notes, untrainable)

    def show(self, wording: Wording) -> None:
        description = self.description
        show_part("figures", self.figures)
        if self.untrainable and description.has_outcomes:
            text = f"A model can score this cohort, but none can be trained on it. {self.untrainable.worded(wording)}"
            st.error(plain(text), icon=":material/error:")
        words, chart = st.columns(2, gap="medium") if description.has_outcomes else (st.container(), None)
        with words:
            st.markdown("  \n".join(map(plain, self.summary.removeprefix(f"{description.title}: ").splitlines())))
            show_notes(self.notes, wording)
            show_part("notes", description.notes)
        if chart:
            with chart:
                show_chart(cohort_curve(self.patients, description.simulated, description.outcome), "check-up")


def _untrainable(cohort: Cohort, notes: list[Note]) -> Note | None:
    """Training's own first steps decide."""
    try:
        data = Dataset.of(cohort)
        notes += duplicate_notes(data)
        for _, learned, _ in splits(data, 0):
            bin_edges(learned.time, learned.event, 1)
    except FlowSurvError as error:
        return error.note
    return None


def check_up(folder: Path, wording: Wording, reading: Mapping[str, Any] | None = None) -> CheckUp | None:
    """Show that of a cohort folder. `reading` has keywords of `load_cohort` that differ from what the folder keeps."""
    key = (cohort_stamp(folder), repr(reading))
    found = computed(
        "check-up",
        key,
        "Reading the cohort",
        lambda _: CheckUp.of(load_cohort(folder, needs_outcomes=False, **reading or {})),
        wording,
    )
    if found:
        found.show(wording)
    return found
