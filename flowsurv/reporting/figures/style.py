"""Words and colours that every page and the report use alike."""

import math

from flowsurv.errors import counted
from flowsurv.input_sets import members_of

# Okabe and Ito's palette, which colour-blind readers can tell apart.
INPUT_COLOURS = {
    "slide+genes": "#0072B2",
    "slide": "#CC79A7",
    "genes": "#009E73",
    "clinical": "#E69F00",
    "slide+clinical": "#D55E00",
    "genes+clinical": "#56B4E9",
    "slide+genes+clinical": "#1B2733",
}
# Risk runs from blue to red wherever it shows.
LOWERS, RAISES = "#2166AC", "#B2182B"
SIGNED = (LOWERS, "#92C5DE", "#F7F7F7", "#F4A582", RAISES)
GROUP_COLOURS = {
    2: (LOWERS, RAISES),
    3: (LOWERS, "#E08214", RAISES),
    4: (LOWERS, "#67A9CF", "#E08214", RAISES),
}
INK, GREY, RULE = "#1B2733", "#7A8794", "#E6EAEE"
NOT_ESTIMABLE = "not estimable"


def inputs_label(inputs: str) -> str:
    return (" + ".join(members_of(inputs)) + ("" if "+" in inputs else " only")).capitalize()


def p_value(p: float | None) -> str:
    return NOT_ESTIMABLE if p is None else "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def ordinal(percentile: float) -> str:
    """From 1st to 99th."""
    whole = min(99, max(1, round(percentile)))
    return f"{whole}{'th' if 10 < whole < 20 else {1: 'st', 2: 'nd', 3: 'rd'}.get(whole % 10, 'th')}"


def chance(share: float) -> str:
    """No model of a few hundred patients can promise 0% or 100%."""
    return "< 1%" if share < 0.01 else "> 99%" if share > 0.99 else f"{share:.0%}"


def median_months(months: float) -> str:
    """NaN stands for a curve that stays above one half."""
    return counted(months, "month") if months >= 0 else "not reached"


def feature_label(feature: str) -> str:
    return feature.removesuffix("_rnaseq").replace("_cnv", " copy number").replace("_mut", " mutation")


def interval(value: float, lower: float, upper: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return NOT_ESTIMABLE
    return f"{value:z.{digits}f} ({lower:z.{digits}f} to {upper:z.{digits}f})".replace("-", "−")
