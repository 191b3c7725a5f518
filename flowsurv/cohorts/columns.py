"""What the header of a clinical table's column says: its role, its endpoint and its unit of time."""

import re
from collections.abc import Iterable

from flowsurv.files.tables import plain_name

MONTHS = {"days": 12 / 365.25, "weeks": 7 * 12 / 365.25, "months": 1.0, "years": 12.0}
NONE = "none"
"""In place of a header, this leaves a role without a column."""
OUTCOME_ROLES = ("time", "event", "censored", "start", "death", "last")
ROLES = ("id", *OUTCOME_ROLES, "age", "sex", "stage", "grade", "fold", "type")
DATED_EVENTS = ("death", "progression")
"""What a table may give a date or a time of. The one that the endpoint counts fills the role `death`."""

_UNIT = re.compile(r"(?:^|_)(?:in_)?(days?|weeks?|months?|mos?|years?|yrs?)(?:_of)?(?=_|$)")
_ON = "(?:date|days|weeks|months|years)"  # Not `year`: year_of_death is no span of time.
_CONTACT = r"(?:last_?)(?:follow_?up|contact|seen|visit|known_alive|fu)"
_RETURN = "(progression|relapse|recurrence)"
# Each role's names, best first. They are those of GDC, cBioPortal, Xena, TCGA-CDR, MCAT and SEER.
_NAMES = {
    "id": (
        *("cases?_submitter_id", "submitter_id", "bcr_patient_barcode", "case_?id"),
        *("patient_?(id|identifier|barcode|no|number)", "patient|case|subject(_id)?", "sample(_?id)?|barcode"),
    ),
    "start": ("(date_of_)?(diagnosis|dx)_date|date_of_diagnosis",),
    "death": (rf"{_ON}_(to|of)_death|death_{_ON}(_to)?",),
    "progression": (rf"{_ON}_(to|of)_(first_)?{_RETURN}|(first_)?{_RETURN}_{_ON}",),
    "last": (rf"{_ON}_(to|of)_({_CONTACT}|follow_up)|{_CONTACT}_{_ON}(_to)?",),
    "age": (
        "age(_(in_)?years)?",
        "age_at_(index|initial_pathologic_diagnosis)|diagnosis_age",
        "age_at_(diagnosis|dx)(_years)?|age_recode_with_single_ages.*",
    ),
    "sex": ("sex(_at_birth)?|gender", "is_female"),
    "stage": (
        *("stage", "(ajcc_)?(pathologic(al)?_)?(tumou?r_)?stage", "neoplasm_disease_stage_american_joint.*"),
        *("figo_stage", "(ajcc_)?clinical_stage"),
    ),
    "grade": ("grade", "(neoplasm_)?(histologic(al)?|tumou?r|who)_grade"),
    "fold": ("fold",),
    "type": ("type",),
}
_ENDPOINT_NAMES = {
    "os": "os|overall",
    "dss": "dss|css|(disease|cancer|cause)_specific",
    "pfi": "pfi|progression_free_interval",
    "pfs": "pfs|progress(ion)?_free",
    "dfs": "dfs|dfi|rfs|(disease|relapse|recurrence)_free(_interval)?",
}
_ANY_ENDPOINT = "|".join(f"(?P<{name}>{words})" for name, words in _ENDPOINT_NAMES.items())
_ENDPOINT = re.compile(rf"(?:^|_)(?:{_ANY_ENDPOINT})(?=_|$|time|status|event)")
# What is left of a header without its endpoint and its unit.
_TIME = re.compile(r"futime|duration|time_to_event|(surv(ival)?|follow_?up)?_?(time)?")
_EVENT = re.compile(r"(survival_)?(event|status|ind)")
_CENSORED = re.compile(r"censorship|(is_)?censored|alive")
_DEATH = re.compile(r"dead|died|death|deceased|(patient_s_)?(vital|death)_?(status|event)(_recode.*)?")
_STATE = "dead|died|death|deceased|alive|living|censored"
_LEGEND = re.compile(rf"({_STATE})\s*[=:]\s*([01])\b|\b([01])\s*[=:]\s*({_STATE})")
_GDC_TABLE = re.compile(r"^(demographic|diagnoses|follow_ups)\.(?!submitter_id)|\.(demographic|diagnoses)$")


def column_key(header: str) -> str:
    """A header without its letter case, its punctuation or the name of the GDC table that it came from."""
    return plain_name(_GDC_TABLE.sub("", header.strip().lower()))


def time_unit_in(name: str) -> str | None:
    """One of `MONTHS`, if the name has a word for it."""
    found = _UNIT.search(plain_name(name))
    return next(unit for unit in MONTHS if unit[0] == found[1][0]) if found else None


def parse_roles(options: Iterable[str]) -> dict[str, str]:
    """From `ROLE=NAME` options."""
    return {role.strip().lower(): name.strip() for role, _, name in (option.partition("=") for option in options)}


def keys_named(role: str, keys: Iterable[str]) -> list[str]:
    """The keys that go by one of this role's names, best first."""
    return list(dict.fromkeys(key for name in _NAMES.get(role, ()) for key in keys if re.fullmatch(name, key)))


def outcome_role(header: str) -> str | None:
    """`time`, `event` or `censored`, for any endpoint. `either` for a header like `OS`, whose values must tell."""
    key = column_key(header)
    named = _ENDPOINT.sub("", key).strip("_")
    rest = _UNIT.sub("", named).strip("_")
    if not named:
        return "either" if len(key) in (2, 3) else None
    if rest != named:  # METABRIC's time is called "Relapse Free Status (Months)".
        is_time = (_TIME.fullmatch(rest) or rest == "status") and (rest or named != key or key in MONTHS)
        return "time" if is_time else None
    if legend := _LEGEND.search(header.lower()):  # As in "Censor (alive=0; dead=1)".
        is_dead, is_one = (legend[1] or legend[4]).startswith("d"), "1" in legend.groups()
        return "event" if is_dead == is_one else "censored"
    if _EVENT.fullmatch(rest) or _DEATH.fullmatch(rest):
        return "event"
    return "time" if _TIME.fullmatch(rest) else "censored" if _CENSORED.fullmatch(rest) else None


def endpoint_in(header: str) -> str | None:
    """The endpoint that a header names. Words of death and survival mean overall survival. `time` names none."""
    if found := _ENDPOINT.search(key := column_key(header)):
        return found.lastgroup
    return "os" if re.search(r"(^|_)(surv|vital|dea(d|th)|died|deceased|alive)", key) else None


def are_rivals(first: str, second: str) -> bool:
    """Relapse-free and disease-free survival count as one endpoint, but a table that has both keeps them apart."""
    return len({found[0].strip("_")[0] for key in (first, second) if (found := _ENDPOINT.search(key))} & {*"rd"}) == 2


def endpoint_hinted(header: str) -> str | None:
    """For a column that the user chose: the endpoint nearest to a looser word, such as `relapsed` or `DMFS`."""
    key = column_key(header)
    if re.search(r"progress|(^|_)ttp(_|$)", key):
        return "pfs"
    return "dfs" if re.search(r"relaps|recur|(^|_)[a-z]{1,3}fs(_|$)", key) else None
