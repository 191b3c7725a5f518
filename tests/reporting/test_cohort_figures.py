"""The curves and tables behind the Cohort page."""

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

import flowsurv
from flowsurv.cohorts.covariates import Covariates
from flowsurv.cohorts.endpoints import ENDPOINTS
from flowsurv.reporting.figures.cohort_curves import group_curves
from flowsurv.reporting.figures.static import render
from flowsurv.reporting.subgroups import group_table, scored_curves, subgroup_table
from flowsurv.validation.added_value import adjusters


def test_a_held_out_patients_curve_meets_their_stored_survival():
    model = flowsurv.load("tcga-gbmlgg")
    for _, rows in list(model.heldout.groupby("case_id"))[::40]:
        curves = scored_curves(model.checkpoint, rows)
        for row in rows.query("inputs == observed").itertuples():
            assert np.interp(36, curves.index, curves[row.inputs]) == pytest.approx(row.survival_3y, abs=1e-3)


def test_groups_have_lifelines_medians_and_gliomas_are_adjusted_for_grade():
    model = flowsurv.load("tcga-gbmlgg").checkpoint
    rows, covariates = model.heldout.query("inputs == 'genes'"), model.covariates
    high = rows[rows["percentile"] >= 50]
    median = KaplanMeierFitter().fit(high["time"], high["event"]).median_survival_time_
    assert group_table(rows, 2, covariates)["median_months"].iloc[1] == median
    assert adjusters(rows, covariates).names == ["age", "sex", "grade"]
    assert subgroup_table(rows, covariates).set_index("subgroup").loc[
        ["Type GBM", "Type LGG"], "patients"
    ].sum() == len(rows)


def test_what_exists_is_drawn_where_the_rest_is_not_estimable():
    rows = pd.DataFrame({"time": [0, 2, 2, 3], "event": [1, 1, 0, 1], "percentile": 50.0})
    figure = group_curves(rows, np.ones(4, int), 2, "$a <b>", True, ENDPOINTS["os"])
    assert [list(trace.text) for trace in figure.data if trace.mode == "text"] == [["0"] * 4, ["4", "3", "3", "1"]]
    drawn = render(figure, "svg").decode()
    assert "$a &lt;b&gt;. Log-rank p not estimable" in drawn and "Simulated data" in drawn
    assert group_table(rows, 2, Covariates([]))["hazard_ratio"].isna().all()
