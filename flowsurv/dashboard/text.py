"""Words and colours that every page uses alike."""

import re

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
GROUP_COLOURS = {
    2: ("#2166AC", "#B2182B"),
    3: ("#2166AC", "#E08214", "#B2182B"),
    4: ("#2166AC", "#67A9CF", "#E08214", "#B2182B"),
}
GREY = "#7A8794"


def inputs_label(inputs: str) -> str:
    return (" + ".join(members_of(inputs)) + ("" if "+" in inputs else " only")).capitalize()


def plain(text: str) -> str:
    """A user's text, escaped so that Markdown shows it as it is."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def p_value(p: float | None) -> str:
    return "not estimable" if p is None else "< 0.0001" if p < 1e-4 else f"{p:.2g}"
