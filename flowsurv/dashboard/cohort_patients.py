"""The Cohort page's patient table, where a row opens that patient's curves."""

import numpy as np
import pandas as pd
import streamlit as st

from flowsurv.api import Model
from flowsurv.dashboard.case_patient import open_patient
from flowsurv.dashboard.session import cohort_of, page_file
from flowsurv.dashboard.widgets import csv, download, plain, show_figure
from flowsurv.metrics.kaplan_meier import GROUP_NAMES, risk_group
from flowsurv.reporting.figures.cohort_curves import patient_curves
from flowsurv.reporting.subgroups import scored_curves


def show_patients(
    model: Model, scored: pd.DataFrame, rows: pd.DataFrame, groups: int, cohort: str | None, simulated: bool
) -> None:
    """`scored` has every input set's rows, and `rows` those to list. `cohort` is None for the held-out patients."""
    listing, detail = st.columns(2, gap="medium")
    with listing:
        wanted = st.text_input("Find a patient", placeholder="Find a patient", label_visibility="collapsed").strip()
        rows = rows[rows["case_id"].str.contains(wanted, case=False, regex=False)].sort_values("case_id")
        table = pd.DataFrame(
            {
                "Patient": rows["case_id"],
                "Risk group": np.array(GROUP_NAMES[groups])[risk_group(rows["percentile"].to_numpy(), groups)],
                "Percentile": rows["percentile"].round(),
                "Months": [round(time, 1) for time in rows["time"].tolist()],
                "Outcome": rows["event"].map({1: "Died", 0: "Alive"}),
            }
        )
        # A selection is a row number, so it must not outlive the list that it was made in.
        key = f"patients-{hash(tuple(rows['case_id']))}"
        chosen = st.dataframe(
            table, hide_index=True, height=370, key=key, on_select="rerun", selection_mode="single-cell"
        )
        download("These patients (CSV)", f"{'simulated-' * simulated}patients.csv", lambda: csv(rows))
    if rows.empty:
        detail.info("No patient's id contains that text.")
        return
    row = rows.iloc[chosen.selection.cells[0][0] if chosen.selection.cells else 0]
    curves = scored_curves(model.checkpoint, scored[scored["case_id"] == row["case_id"]])
    with detail:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader(plain(row["case_id"]), anchor=False)
            cohort = cohort or cohort_of(model)
            hint = "Takes the place of the present case." if cohort else "Download the cohort on the Train page first."
            if st.button("Open as a case", icon=":material/person:", disabled=not cohort, help=hint) and cohort:
                open_patient(cohort, row["case_id"])
                st.switch_page(page_file("case"))
        outcome = (row["time"], bool(row["event"]))
        figure = patient_curves(curves, row["observed"], outcome, model.checkpoint.patients, simulated)
        show_figure(figure, "patient-curves", curves.rename_axis("months").reset_index(), simulated)
