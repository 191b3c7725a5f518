"""Age, sex, stage and grade as numbers, from the ways that they are written."""

import math
import re

from flowsurv.errors import FlowSurvError

FACTS = ("age", "sex", "stage", "grade")

_UNKNOWN = re.compile(
    r"|nan|none|unknown|not reported|not available|not applicable|n/?a|\[.*\]|(stage |grade |g)?x|'?--"
)
_LEVEL = r"(iv|i{1,3}|[1-4](?:\.0)?)"
_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_WORDS = {
    "sex": {"female": 0, "f": 0, "woman": 0, "male": 1, "m": 1, "man": 1},
    "grade": {"low": 1, "low grade": 1, "intermediate": 2, "intermediate grade": 2, "high": 3, "high grade": 3},
}
_PATTERNS = {
    "stage": re.compile(rf"(?:stage\s*)?{_LEVEL}(?:\s?[a-d][1-3]?)?"),
    "grade": re.compile(rf"(?:(?:who\s*)?(?:grade\s*)?|g){_LEVEL}"),
}
_EXPECTED = {
    "age": "years from 0 to 120",
    "sex": "female or male",
    "stage": "I to IV, such as IIB or 3",
    "grade": "1 to 4, low or high",
}


def parse_fact(name: str, value: object) -> float:
    """Years; female 0 and male 1; stage and grade from 1 to 4. NaN if it is unknown."""
    text = str(value).strip().lower()
    if _UNKNOWN.fullmatch(text):
        return math.nan
    if text in _WORDS.get(name, {}):
        return _WORDS[name][text]
    if name in _PATTERNS and (found := _PATTERNS[name].fullmatch(text)):
        return float(_NUMERALS.get(found[1], found[1]))
    if name == "age" and re.fullmatch(r"\d+([.,]\d+)?", text) and (years := float(text.replace(",", "."))) <= 120:
        return years
    raise FlowSurvError(f"The {name} '{value}' is not understood. Give {_EXPECTED[name]}, or leave it empty.")
