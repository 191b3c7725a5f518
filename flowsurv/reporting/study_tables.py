"""A study's results as tables of words, which the command prints and the report and the pages show."""

from collections.abc import Mapping

import pandas as pd

from flowsurv.checkpoint.recalibration import Recalibration
from flowsurv.cohorts.endpoints import Endpoint
from flowsurv.evaluate import Evaluation
from flowsurv.input_sets import members_of
from flowsurv.metrics.calibration import Calibration
from flowsurv.metrics.concordance import Estimate
from flowsurv.metrics.summary import AddedValue, Measures
from flowsurv.reporting.figures.style import NOT_ESTIMABLE, inputs_label, interval, median_months, p_value

Row = dict[str, str]


def estimate_words(estimate: Estimate | None, digits: int = 3) -> str:
    return interval(estimate.value, estimate.lower, estimate.upper, digits) if estimate else NOT_ESTIMABLE


def survival_words(outcome: Endpoint, month: float) -> str:
    """Such as "3-year overall survival"."""
    span = f"{month / 12:g}-year " if month % 12 == 0 else f"{month:g}-month "
    return f"{span if month else ''}{outcome.curve.lower()}"


def study_title(result: Evaluation) -> str:
    """What was scored by what, and on which endpoint."""
    trained, outcome = result.model.card.cohort, result.cohort.outcome
    own = "" if trained.outcome == outcome else f", which predicts {trained.outcome.curve.lower()}"
    text = f"{outcome.curve} in {result.cohort.title}, scored by the model of {trained.title}{own}."
    return text + " The data are simulated." * result.simulated


def agreement(m: Calibration, outcome: Endpoint) -> str:
    """Predicted against observed, in one sentence."""
    if (found := m.observed_expected) is None:
        return f"Predicted against observed {outcome.curve.lower()} is {NOT_ESTIMABLE}."
    verdict = "these patients do not show the curves to be too high or too low"
    if not found.lower <= 1 <= found.upper:
        verdict = f"the curves are too {'hopeful' if found.value > 1 else 'gloomy'}"
    row = calibration_row(m)
    return (
        f"Predicted {survival_words(outcome, found.month)} is {row['Predicted']}, and {row['Observed']} was observed. "
        f"The ratio of observed to expected {outcome.events} is {row['Observed/expected']}: {verdict}."
    )


def addition(added: AddedValue | None, inputs: str) -> str:
    """Whether the score adds to the covariates, in two sentences."""
    if added is None:
        return "These patients have no covariate, such as a stage, that the score could add to."
    row, score = added_row(added), " and ".join(name for name in members_of(inputs) if name != "clinical")
    p = row["Likelihood-ratio p"]
    return (
        f"Adjusted for {row['Adjusted for']}, one standard deviation of the score from {score} has a hazard ratio of "
        f"{row['Hazard ratio per SD']}, with a likelihood-ratio p{' = ' if p[0].isdigit() else ' '}{p}. "
        f"The gain in C-index over the clinical model is {row['Gain in C']}."
    )


def calibration_row(m: Calibration) -> Row:
    row = dict.fromkeys(["Predicted", "Observed", "Observed/expected"], NOT_ESTIMABLE)
    if found := m.observed_expected:
        seen = found.observed_survival
        shares = f"{found.predicted_survival:.0%}", f"{seen.value:.0%} ({seen.lower:.0%} to {seen.upper:.0%})"
        row = dict(zip(row, [*shares, estimate_words(found, 2)], strict=True))
    return {"Month": f"{m.calibration_month:g}"} | row | {"Slope": estimate_words(m.calibration_slope, 2)}


def discrimination_row(m: Measures) -> Row:
    return {
        "Harrell's C": estimate_words(m.c_index),
        **{f"C within {kind}": estimate_words(within) for kind, within in m.c_index_by_type.items()},
        "Hazard ratio, high to low": estimate_words(m.hazard_ratio, 2),
        "Log-rank p": p_value(m.log_rank_p),
    }


def over_time_row(m: Measures) -> Row:
    return {
        **{f"AUC at {month} months": _number(value) for month, value in m.auc.items()},
        f"Uno's C to {m.brier_months:g} months": _number(m.uno_c),
        f"Brier score to {m.brier_months:g} months": _number(m.brier),
        "Brier score minus Kaplan-Meier's": estimate_words(m.brier_minus_kaplan_meier),
    }


def added_row(added: AddedValue) -> Row:
    return {
        "Adjusted for": ", ".join(added.adjusted_for),
        "Patients": str(added.patients),
        "Hazard ratio per SD": estimate_words(added.hazard_ratio, 2),
        "Likelihood-ratio p": p_value(added.likelihood_ratio_p),
        "Clinical C": _number(added.clinical_c_index.value if added.clinical_c_index else None),
        "With the score": _number(added.combined_c_index.value if added.combined_c_index else None),
        "Gain in C": estimate_words(added.c_index_gain),
    }


def by_inputs(rows: Mapping[str, Row]) -> pd.DataFrame:
    table = pd.DataFrame([{"Inputs": inputs_label(name)} | row for name, row in rows.items()])
    return table.fillna("")


def added_table(measures: Mapping[str, Measures]) -> pd.DataFrame:
    """One row for each score from the slide, the genes or both."""
    alone = {name: m.added_value for name, m in measures.items() if "clinical" not in members_of(name)}
    return by_inputs({name: added_row(added) for name, added in alone.items() if added})


def groups_words(table: pd.DataFrame, outcome: Endpoint) -> pd.DataFrame:
    """From a `group_table`."""
    shown = {
        "Group": table["group"],
        "Patients": table["patients"],
        outcome.events.capitalize(): table["deaths"],
        "Median": [median_months(months) for months in table["median_months"]],
    }
    for name, title in {"hazard_ratio": "Hazard ratio", "adjusted": "Adjusted"}.items():
        if name == "hazard_ratio" or table[name].notna().any():
            values = table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy(float)
            shown[title] = ["1 (reference)", *(interval(value, low, high, 2) for value, low, high in values[1:])]
    return pd.DataFrame(shown)


def peers_words(peers: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Model": row.model,
            "Paired with": inputs_label(row.inputs),
            "Patients": row.patients,
            "Its C": interval(row.c_index, row.lower, row.upper),
            "FlowSurv's C": interval(row.flowsurv, row.flowsurv_lower, row.flowsurv_upper),
            "FlowSurv minus it": interval(row.difference, row.difference_lower, row.difference_upper),
        }
        for row in peers.itertuples()
    )


def recalibration_table(record: Recalibration) -> pd.DataFrame:
    """Two rows for each input set that was fitted: before, and cross-validated after."""
    return pd.DataFrame(
        {"Inputs": inputs_label(name), "Model": when} | calibration_row(own)
        for name, check in record.checks.items()
        for when, own in {"before": check.before, "after": check.after}.items()
    )


def _number(value: float | None) -> str:
    return NOT_ESTIMABLE if value is None else f"{value:.3f}"
