"""The Python API. The command line calls the same functions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from flowsurv.checkpoint.store import Checkpoint, load_checkpoint
from flowsurv.errors import FlowSurvError
from flowsurv.genes.read import Paths
from flowsurv.prediction.case import Case, make_cases
from flowsurv.prediction.explain import Explanation, explain
from flowsurv.prediction.gene_input import read_genes
from flowsurv.prediction.predict import Prediction, predict
from flowsurv.prediction.slide_input import read_slides
from flowsurv.runtime.progress import Progress, silent

PathLike = str | Path


class Model:
    """A checkpoint, ready to predict."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.card, self.heldout = checkpoint.card, checkpoint.heldout

    def read(
        self,
        slide: PathLike | Sequence[PathLike] = (),
        genes: Paths | None = None,
        clinical: Mapping[str, object] | None = None,
        *,
        case_id: str | None = None,
        mutations: Paths | None = None,
        copy_number: Paths | None = None,
        reference: PathLike | None = None,
        unit: str | None = None,
        cancer_type: str | None = None,
        mpp: float | None = None,
        region: PathLike | None = None,
        encoder: str | None = None,
        same_patient: bool = False,
        other_cancer: bool = False,
        progress: Progress = silent,
    ) -> list[Case]:
        """Read and encode the inputs: one case a gene sample, or a single case when there is a slide or a fact.

        Of several gene samples, that case takes the one named by `case_id` or by the slide's file. `read_genes`
        describes the gene options.
        """
        paths = [Path(path) for path in ([slide] if isinstance(slide, str | Path) else slide)]
        if region and not paths:
            raise FlowSurvError("A region needs a slide.")
        samples = []
        if genes or mutations or copy_number:
            samples = read_genes(
                self.checkpoint,
                genes,
                mutations=mutations,
                copy_number=copy_number,
                reference=reference,
                unit=unit,
                cancer_type=cancer_type,
            )
        slides = None
        if paths:
            slides = read_slides(self.checkpoint, paths, mpp, Path(region) if region else None, encoder, progress)
        return make_cases(
            self.checkpoint, slides, samples, clinical, case_id, same_patient=same_patient, other_cancer=other_cancer
        )

    def predict(self, cases: Sequence[Case], inputs: str | None = None) -> list[Prediction]:
        """One prediction a case, from all that it has, or from `inputs` (such as `slide`) alone."""
        return predict(self.checkpoint, cases, inputs)

    def explain(self, case: Case, inputs: str | None = None) -> Explanation:
        return explain(self.checkpoint, case, inputs or case.inputs)


def load(checkpoint: PathLike) -> Model:
    """A shipped model by name, or a checkpoint folder."""
    return Model(load_checkpoint(checkpoint))
