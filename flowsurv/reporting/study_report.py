"""A study's figures, its printable report, and the folder that holds them with the rows and tables."""

import base64
import json
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

import flowsurv
from flowsurv.errors import Wording, in_python
from flowsurv.evaluate import Evaluation
from flowsurv.files.atomic import new_folder
from flowsurv.files.tables import as_text
from flowsurv.input_sets import members_of
from flowsurv.metrics.concordance import cells
from flowsurv.metrics.kaplan_meier import kaplan_meier, risk_group
from flowsurv.reporting import study_tables as words
from flowsurv.reporting.figures.accuracy import calibration, forest, predicted_and_observed
from flowsurv.reporting.figures.cohort_curves import group_curves
from flowsurv.reporting.figures.html import document
from flowsurv.reporting.figures.marks import titled
from flowsurv.reporting.figures.static import render
from flowsurv.reporting.figures.style import GREY, INPUT_COLOURS, inputs_label, median_months
from flowsurv.reporting.subgroups import group_table, subgroup_table
from flowsurv.runtime.progress import Progress, silent

_GROUPS = 3
_WIDE, _NARROW = 760, 480


def study_figures(result: Evaluation, inputs: str | None = None) -> dict[str, go.Figure]:
    """By name. Those of one input set are of `inputs`, by default the largest set without the covariates."""
    inputs = inputs or main_inputs(result)
    return _figures(result, inputs, subgroup_table(result.rows_of(inputs), result.covariates))


def study_report(result: Evaluation, inputs: str | None = None, wording: Wording = in_python) -> str:
    """One HTML file, with no script and no link to anything outside it."""
    inputs = inputs or main_inputs(result)
    return _report(result, inputs, _drawn(study_figures(result, inputs), "svg"), wording)


def write_study(result: Evaluation, out: str | Path, wording: Wording = in_python, progress: Progress = silent) -> None:
    """`report.html`, `rows.csv`, `measures.json`, and the folders `tables` and `figures`."""
    inputs, tables = main_inputs(result), _tables(result)
    subgroups = tables["subgroups"][tables["subgroups"]["inputs"] == inputs]
    figures, drawings = _figures(result, inputs, subgroups), {}
    with new_folder(Path(out), last="report.html") as folder:
        for name in ("tables", "figures"):
            (folder / name).mkdir()
        for done, kind in enumerate(("svg", "pdf"), start=1):
            drawings[kind] = _drawn(figures, kind)
            for name, content in drawings[kind].items():
                (folder / "figures" / f"{name}.{kind}").write_bytes(content)
            progress("Drawing the figures", done, 2)
        for name, table in ({"rows": result.rows} | {f"tables/{name}": own for name, own in tables.items()}).items():
            if len(table):
                _guarded(table.assign(simulated=True) if result.simulated else table).to_csv(
                    folder / f"{name}.csv", index=False
                )
        measures = json.dumps(result.to_dict(wording), indent=2, allow_nan=False)
        (folder / "measures.json").write_text(measures, encoding="utf-8")
        (folder / "report.html").write_text(_report(result, inputs, drawings["svg"], wording), encoding="utf-8")


def main_inputs(result: Evaluation) -> str:
    return next((name for name in reversed(result.sets) if "clinical" not in members_of(name)), result.sets[0])


def _tables(result: Evaluation) -> dict[str, pd.DataFrame]:
    """Numbers for every input set."""
    by_inputs = {
        "calibration": lambda name: pd.DataFrame(result.measures[name].calibration).assign(
            month=result.measures[name].calibration_month
        ),
        "risk-groups": lambda name: group_table(result.rows_of(name), _GROUPS, result.covariates),
        "subgroups": lambda name: subgroup_table(result.rows_of(name), result.covariates),
    }
    tables = {
        title: pd.concat({name: make(name) for name in result.sets}, names=["inputs"]).reset_index("inputs")
        for title, make in by_inputs.items()
    }
    return {"patients": _patients(result), "measures": result.to_frame(), **tables, "peers": result.peers}


def _patients(result: Evaluation) -> pd.DataFrame:
    """The table that opens a paper: who was studied."""
    rows, outcome = result.rows.drop_duplicates("case_id"), result.cohort.outcome
    followed = kaplan_meier(rows["time"].to_numpy(), rows["event"].to_numpy() == 0).median

    def share(count: int) -> str:
        return f"{count} ({count / len(rows):.0%})"

    table = {
        "Patients": str(len(rows)),
        outcome.events.capitalize(): share(rows["event"].sum()),
        "Median follow-up (reverse Kaplan-Meier)": median_months(followed),
    }
    table |= {f"With {name}": share(len(result.rows_of(name))) for name in ("slide", "genes") if name in result.sets}
    for covariate in result.covariates:
        values = rows.apply(covariate.words, axis=1)
        if covariate.kind == "number" and values.notna().any():
            lower, median, upper = rows[covariate.name].quantile([0.25, 0.5, 0.75])
            table[f"{covariate.label}, median (quartiles)"] = f"{median:.4g} ({lower:.4g} to {upper:.4g})"
        table |= {f"{covariate.label}: {level}": share((values == level).sum()) for level in covariate.levels}
        table |= {f"{covariate.label}: unknown": share(values.isna().sum())} if values.isna().any() else {}
    table |= {f"Type: {kind}": share(count) for kind, count in rows.get("type", pd.Series()).value_counts().items()}
    return pd.DataFrame(table.items(), columns=["Characteristic", "Value"])


def _figures(result: Evaluation, inputs: str, subgroups: pd.DataFrame) -> dict[str, go.Figure]:
    rows, m, simulated, outcome = (
        result.rows_of(inputs),
        result.measures[inputs],
        result.simulated,
        result.cohort.outcome,
    )
    label, group = inputs_label(inputs), risk_group(rows["percentile"].to_numpy(), _GROUPS)
    own = {
        "predicted-and-observed": predicted_and_observed(rows, inputs, simulated, outcome),
        "calibration": calibration(pd.DataFrame(m.calibration), m.calibration_month, inputs, simulated, outcome),
        "kaplan-meier": group_curves(rows, group, _GROUPS, label, simulated, outcome),
    }
    if len(subgroups) > 1:
        labels = [f"{row.subgroup} ({row.deaths}/{row.patients})" for row in subgroups.itertuples()]
        for name, (title, null) in {
            "hazard_ratio": ("Hazard ratio, high against low risk", 1.0),
            "c_index": ("C-index", 0.5),
        }.items():
            values = subgroups[[name, f"{name}_lower", f"{name}_upper"]].to_numpy(float)
            own[f"subgroups-{name.replace('_', '-')}"] = forest(
                labels, values, [INPUT_COLOURS[inputs]] * len(labels), title, null, simulated
            )

    values = pd.DataFrame([cells(one.c_index, "c_index") for one in result.measures.values()]).to_numpy(float)
    colours = [INPUT_COLOURS[name] for name in result.sets]
    shared = {
        "c-index": forest([inputs_label(name) for name in result.sets], values, colours, "C-index", 0.5, simulated)
    }
    if len(peers := result.peers):
        labels = [f"{row.model}, against {inputs_label(row.inputs).lower()}" for row in peers.itertuples()]
        values = peers[["difference", "difference_lower", "difference_upper"]].to_numpy(float)
        shared["peers"] = forest(
            labels, values, [GREY] * len(labels), "FlowSurv's C-index minus the other's", 0, simulated
        )
    title = result.cohort.title
    return {name: titled(figure, f"{title}. {label}") for name, figure in own.items()} | {
        name: titled(figure, title) for name, figure in shared.items()
    }


def _drawn(figures: Mapping[str, go.Figure], kind: str) -> dict[str, bytes]:
    return {
        name: render(figure, kind, _WIDE if name == "kaplan-meier" else _NARROW) for name, figure in figures.items()
    }


def _report(result: Evaluation, inputs: str, drawings: Mapping[str, bytes], wording: Wording) -> str:
    measures, outcome, record = result.measures, result.cohort.outcome, result.model.card.recalibration
    rows = {
        "calibration": words.calibration_row,
        "discrimination": words.discrimination_row,
        "over_time": words.over_time_row,
    }
    tables = {title: words.by_inputs({name: row(m) for name, m in measures.items()}) for title, row in rows.items()}
    tables |= {
        "patients": _patients(result),
        "added": words.added_table(measures),
        "groups": words.groups_words(group_table(result.rows_of(inputs), _GROUPS, result.covariates), outcome),
        "peers": words.peers_words(result.peers),
        "recalibration": words.recalibration_table(record) if record else pd.DataFrame(),
    }
    return document(
        "study.html",
        result=result,
        card=result.model.card,
        inputs=inputs,
        m=measures[inputs],
        outcome=outcome,
        words=words,
        wording=wording,
        tables=tables,
        figures={name: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}" for name, svg in drawings.items()},
        made=f"flowsurv {flowsurv.__version__}, {date.today().isoformat()}",
    )


def _guarded(table: pd.DataFrame) -> pd.DataFrame:
    """Users' words stay words in a spreadsheet, in the cells and in the header."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    cells = texts.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return table.assign(**cells).rename(columns=as_text)
