"""The Cohort page for patients without outcomes: their scores, as a list whose rows open as cases."""

from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from flowsurv.api import Model
from flowsurv.cohorts.folder import cohort_table, description_of
from flowsurv.dashboard.cohort_patients import find_patients, offer_as_case
from flowsurv.dashboard.session import cohorts
from flowsurv.dashboard.study_widgets import Scope, chosen_row, computed
from flowsurv.dashboard.widgets import download, plain, show_chart, show_notes
from flowsurv.dashboard.wording import NO_CONTROLS
from flowsurv.errors import Severity, Wording
from flowsurv.metrics.calibration import YEARS
from flowsurv.prediction.results import Predictions
from flowsurv.reporting.exports import scores_csv
from flowsurv.reporting.figures.style import inputs_label
from flowsurv.reporting.figures.survival import case_curves
from flowsurv.runtime.progress import Progress

_HEADERS = {"case_id": "Patient", "percentile": "Percentile", "group": "Risk group"}
_HEADERS |= {name: f"{month // 12} y" for name, month in YEARS.items()} | {"inputs": "Inputs", "warnings": "Notes"}


def show_scores(
    model: Model, cohort: str, options: Mapping[str, Any], key: Hashable, scope: Scope, wording: Wording
) -> None:
    work = partial(_score, model, cohorts()[cohort], options)
    if (scores := computed("scores", ("no outcomes", key), "Scoring the cohort", work, wording)) is None:
        return
    st.markdown(
        f"Patients scored, each from the inputs that they have: {len(scores)} of {len(scores) + len(scores.refused)}. "
        f"The percentages are the predicted {plain(scope.outcome.curve.lower())}. Click a header to sort, and a row "
        "for the patient's curve."
    )
    show_notes([note for note in scores.notes if note.severity > Severity.INFO], wording)
    listing, detail = st.columns([3, 2], gap="medium")
    with listing:
        rows = find_patients(scores.to_frame(wording)).sort_values("percentile", ascending=False)
        table = rows[list(_HEADERS)].assign(inputs=rows["inputs"].map(inputs_label, na_action="ignore"))
        whole = partial(st.column_config.NumberColumn, format="%.0f")
        look = {"percentile": whole()} | {name: whole(format="%.0f%%") for name in YEARS}
        table = table.assign(**{name: 100 * table[name] for name in YEARS}).rename(columns=_HEADERS)
        chosen = chosen_row(
            table, height=460, column_config={_HEADERS[name]: one for name, one in look.items()}, placeholder="–"
        )
        download("All scores (CSV)", f"{scope.file_name('scores')}.csv", partial(scores_csv, scores, NO_CONTROLS))
    with detail:
        if rows.empty:
            st.info("No patient's id contains that text.")
        else:
            _show_patient(model, scores, cohort, rows["case_id"].iloc[chosen or 0], scope, wording)


def _score(model: Model, folder: Path, options: Mapping[str, Any], progress: Progress) -> Predictions:
    description = description_of(folder)
    return model.predict_many(
        clinical=cohort_table(folder, "patients"),
        genes=cohort_table(folder, "genes") if model.card.layout.genes else None,
        bags=folder / "bags" if model.card.recipe and (folder / "bags").is_dir() else None,
        unit=description.rna_unit,
        columns=description.reading.columns,
        encoder=description.reading.encoder,
        progress=progress,
        on_notes=lambda notes: None,  # The page shows them, and patients' ids stay out of the server's log.
        **options,
    )


def _show_patient(model: Model, scores: Predictions, cohort: str, case_id: str, scope: Scope, wording: Wording) -> None:
    offer_as_case(cohort, case_id)
    if case_id in scores.refused:
        show_notes([scores.refused[case_id]], wording)
        return
    own = next(one for one in scores if one.case_id == case_id)
    show_notes(own.notes, wording)
    figure = case_curves({own.inputs: own}, own.inputs, model.checkpoint.patients, scope.simulated, scope.outcome)
    show_chart(figure, "patient-curve")
