"""Which column of a clinical table plays which role."""

import re
from collections.abc import Iterable, Mapping

from flowsurv.errors import FlowSurvError
from flowsurv.files.tables import plain_name

MONTHS = {"days": 12 / 365.25, "weeks": 7 * 12 / 365.25, "months": 1.0, "years": 12.0}
NONE = "none"

_UNIT = r"(?:in_)?(days?|weeks?|months?|mos?|years?|yrs?)"
_ON = "(?:date|days|weeks|months|years)"  # Not `year`: year_of_death is no span of time.
_CONTACT = r"(?:last_?)(?:follow_?up|contact|seen|visit|known_alive|fu)"
# For each role, the names that it goes by, best first. They are GDC's, cBioPortal's, Xena's, TCGA-CDR's and MCAT's.
_NAMES = {
    "id": (
        *(
            "cases?_submitter_id",
            "submitter_id",
            "bcr_patient_barcode",
            "case_?id",
            "patient_?(id|identifier|barcode|no|number)",
        ),
        *("patient|case|subject(_id)?", "sample(_?id)?|barcode", "id", ""),
    ),
    "time": (
        rf"({_UNIT}_)?(time|futime|duration|time_to_event|(os|(overall_)?surv(ival)?|follow_?up)(_?time)?)(_{_UNIT})?",
        "days|months|years",
    ),
    "event": (
        "event|dead|died|death|deceased",
        "(os|vital|death|(overall_)?survival|patient_s_vital)_?(status|event)",
        "os|status",
    ),
    "censored": ("censorship|(is_)?censored|alive",),
    "start": ("(date_of_)?(diagnosis|dx)_date|date_of_diagnosis",),
    "death": (rf"{_ON}_(to|of)_death|death_{_ON}(_to)?",),
    "last": (rf"{_ON}_(to|of)_({_CONTACT}|follow_up)|{_CONTACT}_{_ON}(_to)?",),
    "age": (
        "age(_(in_)?years)?",
        "age_at_(index|initial_pathologic_diagnosis)|diagnosis_age",
        "age_at_(diagnosis|dx)(_years)?",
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
ROLES = tuple(_NAMES)
_GDC_TABLE = re.compile(r"^(demographic|diagnoses|follow_ups)\.(?!submitter_id)|\.(demographic|diagnoses)$")


def column_key(header: str) -> str:
    """A header without its letter case, its punctuation or the name of the GDC table that it came from."""
    return plain_name(_GDC_TABLE.sub("", header.strip().lower()))


def time_unit_in(name: str) -> str | None:
    """One of `MONTHS`, if the name has a word for it."""
    found = re.search(rf"(?:^|_){_UNIT}(?:_|$)", plain_name(name))
    return next(unit for unit in MONTHS if unit[0] == found[1][0]) if found else None


def parse_roles(options: Iterable[str]) -> dict[str, str]:
    """From `ROLE=NAME` options."""
    return {role.strip().lower(): name.strip() for role, _, name in (option.partition("=") for option in options)}


def find_roles(keys: list[str], chosen: Mapping[str, str], source: str) -> dict[str, list[str]]:
    """For each role, the keys of its columns, best first. The user's choice displaces all that could rival it."""
    for role, name in chosen.items():
        if role not in ROLES:
            raise FlowSurvError(
                f"'{role}' is not a role for a column. Write ROLE=NAME, with one of: {', '.join(ROLES)}."
            )
        if name.lower() != NONE and column_key(name) not in keys:
            raise FlowSurvError(f"{source} has no column '{name}' for the {role}. Check its spelling.")
    taken = {role: [column_key(name)] * (name.lower() != NONE) for role, name in chosen.items()}
    free = [key for key in keys if [key] not in taken.values()]
    roles = {
        role: list(dict.fromkeys(k for name in names for k in free if re.fullmatch(name, k)))
        for role, names in _NAMES.items()
    }
    if taken.get("event") or taken.get("censored"):
        roles["event"], roles["censored"] = [], []
    if taken.get("time"):
        roles["death"], roles["last"] = [], []
    if taken.get("death") or taken.get("last"):
        roles["time"] = []
    return roles | taken
