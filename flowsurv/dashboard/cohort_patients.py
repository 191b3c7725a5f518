"""The Cohort page's table of patients with outcomes, where a row opens that patient's curves."""

import numpy as np
import pandas as pd
import streamlit as st

from flowsurv.api import Model
from flowsurv.dashboard.case_patient import open_patient
from flowsurv.dashboard.session import cohort_of, page_file
from flowsurv.dashboard.study_widgets import Scope, chosen_row
from flowsurv.dashboard.widgets import plain
from flowsurv.evaluate import Evaluation
from flowsurv.metrics.kaplan_meier import GROUP_NAMES, risk_group
from flowsurv.reporting.figures.cohort_curves import patient_curves
from flowsurv.reporting.subgroups import scored_curves


def show_patients(model: Model, result: Evaluation, inputs: str, groups: int, cohort: str | None, scope: Scope) -> None:
    """`cohort` is None for the held-out patients."""
    listing, detail = st.columns(2, gap="medium")
    with listing:
        rows = find_patients(result.rows_of(inputs)).sort_values("case_id")
        table = pd.DataFrame(
            {
                "Patient": rows["case_id"],
                "Risk group": np.array(GROUP_NAMES[groups])[risk_group(rows["percentile"].to_numpy(), groups)],
                "Percentile": rows["percentile"].round(),
                "Months": [round(time, 1) for time in rows["time"].tolist()],
                "Outcome": scope.fates(rows["event"]),
            }
        )
        chosen = chosen_row(table, height=370)
        scope.offer_table("These patients (CSV)", "patients", rows)
    if rows.empty:
        detail.info("No patient's id contains that text.")
        return
    row = rows.iloc[chosen or 0]
    curves = scored_curves(model.checkpoint, result.rows[result.rows["case_id"] == row["case_id"]])
    with detail:
        offer_as_case(cohort or cohort_of(model), row["case_id"])
        fate, trained = (row["time"], bool(row["event"])), model.checkpoint.patients
        figure = patient_curves(curves, row["observed"], fate, trained, scope.simulated, scope.outcome)
        data = curves.rename_axis("months").reset_index()
        scope.within(patient=row["case_id"]).show_figure(figure, "patient-curves", data)


def find_patients(rows: pd.DataFrame) -> pd.DataFrame:
    wanted = st.text_input("Find a patient", placeholder="Find a patient", label_visibility="collapsed").strip()
    return rows[rows["case_id"].str.contains(wanted, case=False, regex=False)]


def offer_as_case(cohort: str | None, case_id: str) -> None:
    """The patient's id, and the button that opens them. Without their cohort's files, it is disabled."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(plain(case_id), anchor=False)
        lacking = "This needs the model's own cohort. Bring it in or download it on the page “Your data”."
        hint = "This takes the place of the present case." if cohort else lacking
        if st.button("Open as a case", icon=":material/person:", disabled=not cohort, help=hint) and cohort:
            open_patient(cohort, case_id)
            st.switch_page(page_file("case"))
