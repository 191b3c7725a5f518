"""A loaded model: read a patient's inputs, predict, explain and draw."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from flowsurv.api.inputs import (
    Clinical,
    ClinicalSource,
    GeneSource,
    all_of,
    log_notes,
    not_scored,
    one_case,
    read_clinical,
    read_clinical_table,
    read_samples,
    skipping,
)
from flowsurv.checkpoint.store import Checkpoint, load_checkpoint
from flowsurv.cohorts.cohort_bags import Bags
from flowsurv.cohorts.patients import Sources
from flowsurv.errors import FlowSurvError, Note, Option, Wording, counted, in_python
from flowsurv.files.tables import Source
from flowsurv.genes.read import Paths
from flowsurv.prediction.case import Case, Cases, make_cases
from flowsurv.prediction.explain import Explanation, explain
from flowsurv.prediction.gene_input import GeneInput
from flowsurv.prediction.identity import choose_sample
from flowsurv.prediction.many import join_patients, predict_patients
from flowsurv.prediction.predict import predict, usable
from flowsurv.prediction.results import Prediction, Predictions
from flowsurv.prediction.slide_input import read_slides
from flowsurv.reporting import exports
from flowsurv.reporting.case_results import CaseResults, explain_cells
from flowsurv.runtime.memory import enough_memory
from flowsurv.runtime.progress import Progress, silent
from flowsurv.slides.bags import Bag, BagSource
from flowsurv.slides.region import RegionSource

if TYPE_CHECKING:
    from PIL.Image import Image
    from plotly.graph_objects import Figure


class Model:
    """A checkpoint, ready to predict."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.card, self.heldout = checkpoint.card, checkpoint.heldout

    def __repr__(self) -> str:
        return f"<Model of {self.card.cohort.title}: {', '.join(self.card.layout.modalities)}>"

    @enough_memory()
    def read(
        self,
        slide: BagSource | Iterable[BagSource] | None = None,
        genes: GeneSource | None = None,
        clinical: ClinicalSource | None = None,
        *,
        case_id: str | int | None = None,
        mutations: Paths | None = None,
        copy_number: Paths | None = None,
        reference: Source | None = None,
        unit: str | None = None,
        cancer_type: str | None = None,
        mpp: float | None = None,
        region: RegionSource | Sequence[RegionSource | None] | None = None,
        region_classes: Sequence[str] = (),
        encoder: str | None = None,
        columns: Mapping[str, str] | None = None,
        same_patient: bool = False,
        other_cancer: bool = False,
        skip_refused: bool = False,
        progress: Progress = silent,
        on_notes: Callable[[Sequence[Note]], None] = log_notes,
    ) -> Cases:
        """Read and encode the inputs: one case a gene sample, or a single case when one patient's input is given.

        Of several gene samples, or rows of a clinical table, that case takes the one named by `case_id` or by the
        slide's file. With `skip_refused`, a slide or a gene file that is refused leaves a case of the other, whose
        results say so. `read_genes` describes the gene options, and `read_slides` those of slides. `on_notes` gets
        the notes that belong to no case.
        """
        case_id = None if case_id is None else str(case_id)
        one = isinstance(slide, str | Path | Bag | np.ndarray | torch.Tensor | pd.DataFrame)
        sources: list[Any] = (
            [] if slide is None else list(slide) if isinstance(slide, Iterable) and not one else [slide]
        )
        if region and not sources:
            raise FlowSurvError("A region needs a slide.", option=Option("slide"), remedy="Give one with {option}.")
        given = read_clinical(self.checkpoint, clinical, columns)
        slides, samples, refused = None, list[GeneInput](), list[Note]()
        with skipping(skip_refused and bool(sources), refused):
            options = {"reference": reference, "unit": unit, "cancer_type": cancer_type or given.types}
            samples = read_samples(self.checkpoint, genes, mutations, copy_number, **options)
        if sources:
            with skipping(skip_refused and bool(samples), refused):
                slides = read_slides(
                    self.checkpoint, sources, mpp, region or None, encoder, progress, region_classes=region_classes
                )
        if skip_refused and sources and samples:
            # A slide that was refused still says, by its name, whose sample is meant.
            names = slides.names if slides else [Path(one).name for one in sources if isinstance(one, str | Path)]
            own = samples[0] if len(samples) == 1 else choose_sample(samples, case_id, names)
            if not slides:
                samples = [own]
            elif own.refusal and not own.refusal.note.option:
                samples, refused = [], [own.refusal.note]
        told = {"same_patient": same_patient, "other_cancer": other_cancer}
        cases = make_cases(self.checkpoint, slides, samples, given.values, case_id, refused=refused, **told)
        on_notes([*given.notes, *not_scored(cases.refused)])
        return cases

    @enough_memory()
    def predict_many(
        self,
        clinical: Sources | None = None,
        genes: GeneSource | None = None,
        bags: Bags | pd.Series | None = None,
        *,
        mutations: Paths | None = None,
        copy_number: Paths | None = None,
        reference: Source | None = None,
        unit: str | None = None,
        cancer_type: str | None = None,
        columns: Mapping[str, str] | None = None,
        encoder: str | None = None,
        other_cancer: bool = False,
        progress: Progress = silent,
        on_notes: Callable[[Sequence[Note]], None] = log_notes,
    ) -> Predictions:
        """Join a clinical table, gene samples and bags by patient id, and score each patient from what they have.

        No outcome is needed. The result's `refused` has the reason for each patient who could not be scored.
        """
        model = self.checkpoint
        given = Clinical({}) if clinical is None else read_clinical_table(model, clinical, columns)
        options = {"reference": reference, "unit": unit, "cancer_type": cancer_type or given.types}
        samples = read_samples(model, genes, mutations, copy_number, **options)
        bags = bags.dropna().to_dict() if isinstance(bags, pd.Series) else bags
        patients, unmatched = join_patients(pd.DataFrame(given.values), samples, bags)
        if not patients:
            raise FlowSurvError("Give a clinical table, genes or bags to predict from.", kind="no-inputs")
        result = predict_patients(model, patients, encoder, other_cancer, progress)
        result.notes = [*given.notes, *unmatched]
        on_notes([*result.notes, *not_scored(result.refused)])
        return result

    @enough_memory()
    def predict(self, cases: Case | Iterable[Case], inputs: str | None = None) -> Predictions:
        """One prediction a case, from all that it has, or from `inputs` (such as `slide`) alone."""
        refused = cases.refused if isinstance(cases, Cases) else {}
        return Predictions(predict(self.checkpoint, all_of(Case, cases), inputs), refused)

    @enough_memory()
    def explain(self, case: Case, inputs: str | None = None) -> Explanation:
        case = one_case(case)
        return explain(self.checkpoint, case, inputs or case.inputs)

    def figure(self, case: Case, inputs: str | None = None) -> "Figure":
        """The case's curve from `inputs`, over those from its other input sets and the training cohort's."""
        case = one_case(case)
        chosen = usable(self.checkpoint, case, inputs)
        return CaseResults(self.checkpoint, case).curves(chosen)

    def heatmap(self, case: Case, inputs: str | None = None, slide: int = 0) -> "Image":
        """The attention over one of the case's slides, counted from 0."""
        case = one_case(case)
        if case.slide is None:
            raise FlowSurvError(f"{case.case_id} has no slide to draw a heatmap on.")
        if slide not in range(count := len(case.slide.bags)):
            raise FlowSurvError(f"{case.case_id} has {counted(count, 'slide')}, counted from 0, so no slide {slide!r}.")
        drawing = explain_cells(self.checkpoint, case, inputs or case.inputs) or self.explain(case, inputs)
        return exports.heatmap_image(case.slide.fine(), drawing, slide)

    def report(self, case: Case, inputs: str | None = None) -> str:
        """The case's printable report, as the text of one HTML file."""
        from flowsurv.reporting.case_report import report  # Plotly is slow to import.

        case = one_case(case)
        chosen = usable(self.checkpoint, case, inputs)
        return report(CaseResults(self.checkpoint, case), chosen)

    def write(
        self,
        out: str | Path,
        predictions: Prediction | Iterable[Prediction],
        case: Case | None = None,
        wording: Wording = in_python,
        explanation: Explanation | None = None,
    ) -> None:
        """Write the predictions to a new folder. With their one `case`, its slide's tile scores and pictures too.

        `explanation` is that case's, for a caller who has it already.
        """
        if not isinstance(predictions, Predictions):
            predictions = Predictions(all_of(Prediction, predictions))
        inputs = next((p.inputs for p in predictions if "slide" in p.inputs), None)
        if case is None or inputs is None:
            exports.write_results(Path(out), predictions, wording=wording)
            return
        case = one_case(case)
        if other := next((p.case_id for p in predictions if p.case_id != case.case_id), None):
            raise FlowSurvError(
                f"The tile scores of {case.case_id} cannot be written beside the prediction for {other}. "
                "Give that case's predictions alone, or leave out the case."
            )
        explanation, of_cells = explanation or self.explain(case, inputs), explain_cells(self.checkpoint, case, inputs)
        exports.write_results(Path(out), predictions, case.slide, explanation, wording, of_cells)

    def save(self, out: str | Path, overwrite: bool = False) -> None:
        """Write the model to a new folder, which `load` and every command take."""
        self.checkpoint.save(Path(out), overwrite)


def load(checkpoint: str | Path) -> Model:
    """A shipped model by name, or a checkpoint folder."""
    return Model(load_checkpoint(checkpoint))
