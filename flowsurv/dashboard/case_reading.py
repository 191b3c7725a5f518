"""From what the user gave to a case. Each input is read once, and one that is refused costs only itself."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from flowsurv.api import Model
from flowsurv.dashboard import case_other_model
from flowsurv.dashboard.case_given import Given
from flowsurv.dashboard.open_case import OpenCase
from flowsurv.dashboard.session import kept, stamp, workspace
from flowsurv.dashboard.weights import agreed_to_weights, ask_for_weights
from flowsurv.dashboard.widgets import plain, show_progress, show_refusal
from flowsurv.dashboard.wording import Controls, without_upload_folder
from flowsurv.dashboard.workspaces import WORKSPACES
from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.prediction.case import Case, make_cases
from flowsurv.prediction.gene_input import GeneInput, read_genes
from flowsurv.prediction.identity import clash, pick_sample
from flowsurv.prediction.slide_input import SlideInput, read_slides
from flowsurv.runtime.jobs import Job

Value = TypeVar("Value")

UNNAMED = "Unnamed patient"
_QUICK_SECONDS = 0.7
"""A reading that ends within this shows no progress bar."""
_ANSWERS = Controls(same_patient="These are one patient's", other_cancer="Predict all the same")
"""The questions that a case can raise. Each gets its box only once it is asked."""


@dataclass
class Reading:
    """Reads the inputs, and writes what the user must know about them to the page."""

    opened: OpenCase
    model: Model
    given: Given
    encoding: bool = False
    """Whether the slides are still being read, which makes any result provisional."""
    refused: list[Note] = field(default_factory=list)

    def case(self, sample_box: DeltaGenerator) -> Case | None:
        slide = self._unless_refused(self._slide) if self.given.slides else None
        self._ask_about_encoder()
        samples, genes = self._unless_refused(partial(self._genes, sample_box)) or ([], None)
        encode, given = self.model.checkpoint.covariates.encode, self.given.covariates
        covariates = {name: given[name] for name in given if self._unless_refused(partial(encode, {name: given[name]}))}
        return self._joined(slide, samples, genes, covariates) if slide or genes or covariates else None

    def _unless_refused(self, read: Callable[[], Value]) -> Value | None:
        try:
            return read()
        except FlowSurvError as error:
            self._show(error, self.given.controls)
            self.refused.append(Note(error.note.kind, without_upload_folder(error.note.text)))
            return None

    def _show(self, error: FlowSurvError, controls: Controls) -> None:
        if error.note.kind == "hipt-weights":
            ask_for_weights(self.opened.read_again)
        elif error.note.kind in case_other_model.KINDS:
            case_other_model.refuse_and_offer(self.opened, error, controls, self.model.card.cohort.simulated)
        else:
            show_refusal(error, controls)
        if self.opened.reading and self.opened.reading[1].error is error and not error.note.option:
            st.button("Try again", on_click=self.opened.read_again)

    def _ask_about_encoder(self) -> None:
        """For a bag that does not say what made it. The box stays once it is ticked, so that it can be undone."""
        asked, recipe = any(note.kind == "unnamed-encoder" for note in self.refused), self.model.card.recipe
        if recipe and self.given.slides and (asked or self.opened.choices.get("slide.encoder")):
            label = plain(f"This bag was made with the model's encoder, {recipe.encoder}")
            kept(st.checkbox, label, "slide.encoder", False, self.opened)

    def _slide(self) -> SlideInput | None:
        recipe, raw = self.model.card.recipe, any(slide.bag is None for slide in self.given.slides)
        if recipe and raw and not agreed_to_weights(recipe.encoder):
            self.refused.append(Note("not-encoded", "The slide is not encoded, as its encoder was not downloaded."))
            return None
        job = _slide_job(self.opened, self.model, self.given, raw)
        self.encoding, so_far = job.running, job.partial
        if self.encoding:
            show_progress(job, so_far)
            return so_far
        if job.error:
            raise job.error.with_traceback(None)
        if job.result is None:
            st.warning("Encoding was cancelled, so the slide is not used.", icon=":material/cancel:")
            st.button("Encode the slide", on_click=self.opened.read_again)
            self.refused.append(Note("not-encoded", "The slide's encoding was cancelled."))
        return job.result

    def _genes(self, sample_box: DeltaGenerator) -> tuple[list[GeneInput], GeneInput | None]:
        """The file's samples, and the patient's: the one named after them or their slide, or else the user's choice."""
        given, opened = self.given, self.opened
        if not given.genes:
            return [], None
        options: dict[str, Any] = {**given.genes, "cancer_type": given.genes.get("cancer_type") or given.types}
        key = (self.model, tuple(options.items()), stamp(given.genes["path"]) if given.patient else None)
        with st.spinner("Reading the genes"):
            holder = workspace() if given.patient else opened  # A cohort's table serves its next patient too.
            samples = holder.remembered("genes", key, partial(read_genes, self.model.checkpoint, **options))
        genes = pick_sample(samples, [given.patient]) if given.patient else samples[0]
        if len(samples) > 1 and not given.patient:
            by_name = {one.sample: one for one in samples}
            first = pick_sample(samples, [slide.name for slide in given.slides]) if given.slides else genes
            with sample_box:
                look = {"options": by_name, "index": None}
                name = kept(st.selectbox, "Gene sample", "genes.sample", first and first.sample, opened, **look)
            if name is None:
                raise FlowSurvError(f"The gene file has {len(samples)} samples. Choose this patient's in the sidebar.")
            if opened.take_sample(name):
                st.rerun()
            genes = by_name[name]
        if genes and genes.refusal:
            raise genes.refusal.with_traceback(None)
        return samples if genes else [], genes

    def _joined(
        self, slide: SlideInput | None, samples: list[GeneInput], genes: GeneInput | None, covariates: dict[str, object]
    ) -> Case | None:
        """The case, unless it raises a question that the user has not answered."""
        opened, model, patient = self.opened, self.model, self.given.patient
        names = [*(slide.names if slide else []), *(genes.names if genes else [])]
        # An answer holds only for the inputs and the model that it was given about.
        about = hashlib.sha256(repr((names, model.checkpoint.identity)).encode()).hexdigest()[:12]
        answers = {option: bool(opened.choices.get(f"mix.{option}.{about}")) for option in _ANSWERS}

        def make() -> Case:
            if not (answers["same_patient"] or clash(names)):
                _check_unchanged(opened, names)
            case_id = genes.sample if genes and len(samples) > 1 and not patient else patient
            chosen = [genes] if genes and patient else samples
            case = make_cases(model.checkpoint, slide, chosen, covariates, case_id, refused=self.refused, **answers)[0]
            return case if names or patient else replace(case, case_id=UNNAMED)

        key = (model, slide, genes, patient, tuple(covariates.items()), tuple(self.refused), tuple(answers.values()))
        case, asked = None, None
        try:
            case = opened.remembered("case", key, make)
            unused = [*([] if slide else ["slide"]), *([] if genes else ["genes", "mutations", "copies"])]
            opened.mark_used(opened.filled.difference(unused), names)
        except FlowSurvError as error:
            asked = error.note.option and error.note.option.name
            self._show(error, Controls(self.given.controls | _ANSWERS))
        for option, label in _ANSWERS.items():
            if answers[option] or option == asked:
                kept(st.checkbox, label, f"mix.{option}.{about}", False, opened)
        return case


def _check_unchanged(opened: OpenCase, names: list[str]) -> None:
    """A file whose own name tells nothing still belongs to the patient with whose inputs it gave a result."""
    for slot, earlier in opened.joined.copy().items():
        if pair := clash([*earlier, *names]):
            what = "slide" if slot == "slide" else "gene file"
            raise FlowSurvError(
                f"The {what} was given together with {pair[0]}, but the case now has {pair[1]}.",
                kind="different-patients",
                option=Option("same_patient"),
                remedy=f"Replace or remove the {what} or, if it is this patient's, say so with {{option}}.",
            )


def _slide_job(opened: OpenCase, model: Model, given: Given, raw: bool) -> Job[SlideInput]:
    """The case keeps every tile that was encoded, so another region or model encodes only those that are new."""
    paths, memory = [path for slide in given.slides for path in slide.paths], opened.features
    key = (model, stamp(*paths), given.mpp, given.encoder, tuple(given.regions))

    def work(job: Job[SlideInput]) -> SlideInput:
        WORKSPACES.make_room()
        regions = [outlines.region() for outlines in given.regions]
        options = (given.mpp, regions, given.encoder, job.report, job.offer)
        slide = read_slides(model.checkpoint, paths, *options, memory=memory)
        WORKSPACES.hold(slide.bags)
        return slide

    if (reading := opened.reading) is None or reading[0] != key:
        if reading:
            reading[1].cancel()
        reading = opened.reading = (key, Job("Opening the slide", work, "encoding" if raw else "bags"))
        reading[1].wait(_QUICK_SECONDS)
    return reading[1]
