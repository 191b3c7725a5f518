"""What Python programs pass as genes, covariates, cases and predictions, in the forms that the work takes."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.cohorts.patients import Sources, read_covariates
from flowsurv.errors import FlowSurvError, Note, Severity, as_lines
from flowsurv.genes.read import Paths
from flowsurv.prediction.case import Case
from flowsurv.prediction.gene_input import GeneInput, read_genes
from flowsurv.prediction.results import Prediction

GeneSource = Paths | np.ndarray | torch.Tensor
"""Files, a DataFrame or a Series; or an array with one row a sample, in the order of `card.layout.genes`."""
ClinicalSource: TypeAlias = Mapping[str, object] | pd.Series | Sources
"""One patient's covariates by name, or a clinical table with a row for each patient."""
_Made = TypeVar("_Made", Case, Prediction)
_MADE_BY = {Case: "model.read(slide=…, genes=…)", Prediction: "model.predict(cases)"}


class Clinical(NamedTuple):
    values: Mapping[str, object] | pd.DataFrame
    """One patient's covariates by name, or a table of them by id."""
    types: dict[str, str] | None = None
    """The patients' cancer types, if a table has them."""
    notes: Sequence[Note] = ()


def read_clinical(model: Checkpoint, clinical: ClinicalSource | None, columns: Mapping[str, str] | None) -> Clinical:
    """A DataFrame of one row that holds nothing but covariates, not even an id, is that patient's."""
    if (
        isinstance(clinical, pd.DataFrame)
        and clinical.index.equals(pd.RangeIndex(1))
        and all(model.covariates.get(str(name)) for name in clinical)
    ):
        clinical = clinical.iloc[0]
    if clinical is None or isinstance(clinical, Mapping | pd.Series):
        return Clinical({} if clinical is None else dict(clinical))
    return read_clinical_table(model, clinical, columns)


def read_clinical_table(model: Checkpoint, clinical: Sources, columns: Mapping[str, str] | None) -> Clinical:
    table, notes = read_covariates(clinical, model.covariates, columns)
    types = table.pop("type").dropna().to_dict() if "type" in table else None
    return Clinical(table, types, notes)


def read_samples(
    model: Checkpoint, genes: GeneSource | None, mutations: Paths | None, copy_number: Paths | None, **options: Any
) -> list[GeneInput]:
    if genes is None and mutations is None and copy_number is None:
        return []
    if isinstance(genes, np.ndarray | torch.Tensor):
        genes = _named(genes, model.card.layout.genes)
    return read_genes(model, genes, mutations=mutations, copy_number=copy_number, **options)


def _named(values: np.ndarray | torch.Tensor, features: list[str]) -> pd.DataFrame:
    table = np.atleast_2d(values.detach().cpu().double().numpy() if isinstance(values, torch.Tensor) else values)
    if table.shape[1:] != (len(features),):
        raise FlowSurvError(
            f"An array of genes needs this model's {len(features)} features, in the order of card.layout.genes, but "
            f"its shape is {tuple(values.shape)}. Give a DataFrame with gene names instead."
        )
    names = ["case"] if len(table) == 1 else [f"row {row}" for row in range(len(table))]
    return pd.DataFrame(table, pd.Index(names, name="case_id"), features)


def all_of(kind: type[_Made], given: _Made | Iterable[_Made]) -> list[_Made]:
    """One or several results of an earlier step, as a list. Anything else is refused with the name of that step."""
    is_many = isinstance(given, Iterable) and not isinstance(
        given, str | Mapping | pd.DataFrame | np.ndarray | torch.Tensor
    )
    items: list[Any] = list(given) if is_many else [given]  # type: ignore[arg-type]
    for item in items:
        if not isinstance(item, kind):
            text = f"This takes what {_MADE_BY[kind]} returns, not a value of type {type(item).__name__}."
            raise FlowSurvError(text, kind="wrong-type")
    return items


def one_case(given: Case | Iterable[Case]) -> Case:
    if len(cases := all_of(Case, given)) != 1:
        raise FlowSurvError(f"This takes one case, such as cases[0], but got {len(cases):,}.", kind="wrong-type")
    return cases[0]


@contextmanager
def skipping(wanted: bool, refused: list[Note]) -> Iterator[None]:
    """Keep the refusal of a file's content. A question that an option answers, or a mistyped path, is still raised."""
    try:
        yield
    except FlowSurvError as error:
        if not wanted or error.note.option or error.note.kind == "no-file":
            raise
        refused.append(error.note)


def not_scored(refused: Mapping[str, Note]) -> list[Note]:
    return [
        replace(note, kind="not-scored", text=f"{name} is not scored. {note.text}") for name, note in refused.items()
    ]


def log_notes(notes: Sequence[Note]) -> None:
    """Python shows the warnings of the `flowsurv` logger unless a program says otherwise."""
    for line in as_lines(note for note in notes if note.severity > Severity.INFO):
        logging.getLogger("flowsurv").warning("%s", line)
