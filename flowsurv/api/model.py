"""A loaded model: read a patient's inputs, predict, explain and draw."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from flowsurv.checkpoint.store import Checkpoint, load_checkpoint
from flowsurv.errors import FlowSurvError, Option, Wording, in_python
from flowsurv.genes.read import Paths
from flowsurv.prediction.case import Case, Cases, make_cases
from flowsurv.prediction.explain import Explanation, explain
from flowsurv.prediction.gene_input import GeneInput, read_genes
from flowsurv.prediction.predict import predict, usable
from flowsurv.prediction.results import Predictions
from flowsurv.prediction.slide_input import read_slides
from flowsurv.reporting import exports
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.bags import Bag, BagSource
from flowsurv.slides.region import RegionSource

if TYPE_CHECKING:
    from PIL.Image import Image
    from plotly.graph_objects import Figure

GeneSource = Paths | np.ndarray | torch.Tensor
"""Files, a DataFrame or a Series; or an array with one row a sample, in the order of `card.layout.genes`."""


class Model:
    """A checkpoint, ready to predict."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.card, self.heldout = checkpoint.card, checkpoint.heldout

    def read(
        self,
        slide: BagSource | Iterable[BagSource] | None = None,
        genes: GeneSource | None = None,
        clinical: Mapping[str, object] | pd.Series | None = None,
        *,
        case_id: str | None = None,
        mutations: Paths | None = None,
        copy_number: Paths | None = None,
        reference: str | Path | pd.DataFrame | None = None,
        unit: str | None = None,
        cancer_type: str | None = None,
        mpp: float | None = None,
        region: RegionSource | Sequence[RegionSource | None] | None = None,
        region_classes: Sequence[str] = (),
        encoder: str | None = None,
        same_patient: bool = False,
        other_cancer: bool = False,
        progress: Progress = silent,
    ) -> Cases:
        """Read and encode the inputs: one case a gene sample, or a single case when anything else is given.

        Of several gene samples, that case takes the one named by `case_id` or by the slide's file. `read_genes`
        describes the gene options, and `read_slides` those of slides.
        """
        one = isinstance(slide, str | Path | Bag | np.ndarray | torch.Tensor | pd.DataFrame)
        sources: list[Any] = [slide] if one else list(slide or ())
        if region and not sources:
            raise FlowSurvError("A region needs a slide.", option=Option("slide"), remedy="Give one with {option}.")
        samples = self._samples(genes, mutations, copy_number, reference=reference, unit=unit, cancer_type=cancer_type)
        slides = None
        if sources:
            slides = read_slides(
                self.checkpoint, sources, mpp, region or None, encoder, progress, region_classes=region_classes
            )
        values = {} if clinical is None else dict(clinical)
        cases = make_cases(
            self.checkpoint, slides, samples, values, case_id, same_patient=same_patient, other_cancer=other_cancer
        )
        for name, note in cases.refused.items():
            logging.getLogger("flowsurv").warning("%s is not scored. %s", name, note.text)
        return cases

    def _samples(
        self, genes: GeneSource | None, mutations: Paths | None, copy_number: Paths | None, **options: Any
    ) -> list[GeneInput]:
        if genes is None and mutations is None and copy_number is None:
            return []
        if isinstance(genes, np.ndarray | torch.Tensor):
            genes = _named(genes, self.card.layout.genes)
        return read_genes(self.checkpoint, genes, mutations=mutations, copy_number=copy_number, **options)

    def predict(self, cases: Sequence[Case], inputs: str | None = None) -> Predictions:
        """One prediction a case, from all that it has, or from `inputs` (such as `slide`) alone."""
        return Predictions(predict(self.checkpoint, cases, inputs), cases.refused if isinstance(cases, Cases) else {})

    def explain(self, case: Case, inputs: str | None = None) -> Explanation:
        return explain(self.checkpoint, case, inputs or case.inputs)

    def figure(self, case: Case, inputs: str | None = None) -> "Figure":
        """The case's curve from `inputs`, over those from its other input sets and the training cohort's."""
        from flowsurv.reporting.case_results import CaseResults  # Plotly is slow to import, and only drawing needs it.

        chosen = usable(self.checkpoint, case, inputs)
        return CaseResults(self.checkpoint, case).curves(chosen)

    def heatmap(self, case: Case, inputs: str | None = None, slide: int = 0) -> "Image":
        """The attention over one of the case's slides, counted from 0."""
        if case.slide is None:
            raise FlowSurvError(f"{case.case_id} has no slide to draw a heatmap on.")
        return exports.heatmap_image(case.slide, self.explain(case, inputs), slide)

    def report(self, case: Case, inputs: str | None = None) -> str:
        """The case's printable report, as the text of one HTML file."""
        from flowsurv.reporting.case_report import report
        from flowsurv.reporting.case_results import CaseResults

        chosen = usable(self.checkpoint, case, inputs)
        return report(CaseResults(self.checkpoint, case), chosen)

    def write(
        self, out: str | Path, predictions: Predictions, case: Case | None = None, wording: Wording = in_python
    ) -> None:
        """Write the predictions to a new folder. With their one `case`, its slide's tile scores and pictures too."""
        explanation = self.explain(case, predictions[0].inputs) if case and "slide" in predictions[0].inputs else None
        exports.write_results(Path(out), predictions, case and case.slide, explanation, wording)


def load(checkpoint: str | Path) -> Model:
    """A shipped model by name, or a checkpoint folder."""
    return Model(load_checkpoint(checkpoint))


def _named(values: np.ndarray | torch.Tensor, features: list[str]) -> pd.DataFrame:
    table = np.atleast_2d(values.detach().double().cpu().numpy() if isinstance(values, torch.Tensor) else values)
    if table.shape[1:] != (len(features),):
        raise FlowSurvError(
            f"An array of genes needs this model's {len(features)} features, in the order of card.layout.genes, but "
            f"its shape is {tuple(values.shape)}. Give a DataFrame with gene names instead."
        )
    names = ["case"] if len(table) == 1 else [f"row {row}" for row in range(len(table))]
    return pd.DataFrame(table, pd.Index(names, name="case_id"), features)
