"""Age, sex, stage and grade as numbers, from the ways that they are written."""

import math
import re

from flowsurv.files.tables import MISSING

LEVELS: dict[str, dict[int, str]] = {
    "age": {},
    "sex": {0: "female", 1: "male"},
    "stage": {1: "I", 2: "II", 3: "III", 4: "IV"},
    "grade": {1: "1", 2: "2", 3: "3", 4: "4"},
}
"""The covariates that are read without being asked for, and how each of their numbers is written."""
EXPECTED = {
    "age": "years from 0 to 120",
    "sex": "female or male",
    "stage": "I to IV, such as IIB or 3",
    "grade": "1 to 4, low or high",
}

_UNKNOWN = {word.lower() for word in MISSING} | {"not available", "not applicable", "<na>"}
_NOT_ASSESSED = re.compile(r"(stage |grade |g)?x|blank\(s\)")
_LEVEL = r"(iv|i{1,3}|[1-4](?:\.0)?)"
_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_WORDS = {
    "sex": {"female": 0, "f": 0, "woman": 0, "male": 1, "m": 1, "man": 1},
    "grade": {"low": 1, "low grade": 1, "intermediate": 2, "intermediate grade": 2, "high": 3, "high grade": 3}
    | {"well differentiated": 1, "moderately differentiated": 2, "poorly differentiated": 3, "undifferentiated": 4},
}
_PATTERNS = {
    "age": re.compile(r"((?:1[01]|0?\d)?\d(?:[.,]\d+)?|120)\+?\s*(?:y|yrs?|years?)?"),
    "stage": re.compile(rf"(?:stage\s*)?{_LEVEL}(?:\s?[a-d][1-3]?)?"),
    "grade": re.compile(rf"(?:(?:.*[;,]\s*|who\s*)?grade\s*|who\s*|g)?{_LEVEL}"),
}


def is_unknown(text: str) -> bool:
    """Whether a cell says that its value is not known. TCGA puts all such remarks in square brackets."""
    return text.lower() in _UNKNOWN or (text.startswith("[") and text.endswith("]"))


def built_in_number(name: str, text: str) -> float | None:
    """Years; female 0 and male 1; stage and grade from 1 to 4. NaN if it was not assessed, None if not understood."""
    text = text.lower()
    if _NOT_ASSESSED.fullmatch(text):
        return math.nan
    if name in _PATTERNS and (found := _PATTERNS[name].fullmatch(text)):
        return float(_NUMERALS.get(found[1], found[1]).replace(",", "."))
    return _WORDS.get(name, {}).get(text)
