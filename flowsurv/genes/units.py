"""What RNA values are measured in."""

from dataclasses import dataclass

import numpy as np

from flowsurv.errors import FlowSurvError, Option

BASES = {"log2": 2.0, "ln": np.e, "log10": 10.0}
COUNTS, Z_SCORES = "counts", "z-scores"
_MEASURES = {"counts": COUNTS, "tpm": "TPM", "fpkm": "FPKM", "rpkm": "FPKM", "": ""}
_LARGEST_LOG = 30
_VALUES_FOR_SIGN = 20
_SAMPLES_FOR_SPREAD = 8


@dataclass(frozen=True)
class Unit:
    measure: str = ""
    """Counts, TPM, FPKM or z-scores; empty for expression whose measure is not stated."""
    log: str = ""

    @classmethod
    def parse(cls, name: str) -> "Unit":
        """`z-scores`, `counts`, `tpm` or `fpkm`; or a log of one, such as `log2-tpm`, or `log2` alone."""
        text = name.strip().lower()
        if text in ("z", "z-score", "zscore", "zscores", Z_SCORES):
            return cls(Z_SCORES)
        log = next((log for log in BASES if text.startswith(log)), "")
        if (measure := text.removeprefix(log).strip("-_ ")) not in _MEASURES and measure != "linear":
            raise FlowSurvError(
                f"The unit '{name}' is not known. Give z-scores, counts, tpm or fpkm, or a log such as log2-tpm.",
                kind="rna-unit",
                option=Option("unit"),
            )
        return cls(_MEASURES.get(measure, ""), log)

    @property
    def name(self) -> str:
        """What `parse` reads back."""
        return "-".join(filter(None, (self.log, self.measure.lower()))) or "linear"

    def __str__(self) -> str:
        return f"{self.log} of {self.measure or 'expression'}" if self.log else self.measure or "TPM or FPKM"

    def impossible(self, values: np.ndarray) -> np.ndarray:
        """Which values are too large to be logs, if these are logs. They count as unknown."""
        return (values > _LARGEST_LOG) & bool(self.log)

    def linear(self, values: np.ndarray) -> np.ndarray:
        """[samples, genes] with the log undone. The pseudocount is 1, or less where a sample goes below zero."""
        if not self.log:
            return values
        values = np.where(self.impossible(values), np.nan, values)
        lowest = np.fmin(np.fmin.reduce(values, 1, keepdims=True), 0)
        return BASES[self.log] ** values - BASES[self.log] ** lowest

    def per_base(self, values: np.ndarray, lengths: np.ndarray | None) -> np.ndarray:
        """Linear values like TPM, in which a gene's length plays no part, if the lengths are known."""
        return self.linear(values) / (lengths if self.measure == COUNTS and lengths is not None else 1)


def unit_of(
    values: np.ndarray, source: str, stated: Unit | None = None, measure: str = "", typical: np.ndarray | None = None
) -> Unit:
    """The unit of [samples, genes], as far as the values tell; or the `stated` one, if the values allow it.

    `measure` is the file's own word for it, and `typical` each gene's usual log expression.
    """
    known = values[np.isfinite(values)]
    small, signed = known.max(initial=0) <= _LARGEST_LOG or _mostly_small(values), known.min(initial=0) < 0
    whole = known % 1 == 0
    if not whole.all() and known.max() < 1000 and known[~whole].min() > 1 and (whole & (known > 30)).mean() > 0.2:
        raise FlowSurvError(
            f"{source} seems to hold counts with a point between the thousands, such as {known[~whole][0]:.3f}. "
            "Save the numbers with no thousands separator."
        )
    if stated:
        if stated.measure != Z_SCORES and (not small if stated.log else signed):
            raise FlowSurvError(
                f"The values in {source} run from {known.min():g} to {known.max():g}, so they are not {stated}.",
                kind="rna-unit",
                option=Option("unit"),
                remedy="Correct {option}.",
            )
        return stated
    if not len(known) or ((signed or (small and len(known) < _VALUES_FOR_SIGN)) and not _keep_levels(values, typical)):
        return Unit(Z_SCORES)
    if signed and not small:
        raise FlowSurvError(
            f"The values in {source} run from {known.min():g} to {known.max():g}, which fits neither z-scores, counts, "
            "TPM nor their logs. Give one of those, and leave unknown values empty."
        )
    if small:
        return Unit(measure, "log2")
    return Unit(measure or (COUNTS if whole.all() else ""))


def _mostly_small(values: np.ndarray) -> bool:
    """Whether most samples could be logs but for a stray value. Linear values have many large ones, or a long tail."""
    verdicts = []
    for sample in values[:: len(values) // 200 + 1]:
        if len(positive := sample[sample > 0]):
            large, (middle, high) = (positive > _LARGEST_LOG).sum(), np.quantile(positive, (0.5, 0.9))
            strays = large <= 2 and len(positive) >= _VALUES_FOR_SIGN and high < min(2.5 * middle, _LARGEST_LOG / 2)
            verdicts.append(large <= len(positive) / 500 or strays)
    return bool(sum(verdicts) > len(verdicts) / 2)


def _keep_levels(values: np.ndarray, typical: np.ndarray | None) -> bool:
    """Whether genes still have their own levels of expression, which z-scores take away."""
    table = np.ma.masked_invalid(values[:200])
    levels = np.ma.median(table, 0)
    if levels.count() < _VALUES_FOR_SIGN:
        return bool(np.ma.median(levels) > 3)
    if np.ma.median(levels) > 1.5:
        return True
    if len(table) >= _SAMPLES_FOR_SPREAD:
        between = np.ma.median(np.abs(levels - np.ma.median(levels)))
        within = np.ma.median(np.abs(table - levels))
        if not within / 2 < between <= 2 * within:
            return bool(between > within)
    if typical is None or (both := ~np.ma.getmaskarray(levels) & np.isfinite(typical)).sum() < _VALUES_FOR_SIGN:
        return False
    ranks = np.array([levels[both], typical[both]]).argsort().argsort()
    return bool(np.min(np.corrcoef(ranks)) > 0.6)
