"""What is known of a patient beside the slide and the genes, and how it becomes a model's columns.

A number is one column. So are sex, stage and grade, whose levels have an order. A category is one column a level, named
like `smoking=never`, which holds 0 or 1. An unknown value is NaN in all of its covariate's columns.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, RootModel

from flowsurv.cohorts.clinical import EXPECTED, LEVELS, built_in_number, is_unknown
from flowsurv.errors import FlowSurvError, Note, Option, Severity
from flowsurv.files.tables import is_number, plain_name

_USUAL_CUTS = {"age": 65.0}
_YEARS_BEYOND, _SHARE_BEYOND = 5, 0.25


def as_number(text: str) -> float | None:
    """None for anything but a number that a model can hold."""
    try:
        number = float(text.replace(",", ".").replace("−", "-")) if is_number(text) else math.inf
    except ValueError:
        return None
    return number if abs(number) < 1e15 else None


def level_key(text: str) -> str | float:
    """What spellings of one level share: `Never` is `never`, and `1.0` is `1`."""
    return " ".join(text.casefold().split()) if (number := as_number(text)) is None else number


class Covariate(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    """The key that users give, such as `er_status`."""
    label: str
    """For forms and tables, such as `ER status`."""
    kind: Literal["number", "ordered", "category"]
    levels: list[str] = []
    """The choices of a form: those that the cohort's patients have. A number has none."""
    lowest: float | None = None
    highest: float | None = None
    cut: float | None = None
    """The patients at or above this number form a subgroup."""

    @classmethod
    def built_in(cls, name: str) -> "Covariate":
        levels = list(LEVELS[name].values())
        kind: Any = "ordered" if levels else "number"
        return cls(name=name, label=name.capitalize(), kind=kind, levels=levels, cut=_USUAL_CUTS.get(name))

    def seen_in(self, rows: pd.DataFrame) -> "Covariate":
        """With the range or the levels that these patients have."""
        if self.kind == "category":
            return self.model_copy(update={"levels": [x for x in self.levels if (rows[f"{self.name}={x}"] == 1).any()]})
        if (values := rows[self.name].dropna()).empty:
            return self
        if self.kind == "ordered":
            return self.model_copy(update={"levels": [self.written(value) for value in sorted(set(values))]})
        cut = float(f"{values.median():.3g}") if self.cut is None else self.cut
        if cut <= values.min() < values.max() and self.cut is None:
            cut = float(values[values > values.min()].min())
        return self.model_copy(update={"lowest": float(values.min()), "highest": float(values.max()), "cut": cut})

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels] if self.kind == "category" else [self.name]

    @property
    def regressors(self) -> list[str]:
        """The columns for a regression, in which a category's first level is the baseline."""
        return self.columns[self.kind == "category" :]

    @property
    def expected(self) -> str:
        """What may be given, for a message."""
        return EXPECTED.get(self.name) or ", ".join(self.levels) or "a number"

    def understood(self, value: object) -> float | str | None:
        """The number or the level that a value stands for. NaN if it is unknown, and None if it makes no sense."""
        text = "" if value is None else str(value).strip()
        if self.kind == "category":
            spelled = {level_key(level): level for level in self.levels}
            return spelled.get(level_key(text), math.nan if is_unknown(text) else text)
        if is_unknown(text):
            return math.nan
        return built_in_number(self.name, text) if self.name in LEVELS else as_number(text)

    def knows(self, words: str) -> bool:
        """False for a level that no patient had."""
        return not self.levels or words in self.levels

    def encode(self, value: object) -> dict[str, float]:
        """This covariate's columns, or none if the value is unknown. A level that no patient had is refused."""
        option, remedy = Option("clinical", self.name), "Correct {option}, or leave it out."
        if (found := self.understood(value)) is None:
            text = f"The {self.name} '{value}' is not understood. Give {self.expected}, or leave it empty."
            raise FlowSurvError(text, kind="covariate-not-understood", option=option)
        if pd.isna(found):
            return {}
        if not self.knows(self.written(found)):
            text = f"No training patient had the {self.name} '{value}', so the model cannot judge it."
            raise FlowSurvError(
                f"{text} It knows {', '.join(self.levels)}.", kind="unseen-level", option=option, remedy=remedy
            )
        if isinstance(found, str):
            return {column: float(level == found) for column, level in zip(self.columns, self.levels, strict=True)}
        return {self.name: float(found)}

    def encode_all(self, values: pd.Series) -> pd.DataFrame:
        """The columns of many patients, from values that `encode` accepts."""
        distinct = list(values.dropna().unique())
        table = pd.DataFrame([self.encode(value) for value in distinct], distinct, self.columns, dtype=float)
        return table.reindex(values).set_axis(values.index)

    def words(self, row: Mapping[str, float] | pd.Series) -> str | None:
        """The value in a patient's columns, as people write it and as `encode` reads it. None if it is unknown."""
        if self.kind == "category":
            return next((level for level in self.levels if row.get(f"{self.name}={level}") == 1), None)
        return None if pd.isna(value := row.get(self.name, math.nan)) else self.written(value)

    def written(self, value: float | str) -> str:
        """The words for what `understood` gives."""
        return value if isinstance(value, str) else LEVELS.get(self.name, {}).get(int(value), f"{value:.10g}")

    def splits(self, rows: pd.DataFrame) -> dict[str, pd.Series]:
        """Which of these patients are in each subgroup, by the subgroup's name."""
        if not set(self.columns) <= set(rows.columns):
            return {}
        if self.kind == "category":
            return {f"{self.label}: {level}": rows[f"{self.name}={level}"] == 1 for level in self.levels}
        values = rows[self.name]
        if self.kind == "ordered":
            return {
                level.capitalize() if self.name == "sex" else f"{self.label} {level}": values == number
                for number, level in LEVELS[self.name].items()
                if level in self.levels
            }
        if (cut := self.seen_in(rows).cut) is None:
            return {}
        return {f"{self.label} under {cut:g}": values < cut, f"{self.label} {cut:g} or over": values >= cut}

    def is_far(self, value: float) -> bool:
        """Whether a number lies well outside the range of the cohort's patients."""
        if self.lowest is None or self.highest is None:
            return False
        margin = _YEARS_BEYOND if self.name == "age" else _SHARE_BEYOND * (self.highest - self.lowest)
        return not self.lowest - margin <= value <= self.highest + margin


class Covariates(RootModel[list[Covariate]]):
    """The schema: a cohort's or a model's covariates, in the order of their columns."""

    model_config = ConfigDict(frozen=True)

    def __iter__(self) -> Iterator[Covariate]:  # type: ignore[override]
        return iter(self.root)

    def __len__(self) -> int:
        return len(self.root)

    @property
    def names(self) -> list[str]:
        return [covariate.name for covariate in self]

    @property
    def columns(self) -> list[str]:
        return [column for covariate in self for column in covariate.columns]

    def seen_in(self, rows: pd.DataFrame) -> "Covariates":
        """Those that differ between these patients, with the ranges and the levels that they have."""
        return Covariates([one.seen_in(rows) for one in self if (rows[one.columns].nunique() > 1).any()])

    def get(self, name: str) -> Covariate | None:
        """By its name or its label, in any letter case."""
        return next((one for one in self if plain_name(name) in (one.name, plain_name(one.label))), None)

    def encode(self, given: Mapping[str, object]) -> tuple[dict[str, float], list[Note]]:
        """A user's `{name: value}` as the model's columns, without those that are unknown, and notes on the names."""
        values, notes = dict[str, float](), []
        for name, value in given.items():
            if covariate := self.get(str(name)):
                values |= covariate.encode(value)
            elif (usual := plain_name(str(name))) not in LEVELS:
                takes = f"It takes {', '.join(self.names)}." if self else "It takes none."
                raise FlowSurvError(
                    f"This model has no covariate '{name}'. {takes}",
                    kind="unknown-covariate",
                    option=Option("clinical", str(name)),
                    remedy="Correct {option}, or leave it out.",
                )
            elif Covariate.built_in(usual).encode(value):
                notes.append(Note("covariate-not-used", f"This model does not use {usual}."))
        return values, notes

    def words(self, row: Mapping[str, float] | pd.Series) -> dict[str, str]:
        """The inverse of `encode`: the known values by name, from its result or from a held-out row."""
        return {covariate.name: text for covariate in self if (text := covariate.words(row)) is not None}

    def doubts(self, values: Mapping[str, float]) -> list[Note]:
        """What must be said beside a prediction that uses these encoded values."""
        notes, known = [], self.words(values)
        if known and (unknown := [name for name in self.names if name not in known]):
            text = f"Not given, and taken as average: {', '.join(unknown)}."
            notes.append(Note("covariates-not-given", f"{text} The held-out accuracy is with all covariates."))
        for one in self:
            if one.name in values and one.is_far(values[one.name]):
                ends = f"{one.lowest:.4g} to {one.highest:.4g}"
                text = f"The {one.name} {known[one.name]} is far from the training patients' {ends}"
                notes.append(Note("covariate-far", f"{text}, so do not rely on this result.", Severity.UNRELIABLE))
        return notes
