"""One case under one model, from every set of its inputs: what the Case page and the report show."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.input_sets import input_sets, members_of
from flowsurv.model.recovery import GENES
from flowsurv.prediction.case import Case
from flowsurv.prediction.explain import Explanation, explain
from flowsurv.prediction.leave_out import Dropout, drop
from flowsurv.prediction.predict import encode, score
from flowsurv.reporting.figures.survival import case_curves


@dataclass(frozen=True)
class GeneTokens:
    """[groups, width] each, as one fold's model holds them. `real` is None for a case without genes."""

    names: list[str]
    recovered: np.ndarray
    real: np.ndarray | None

    @property
    def correlation(self) -> float | None:
        if self.real is None or not (self.real.std() and self.recovered.std()):
            return None
        return float(np.corrcoef(self.real.ravel(), self.recovered.ravel())[0, 1])


class Review:
    """Predictions are made at once; explanations when first asked for, from any thread."""

    def __init__(self, model: Checkpoint, case: Case, dropout: Dropout | None = None) -> None:
        self.model, self.whole = model, case
        self.case, self.rows = drop(case, model.card.layout, dropout or Dropout())
        sets = input_sets(members_of(self.case.inputs))
        self._ensemble = encode(model, [self.case], self.case.inputs)
        self.predictions = {inputs: score(model, [self.case], self._ensemble, inputs)[0] for inputs in sets}
        self._explanations: dict[str, Explanation] = {}
        self._explaining = threading.Lock()

    def curves(self, inputs: str) -> go.Figure:
        return case_curves(self.predictions, inputs, self.model.patients, self.model.card.cohort.simulated)

    def explanation(self, inputs: str) -> Explanation:
        if inputs not in self._explanations:
            with self._explaining:
                self._explanations[inputs] = self._explanations.get(inputs) or explain(self.model, self.case, inputs)
        return self._explanations[inputs]

    def tiles(self, inputs: str, bag: int) -> pd.DataFrame:
        """One bag's rows of the explanation, with `row`: the tile's number before any were left out."""
        tiles = self.explanation(inputs).tiles
        tiles = tiles[tiles["bag"] == bag]
        return tiles.assign(row=self.rows[bag][tiles["tile"].to_numpy(int)])

    def contributions(self, inputs: str) -> pd.DataFrame:
        """What each gene group and each gene adds to the risk."""
        explanation = self.explanation(inputs)
        both = pd.concat({"group": explanation.groups, "gene": explanation.genes}, names=["kind", "name"])
        return both.rename("risk").reset_index()

    @cached_property
    def gene_tokens(self) -> GeneTokens | None:
        """What the flows recover from the slide alone. Folds' tokens differ in their axes, so they are not averaged."""
        layout = self.model.card.layout
        if not (self.case.slide and layout.genes):
            return None
        fold, encoded = self._ensemble.pairs()[0]
        both = encoded.tokens, fold.network.recover(encoded.tokens)
        real, recovered = (tokens[:, 0, GENES].mean(0).cpu().numpy() for tokens in both)
        # Without gene sets, each fold divides the genes by itself.
        names = list(layout.groups) if len(layout.groups) == len(real) else [f"Part {n + 1}" for n in range(len(real))]
        return GeneTokens(names, recovered, real if self.case.genes else None)
