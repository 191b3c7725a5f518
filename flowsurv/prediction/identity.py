"""Whether the names of a case's files and samples are those of one patient.

A name tells of a patient through a code: a TCGA barcode, a number (`P1`, `S23-4411`, `patient_12`) or a lone capital
(`colon-A`). A name without one, such as `slide.svs`, `expression.csv` or a download's UUID, names nobody. Codes are
compared only within one scheme, since a patient's slide and RNA are often numbered by different laboratories.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

import pandas as pd

from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.identifiers import Roster, barcode, sample_type
from flowsurv.prediction.gene_input import GeneInput

_NO_PATIENT = re.compile(
    r"""[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}
    | (?<![a-z]) (slide|scan|section|block|part|region|tile|bag|image|img|dx|lane|rep) [-_ ]? (0*\d\d?|[a-z])(?![^\W_])
    | (?<![a-z]) (hg|grch|log|v|resnet) \d+
    | (?<![^\W_]) (\d+x|x\d+|h[&_]e) (?![^\W_])""",
    re.IGNORECASE | re.VERBOSE,
)
"""What looks like a code but is none: a UUID, the number of a specimen's part, a version or a magnification."""
_NUMBER = re.compile(r"(?:patient|subject|sample|case|pt|p|([a-z]*))(\d+(?:[-_.]\d+)*)")
_CAPITAL = re.compile(r"(?<![A-Z])([A-Z])(?![^\W_])")

Codes = dict[str, tuple[int | str, ...]]
"""A name's codes in their order, by scheme: the letters before a number, such as the `s` of `S23-4411`."""


def _codes(name: str) -> Codes:
    if code := barcode(name):
        return {"TCGA": (code,)}
    name, codes = _NO_PATIENT.sub(" ", name), Codes()
    for scheme, number in _NUMBER.findall(name.casefold()):
        codes.setdefault(scheme, tuple(int(part) for part in re.findall(r"\d+", number)))
    if not codes and (letter := _CAPITAL.search(name)):
        return {"CAPITAL": (letter[1],)}
    return codes


def _agree(first: Codes, second: Codes) -> bool | None:
    """By the first scheme that both use; None if there is none. `P1` agrees with `P1-2`, which continues it."""
    scheme = next((scheme for scheme in first if scheme in second), None)
    return None if scheme is None else all(a == b for a, b in zip(first[scheme], second[scheme], strict=False))


def clash(names: Iterable[str], patients: Roster | None = None) -> tuple[str, str] | None:
    """Two of these names that are different patients', if there are any. `patients` are ids known to be distinct."""
    names = list(dict.fromkeys(names))
    owners = {name: barcode(owner) or owner for name in names if patients and (owner := patients.find(name))}
    codes = {name: _codes(name) for name in names}
    # Where `P1` is itself among the names, `P1-1` and `P1-2` are two parts of that patient.
    stems = [Roster([name]) for name in names if codes[name]]
    for first, second in combinations(names, 2):
        if first in owners and second in owners:
            differ = owners[first] != owners[second]
        else:
            parts = any(stem.find(first) and stem.find(second) for stem in stems)
            differ = not parts and _agree(codes[first], codes[second]) is False
        if differ:
            return first, second
    return None


def check_one_patient(names: Sequence[str], patients: Roster | None = None, same_patient: bool = False) -> list[Note]:
    """Refuse names of different patients, unless the user has said that they are one. The notes say what was joined."""
    if pair := clash(names, patients):
        text = f"{pair[0]} and {pair[1]} are named after different patients."
        if same_patient:
            return [Note("joined-patients", f"{text} They were joined because you said that they are one.")]
        remedy = "Give one patient's inputs or, if these are one patient's, say so with {option}."
        raise FlowSurvError(text, kind="different-patients", option=Option("same_patient"), remedy=remedy)
    coded = {name: codes for name in names if (codes := _codes(name))}
    unlike = [(a, b) for a, b in combinations(coded, 2) if _agree(coded[a], coded[b]) is None]
    text = "{} and {} are taken as one patient's, although their names do not show it."
    return [Note("unmatched-names", text.format(*pair)) for pair in unlike[:1]]


def choose_sample(samples: Sequence[GeneInput], case_id: str | None, slide_names: Sequence[str]) -> GeneInput:
    """As `pick_sample`, but where the names do not decide, the user is asked."""
    if genes := pick_sample(samples, [case_id] if case_id else slide_names):
        return genes
    found = f"The gene file has {len(samples)} samples ({samples[0].sample}, {samples[1].sample}, …)"
    raise FlowSurvError(
        f"{found}, and {case_id} does not name exactly one of them." if case_id else f"{found}.",
        kind="choose-sample",
        option=Option("case_id"),
        remedy="Name this patient's with {option}.",
    )


def pick_sample(samples: Sequence[GeneInput], names: Sequence[str]) -> GeneInput | None:
    """The one sample that any of these names is named after, or that is named after one of them."""
    if exact := [genes for genes in samples if genes.sample in names]:
        return exact[0]
    theirs, ours = Roster(names), Roster(genes.sample for genes in samples)
    named = {ours.find(name) for name in names}
    found = [genes for genes in samples if theirs.find(genes.sample) or genes.sample in named]
    # Of one patient's samples, the primary tumour.
    found = [genes for genes in found if sample_type(genes.sample) == min(sample_type(g.sample) for g in found)]
    return found[0] if len(found) == 1 else None


def row_of(table: pd.DataFrame, listed: Roster, names: Sequence[str]) -> dict[str, object]:
    """The known covariates of the patient with these names, from a table by id. `listed` holds its ids."""
    if case_id := next(filter(None, map(listed.find, names)), None):
        return dict(table.loc[case_id].dropna())
    raise FlowSurvError(
        f"No row of the clinical table (such as {table.index[0]}) is named like {' or '.join(names) or 'the case'}.",
        kind="choose-row",
        option=Option("case_id"),
        remedy="Give the patient's id with {option}.",
    )
