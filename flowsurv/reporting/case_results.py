"""One case under one model, from every set of its inputs: what the Case page and the report show."""

import threading
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.input_sets import input_sets, members_of
from flowsurv.model.ensemble import Ensemble
from flowsurv.prediction.case import Case, clinical_values
from flowsurv.prediction.explain import Explanation, explain
from flowsurv.prediction.leave_out import LeftOut, leave_out
from flowsurv.prediction.predict import encode, score
from flowsurv.prediction.slide_input import SlideInput

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def explain_cells(model: Checkpoint, case: Case, inputs: str) -> Explanation | None:
    """The explanation of `case.slide.fine()`, for a finer map. None if the encoder gave no cells within its tiles."""
    if case.slide is None or "slide" not in inputs or all(bag.windows is None for bag in case.slide.bags):
        return None
    return explain(model, replace(case, slide=case.slide.fine()), inputs)


class CaseResults:
    """Predictions are made at once; explanations when first asked for, from any thread.

    The slide and the genes are encoded once for all input sets. Where `earlier` holds the results of the same slide
    and genes with other covariates, its encoding serves again.
    """

    def __init__(
        self, model: Checkpoint, case: Case, left_out: LeftOut | None = None, earlier: "CaseResults | None" = None
    ) -> None:
        self.model, self.whole, self.left_out = model, case, left_out or LeftOut()
        self.case, self.rows = leave_out(case, model.card.layout, self.left_out)
        self._encoded_from = (model, case.slide, case.genes, case.fold, self.left_out)
        self._ensemble: Ensemble
        if earlier and earlier._encoded_from == self._encoded_from:
            self._ensemble = earlier._ensemble.with_clinical(clinical_values([case], model.card.layout))
        else:
            self._ensemble = encode(model, [self.case], self.case.inputs)
        sets = input_sets(members_of(self.case.inputs))
        self.predictions = {inputs: score(model, [self.case], self._ensemble, inputs)[0] for inputs in sets}
        self._explanations: dict[str, Explanation] = {}
        self._drawings: dict[str, Explanation | None] = {}
        self._explaining = threading.Lock()

    def curves(self, inputs: str) -> "Figure":
        from flowsurv.reporting.figures.survival import case_curves  # Plotly is slow to import.

        cohort = self.model.card.cohort
        return case_curves(self.predictions, inputs, self.model.patients, cohort.simulated, cohort.outcome)

    def explanation(self, inputs: str) -> Explanation:
        if inputs not in self._explanations:
            with self._explaining:
                if inputs not in self._explanations:
                    self._explanations[inputs] = explain(self.model, self.case, inputs, self._ensemble)
        return self._explanations[inputs]

    @cached_property
    def drawn(self) -> SlideInput | None:
        """The slides with the finest tiles that each has. Maps show these."""
        return self.case.slide and self.case.slide.fine()

    def drawing(self, inputs: str) -> Explanation:
        """The explanation of the tiles of `drawn`. Take only its maps: the prediction rests on the plain tiles."""
        with self._explaining:
            if inputs not in self._drawings:
                self._drawings[inputs] = explain_cells(self.model, self.case, inputs)
        return self._drawings[inputs] or self.explanation(inputs)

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
