"""Other models' risks for the same patients, paired with FlowSurv's."""

from collections.abc import Sequence

import pandas as pd

from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.tables import Source, Table, numbers, plain_name, read_table
from flowsurv.identifiers import Roster
from flowsurv.input_sets import members_of, set_name
from flowsurv.metrics.concordance import Estimate, cells, fold_mean_samples, paired_samples


def read_peers(source: Source, patients: pd.DataFrame, sets: Sequence[str], usual: Sequence[str]) -> pd.DataFrame:
    """Rows like held-out ones, with a `model` column. The outcomes are those of `patients`, a table by id.

    The table has the columns `case_id` and `risk`, and may have `model`, `fold` and `inputs`. A row is paired with
    the one of `sets` that its `inputs` names, or else with each of `usual`.
    """
    path, table = Table(source).path, read_table(source).rename(columns=plain_name)

    def refusal(text: str) -> FlowSurvError:
        return FlowSurvError(f"{path.name} {text}", kind="peers", option=Option("peers"))

    if absent := {"case_id", "risk"} - set(table.columns):
        raise refusal(f"needs the columns case_id and risk; it lacks {' and '.join(sorted(absent))}.")
    table["case_id"] = table["case_id"].astype(str).map(Roster(patients.index).find)
    table = table.dropna(subset="case_id").set_index("case_id")
    words = table.reindex(columns=["model", "inputs"]).astype(object).fillna({"model": path.stem, "inputs": ""})
    rows = numbers(table.filter(["fold", "risk"]), path.name).assign(
        **{k: v.astype(str).array for k, v in words.items()}
    )
    if (rows := rows.dropna()).empty:
        raise refusal("has a risk for no patient of this cohort. Name the patients alike in both.")

    # Spellings of one name are one model, and an earlier run of FlowSurv must not pass for this one.
    names = rows["model"].groupby(rows["model"].str.casefold().to_numpy()).transform("first")
    rows["model"] = names.replace("FlowSurv", f"FlowSurv ({path.stem})").to_numpy()
    folds = patients["fold"].reindex(rows.index).to_numpy()
    if "fold" not in rows:
        rows["fold"] = folds
    elif patients["fold"].nunique() > 1 and (rows["fold"] != folds).any():
        raise refusal("does not score this cohort's patients on the same folds, so it cannot be paired.")
    named = {text: _set_named(text) for text in rows["inputs"].unique() if text}
    if wrong := [text for text, name in named.items() if name not in sets]:
        raise refusal(f"names the inputs '{wrong[0]}'. This cohort is scored from: {', '.join(sets)}.")
    rows["inputs"] = [[named[text]] if text else list(usual) for text in rows["inputs"]]
    rows = rows.explode("inputs").join(patients[["time", "event"]]).reset_index()
    if rows.duplicated(["model", "inputs", "case_id"]).any():
        raise refusal("has more than one risk for the same model and patient. Keep one.")
    return rows


def _set_named(text: str) -> str | None:
    """`Genes + Slide` is `slide+genes`."""
    members = {member.strip() for member in members_of(text.lower())}
    return name if len(members_of(name := set_name(members))) == len(members) else None


def peers_table(ours: pd.DataFrame, peers: pd.DataFrame) -> pd.DataFrame:
    """Both C-indexes on the patients that both models scored, and FlowSurv's minus the other's as `difference`."""
    table = []
    for (model, inputs), theirs in peers.groupby(["model", "inputs"], sort=False):
        # Where FlowSurv scored the patients as one group and the peer by folds, both are compared within its folds.
        own = ours[ours["inputs"] == inputs].drop(columns="fold").merge(theirs[["case_id", "fold"]])
        if len(theirs := theirs[theirs["case_id"].isin(own["case_id"])]):
            row = {"model": model, "inputs": inputs, "patients": len(own)}
            row |= cells(Estimate.of(fold_mean_samples(theirs)), "c_index", prefix="")
            row |= cells(Estimate.of(fold_mean_samples(own)), "flowsurv")
            table.append(row | cells(Estimate.of(paired_samples(own, theirs)), "difference"))
    return pd.DataFrame(table)
