"""An endpoint's time and event go together, and a cohort is read the same way by everything."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.folder import read_clinical, read_outcomes, remember_reading
from flowsurv.cohorts.make import make_cohort
from flowsurv.cohorts.patients import read_patients
from flowsurv.errors import Option
from flowsurv.evaluate import evaluate
from tests.support import QUICK, rewrite, write_cohort

STORED = Path(__file__).parents[1] / "stored"
IDS = [f"TCGA-AA-000{number}" for number in range(5)]
TRUE = {
    "os": ([50, 60, 70, 80, 90], [1, 1, 0, 1, 0]),
    "dss": ([50, 60, 70, 80, 90], [1, 0, 0, 1, 0]),
    "pfi": ([41, 60, 43, 44, 90], [1, 0, 1, 1, 0]),
    "pfs": ([41, 60, 43, 44, 90], [1, 1, 1, 1, 0]),
    "dfs": ([45, 46, 47, 48, 49], [0, 1, 1, 0, 0]),
}
GENES = pd.DataFrame({"case_id": IDS, "TP53": [-1, 0.5, 1, 0, -0.5], "EGFR": [1, -0.5, 0.2, 2, -1]})


def xena(name, months, events):
    stem = "DFI" if name == "dfs" else name.upper()
    return {stem: events, f"{stem}.time": np.multiply(months, 30.4375)}


def cbioportal(name, months, events):
    return {f"{name.upper()}_MONTHS": months, f"{name.upper()}_STATUS": [f"{flag}:ANY WORD" for flag in events]}


def survpath(name, months, events):
    end = "" if name == "os" else f"_{name}"
    return {f"survival_months{end}": months, f"censorship{end}": [1 - flag for flag in events]}


def table_of(spelling):
    columns = {header: cells for name, true in TRUE.items() for header, cells in spelling(name, *true).items()}
    return pd.DataFrame({"patient_id": IDS} | columns)


def outcomes(rows):
    return rows["time"].round(3).tolist(), rows["event"].astype(int).tolist()


@pytest.mark.parametrize("spelling", [xena, cbioportal, survpath])
def test_each_endpoint_gets_its_own_time_and_event(spelling):
    for name, true in TRUE.items():
        assert outcomes(read_patients(table_of(spelling), endpoint=name.upper()).rows) == true
        for header in spelling(name, *true):  # Naming either column brings its partner.
            role = "time" if "time" in header or "months" in header.lower() else "event"
            found = read_patients(table_of(spelling), {"censored" if "censor" in header else role: header})
            assert outcomes(found.rows) == true and found.endpoint.name == name
    assert outcomes(read_patients(table_of(spelling)).rows) == TRUE["os"]


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"columns": {"time": "survival_months_pfi", "censored": "censorship"}}, "mixed-endpoints"),
        ({"columns": {"time": "survival_months", "censored": "censorship_pfi"}}, "mixed-endpoints"),
        ({"columns": {"time": "survival_months_pfi"}, "endpoint": "os"}, "mixed-endpoints"),
        ({"columns": {"time": "Dauer"}, "time_unit": "months"}, "which-column"),
        ({"covariates": ["censorship_pfi"]}, "refused"),
    ],
)
def test_columns_of_two_endpoints_are_never_paired(options, kind):
    with pytest.raises(FlowSurvError) as refusal:
        read_patients(table_of(survpath).assign(Dauer=1), **options)
    assert refusal.value.note.kind == kind


def test_an_endpoint_that_lacks_its_event_does_not_borrow_another():
    with pytest.raises(FlowSurvError, match="says who progressed"):
        read_patients(table_of(survpath).drop(columns="censorship_pfi"), endpoint="pfi")


def test_relapse_free_and_disease_free_columns_stay_with_their_own():
    table = table_of(cbioportal).assign(**cbioportal("rfs", *TRUE["pfi"]))
    assert outcomes(read_patients(table, {"time": "RFS_MONTHS"}).rows) == TRUE["pfi"]
    assert outcomes(read_patients(table, {"event": "DFS_STATUS"}).rows) == TRUE["dfs"]
    with pytest.raises(FlowSurvError, match="contradict"):
        read_patients(table, endpoint="dfs")


def test_the_cause_of_death_decides_only_disease_specific_survival():
    causes = ["Died of Disease", "Died of Other Causes", "Living", "Died of Disease", "Living"]
    table = pd.DataFrame({"PATIENT_ID": IDS, "OS_MONTHS": TRUE["os"][0], "VITAL_STATUS": causes})
    for name in ("os", "dss"):
        assert outcomes(read_patients(table, endpoint=name).rows) == TRUE[name]


@pytest.mark.parametrize("name", ["dss", "pfi", "dfs"])
def test_tcga_cdr_gives_each_of_its_endpoints(cdr, name):
    stem = "DFI" if name == "dfs" else name.upper()
    rows, true = read_patients(cdr, endpoint=name).rows, cdr.dropna(subset=[stem, f"{stem}.time"]).sort_index()
    np.testing.assert_allclose(rows["time"] * 30.4375, true[f"{stem}.time"], atol=1e-3)
    assert rows["event"].tolist() == (true[stem] == 1).tolist()


def test_a_made_cohort_keeps_its_endpoint_and_never_passes_for_another(tmp_path):
    made = make_cohort(table_of(xena), tmp_path / "cohort", genes=GENES, endpoint="pfi")
    assert "3 progressions, 2 censored" in made.summary()
    description, rows, _ = read_outcomes(tmp_path / "cohort")
    assert outcomes(rows) == TRUE["pfi"] and description.outcome.curve == "Progression-free interval"
    with pytest.raises(FlowSurvError, match="Its endpoints are: pfi"):
        load_cohort(tmp_path / "cohort", endpoint="os")


def test_a_model_picks_its_own_endpoint_or_says_that_it_is_scored_on_another():
    model, _ = read_clinical(table_of(xena), endpoint="dss")
    _, patients = read_clinical(table_of(survpath), model)
    assert outcomes(patients.rows) == TRUE["dss"] and "other-endpoint" not in {note.kind for note in patients.notes}
    _, patients = read_clinical(table_of(survpath).filter(regex="id$|months$|ship$"), model)
    assert outcomes(patients.rows) == TRUE["os"] and "other-endpoint" in {note.kind for note in patients.notes}


def test_what_training_was_told_about_a_cohort_holds_everywhere(tmp_path):
    folder = write_cohort(tmp_path / "cohort", patients=60)
    true = pd.read_csv(folder / "patients.csv")
    odd = {"Nr": true["case_id"], "Jahre": true["time"] / 12, "Rezidiv": true["event"], "Alter": true["age"]}
    rewrite(folder / "patients.csv", lambda _: pd.DataFrame(odd | {"os_months": 1, "vital_status": "Dead"}))
    untold = shutil.copytree(folder, tmp_path / "copy")
    columns = {"id": "Nr", "time": "Jahre", "event": "Rezidiv", "age": "Alter"}
    card = flowsurv.train(
        folder, tmp_path / "model", columns=columns, time_unit="years", endpoint="dfs", settings=QUICK
    )

    description, rows, _ = read_outcomes(folder)
    assert outcomes(rows) == outcomes(true) and description.endpoint == card.cohort.endpoint == "dfs"
    for cohort in (folder, untold):  # Where the folder could not be told, the model's card knows.
        scored = evaluate(tmp_path / "model", cohort).rows.drop_duplicates("case_id").sort_values("case_id")
        assert outcomes(scored) == outcomes(true) and scored["age"].tolist() == true["age"].tolist()
    overall, patients = read_clinical(folder, endpoint="os")
    assert overall.endpoint == "os" and patients.rows["time"].eq(1).all() and patients.rows["event"].all()


def test_a_bare_time_is_a_question_for_a_model_that_learned_from_years(tmp_path):
    for name, times in (("own", [1, 2]), ("other", [3, 4])):
        (tmp_path / name).mkdir()
        pd.DataFrame({"case_id": ["a", "b"], "time": times, "event": 1}).to_csv(tmp_path / name / "patients.csv")
    model, _ = read_clinical(tmp_path / "own", time_unit="years")
    with pytest.raises(FlowSurvError) as question:
        read_clinical(tmp_path / "other", model)
    assert question.value.note.option == Option("time_unit")


def test_a_description_of_format_1_keeps_all_it_said_when_it_is_written_again(tmp_path):
    folder = shutil.copytree(STORED / "v1", tmp_path / "cohort", ignore=shutil.ignore_patterns("model"))
    before, cohort = (folder / "cohort.json").read_bytes(), load_cohort(folder)
    assert cohort.description.endpoint == "os" and cohort.patients["age"].tolist() == [57]
    assert not remember_reading(folder, cohort.description) and (folder / "cohort.json").read_bytes() == before
    remember_reading(folder, load_cohort(folder, time_unit="weeks").description)
    written = json.loads((folder / "cohort.json").read_text(encoding="utf-8"))
    assert written.items() >= (json.loads(before) | {"format_version": 2}).items()
    np.testing.assert_allclose(load_cohort(folder).patients["time"], cohort.patients["time"] * 84 / 365.25, atol=1e-5)


def test_what_was_kept_can_be_taken_back_and_is_named_when_it_no_longer_fits(tmp_path):
    folder = shutil.copytree(STORED / "v2" / "cohort", tmp_path / "cohort")
    assert load_cohort(folder, covariates=["none"]).description.covariates.names == ["age"]
    rewrite(folder / "patients.csv", lambda table: table.rename(columns={"Alter": "Age"}))
    with pytest.raises(FlowSurvError, match=r"cohort\.json keeps 'Alter'"):
        load_cohort(folder)
    assert load_cohort(folder, columns={"age": "Age"}).patients["age"].max() == 70


def test_a_description_of_format_2_opens_whole():
    cohort = load_cohort(STORED / "v2" / "cohort")
    description = cohort.description
    assert (description.title, description.endpoint, description.rna_unit) == ("Made-up cohort", "dfs", "z-scores")
    assert outcomes(cohort.patients) == ([12, 24, 6, 36], [1, 0, 1, 0])
    words = [description.covariates.words(row) for _, row in cohort.patients.iterrows()]
    assert words[0] == {"age": "61", "smoking": "never", "arm": "1", "ki67": "12.5"} and words[3] == {"age": "70"}
    assert description.covariates.get("arm").kind == "category"


def dated_table():
    """One progresses and dies, one dies without progression, one progresses and lives, and one stays well."""

    def dates(*days):
        return pd.Timestamp("2015-01-01") + pd.to_timedelta(days, unit="D")

    return pd.DataFrame(
        {
            "Patient ID": list("abcd"),
            "Date of diagnosis": dates(0, 0, 0, 0),
            "Date of progression": dates(100, None, 300, None),
            "Date of death": dates(150, 200, None, None),
            "Date of last follow-up": dates(None, 120, 350, 400),
            "Progression": ["Yes", "No", "Yes", "No"],
        }
    )


def in_days(table, *columns, **options):
    rows = read_patients(table, *columns, **options).rows
    return (rows["time"] * 30.4375).round().tolist(), rows["event"].astype(int).tolist()


@pytest.mark.parametrize("event", ["Progression", "none"])
@pytest.mark.parametrize(("name", "death_counts"), [("pfs", 1), ("pfi", 0), ("dfs", 0)])
def test_a_death_without_progression_ends_the_follow_up_and_counts_only_for_pfs(name, death_counts, event):
    table, true = dated_table(), ([100, 200, 300, 400], [1, death_counts, 1, 0])
    assert in_days(table, {"event": event}, endpoint=name) == true
    renamed = table.rename(columns={"Date of progression": "Rezidiv am"})
    assert in_days(renamed, {"event": event, "death": "Rezidiv am"}, endpoint=name) == true
    assert in_days(table, {"event": "none"}) == ([150, 200, 350, 400], [1, 1, 0, 0])


def test_a_death_is_known_from_a_status_or_from_the_endpoints_own_flag():
    true = ([100, 200, 300, 400], [1, 1, 1, 0])
    assert in_days(dated_table().assign(PFS_STATUS=true[1]), endpoint="pfs") == true
    table = dated_table().assign(Status=["Dead", "Dead", "Alive", "Alive"])
    table["Date of last follow-up"] = table.pop("Date of death").fillna(table["Date of last follow-up"])
    assert in_days(table, {"event": "Progression"}) == true


def test_the_first_of_two_returns_counts_and_an_undated_one_is_not_guessed():
    table = dated_table().assign(days_to_recurrence=[130, None, 250, None], Progression=["Yes", "Yes", "Yes", "No"])
    assert in_days(table, {"event": "Progression"}) == ([100, 250, 400], [1, 1, 0])
    with pytest.raises(FlowSurvError, match="outcome"):
        read_patients(table, {"event": "none"}, covariates=["days_to_recurrence"])
