"""A reference: tumours measured like a new sample, which tell whether each of its genes is high or low.

Arrays are [samples, genes] or [genes], in the order of a model's RNA features, with NaN for unknown.
"""

import base64
import zlib
from functools import partial
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel, ConfigDict

from flowsurv.errors import FlowSurvError, Option
from flowsurv.genes.units import BASES, COUNTS, Unit
from flowsurv.runtime.blocks import by_columns, by_rows

MIN_PATIENTS = 8
MIN_GENES_PLACED = 25
"""Fewer genes cannot tell how deeply a sample was read, compared with a reference."""
_FLOOR = 0.01
"""Added before the log, as a share of the typical expressed gene."""
_EXPRESSED = np.log(10 * _FLOOR)
_LEAST_SD = 0.01
_MEDIAN_DEVIATION = 0.6745
_USUAL_SD, _LEAST_SPREAD, _LOWEST_SCORE = 0.45, 0.1, 2.6


def pack(values: np.ndarray) -> str:
    """An array for a card: little-endian float32, deflated, in base 64."""
    return base64.b64encode(zlib.compress(np.asarray(values, "<f4").tobytes())).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(inflate(text), "<f4").astype(float)


def inflate(text: str) -> bytes:
    try:
        return zlib.decompress(base64.b64decode(text))
    except zlib.error as error:
        raise ValueError("it is not a packed array") from error


def row_medians(values: np.ndarray) -> np.ndarray:
    """Of the known values in each row; NaN for a row with none."""
    ordered, count = np.sort(values, 1), (~np.isnan(values)).sum(1, keepdims=True)
    middle = np.concatenate([np.maximum(count - 1, 0) // 2, count // 2], 1)
    return np.take_along_axis(ordered, middle, 1).mean(1) if values.shape[1] else np.full(len(values), np.nan)


def spread_of(scores: np.ndarray) -> np.ndarray:
    """For each row of z-scores, about 1 if it is like the tumours that it was scored against."""
    return row_medians(np.abs(scores)) / _MEDIAN_DEVIATION


def relative_logs(linear: np.ndarray) -> np.ndarray:
    """Log expression relative to each row's typical expressed gene."""
    return np.log(linear / row_medians(np.where(linear > 0, linear, np.nan))[:, None] + _FLOOR)


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's mean and SD; NaN where too few samples have it."""
    table = np.ma.masked_invalid(values)
    few = table.count(0) < min(MIN_PATIENTS, len(values)) / 2
    return np.where(few, np.nan, table.mean(0).filled(np.nan)), np.where(few, np.nan, table.std(0).filled(np.nan))


def _logs(linear: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Log expression at the reference's depth: by the median ratio, refined on the genes that vary least."""
    expressed = mean > _EXPRESSED
    ratios = np.log(np.maximum(linear[:, expressed], 1e-12)) - mean[expressed]
    depth = row_medians(ratios)[:, None]
    weights = np.isfinite(ratios) / (sd[expressed] ** 2 + 0.05)
    depth += (np.nan_to_num(np.clip(ratios - depth, -1, 1)) * weights).sum(1, keepdims=True) / (
        weights.sum(1, keepdims=True) + 1e-12
    )
    return np.log(linear / np.exp(depth) + _FLOOR)


class Reference(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    patients: int
    """0 where it was made from each gene's median."""
    unit: str
    mean: str
    sd: str
    """Of each gene's log expression."""
    score_mean: str | None = None
    score_sd: str | None = None
    """Of these tumours' normal scores in the training table, where they are in it. Otherwise 0 and 1."""

    @classmethod
    def of(cls, linear: np.ndarray, unit: Unit, scores: np.ndarray | None = None) -> "Reference":
        """Summarise tumours. `scores` are their normal scores in the training table."""
        mean, sd = by_columns(_moments, by_rows(relative_logs, linear))
        mean, sd = by_columns(_moments, by_rows(partial(_logs, mean=mean, sd=sd), linear))
        placed = (
            {} if scores is None else dict(zip(("score_mean", "score_sd"), map(pack, _moments(scores)), strict=True))
        )
        return cls(patients=len(linear), unit=unit.name, mean=pack(mean), sd=pack(sd), **placed)

    @classmethod
    def from_medians(cls, medians: np.ndarray, spread: np.ndarray, table: np.ndarray) -> "Reference":
        """Stand in for tumours, from each gene's median TPM or FPKM and the training `table` of z-scores.

        A z-score of linear expression is that expression, shifted and scaled. Two points undo this: the median, and
        the lowest value, which is put where the gene's `spread` in other cancers would have it. The table's skew
        then gives the gene's SD in this cancer.
        """
        spread = np.maximum(np.nan_to_num(spread, nan=_USUAL_SD), _LEAST_SPREAD)
        mean, lowest = relative_logs(medians[None])[0], np.exp(-_LOWEST_SCORE * spread)
        above = np.maximum(table - np.nanquantile(table, NormalDist().cdf(-_LOWEST_SCORE), axis=0), 0)
        ratios = lowest + (1 - lowest) * above / np.maximum(row_medians(above.T), 1e-4)
        sd = _moments(np.log(ratios * np.maximum(np.exp(mean) - _FLOOR, 0) + _FLOOR))[1]
        sd = np.where(np.isnan(sd), spread, sd.clip(spread / 2, spread * 2))
        return cls(patients=0, unit="linear", mean=pack(mean.round(2)), sd=pack(sd.round(2)))

    @property
    def source(self) -> str:
        return f"{self.patients} tumours" if self.patients else "medians of GDC's tumours"

    @property
    def typical(self) -> np.ndarray:
        return unpack(self.mean)

    def z_scores(self, linear: np.ndarray) -> np.ndarray:
        mean, sd = self.typical, unpack(self.sd)
        return (_logs(linear, mean, sd) - mean) / (sd + _LEAST_SD)

    def normal_scores(self, linear: np.ndarray) -> np.ndarray:
        """Where each value would rank among the training patients."""
        if self.score_mean is None or self.score_sd is None:
            return self.z_scores(linear)
        return unpack(self.score_mean) + unpack(self.score_sd) * self.z_scores(linear)

    def distance(self, linear: np.ndarray) -> np.ndarray:
        """About 1 for a tumour like these: the root mean square z-score, with steady genes allowed some noise."""
        sd = unpack(self.sd)
        scores = np.abs(self.z_scores(linear)) * (sd + _LEAST_SD) / np.sqrt(sd**2 + 0.1)
        return np.sqrt(np.ma.masked_invalid(np.minimum(scores, 8) ** 2).mean(1).filled(np.nan))

    def is_nearer(self, linear: np.ndarray, than: "Reference") -> bool:
        """Whether these samples are nearer to this reference's levels than to another's, on the genes that all have."""
        sd = np.sqrt(np.nan_to_num(unpack(self.sd), nan=_USUAL_SD) ** 2 + 0.1)
        ours, theirs = (np.abs(_logs(linear, one.typical, sd) - one.typical) / sd for one in (self, than))
        return bool(np.nansum(np.minimum(ours, 4) ** 2 - np.minimum(theirs, 4) ** 2) <= 0)

    def align(
        self, values: np.ndarray, unit: Unit, lengths: np.ndarray | None, source: str, sure: bool
    ) -> tuple[np.ndarray, Unit]:
        """The values as linear expression of the reference's sort, per read or per base, and the unit that they had.

        Neither a log's base nor counts that were normalised show in the values alone. Unless the unit is `sure`,
        the reading that comes closest to the reference is taken.
        """
        ours = Unit.parse(self.unit)
        per_read = ours.measure == COUNTS
        if lengths is None and (unit.measure == COUNTS) != per_read:
            raise FlowSurvError(
                f"{source} reads as {unit} and the reference as {ours}, and this model has no gene lengths to convert "
                "them. Give both in one unit.",
                kind="rna-unit",
                option=Option("unit"),
                remedy="If the reading is wrong, correct it with {option}.",
            )

        def convert(values: np.ndarray, unit: Unit) -> np.ndarray:
            power = per_read - (unit.measure == COUNTS)
            return unit.linear(values) * lengths**power if power and lengths is not None else unit.linear(values)

        def misfit(unit: Unit) -> float:
            scores = self.z_scores(convert(values[:: len(values) // 16 + 1], unit))
            return float(spread_of(scores[:, self.typical > _EXPRESSED].reshape(1, -1))[0])

        settled = lengths is None or (unit.measure and ours.measure)
        other = [] if settled else ["" if unit.measure == COUNTS else COUNTS]
        logs = [unit.log, *(log for log in BASES if log != unit.log)] if unit.log else [""]
        readings = [Unit(measure, log) for measure in (unit.measure, *other) for log in logs]
        if not sure and len(readings) > 1:
            best = min(readings, key=misfit)
            return convert(values, best), Unit(unit.measure or best.measure, best.log)
        return convert(values, unit), unit
