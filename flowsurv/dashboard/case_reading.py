"""From what the user gave to a case. Slides are encoded in the background, and each file is read once."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from flowsurv.api import Model
from flowsurv.dashboard.case_inputs import Given
from flowsurv.dashboard.session import kept, stamp, workspace
from flowsurv.dashboard.workspace import WORKSPACES
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import writing
from flowsurv.files.scratch import Scratch
from flowsurv.prediction.case import pick_sample
from flowsurv.prediction.gene_input import GeneInput, read_genes
from flowsurv.prediction.slide_input import SlideInput, read_slides
from flowsurv.runtime.jobs import Job
from flowsurv.slides.bags import is_bag, write_bag
from flowsurv.slides.encoders.weights import download_notice
from flowsurv.slides.sources import bag_stems, slide_name

_QUICK_SECONDS = 0.7
"""A reading that ends within this shows no progress bar."""


@dataclass(frozen=True)
class Reading:
    """A slide's job as it stood when the page was drawn."""

    job: Job[SlideInput]
    running: bool
    partial: SlideInput | None
    slide: SlideInput | None


def weights_notice(model: Model, given: Given) -> str | None:
    """The size and terms of what encoding these slides would download, until the user has agreed to it."""
    if model.card.recipe and _unencoded(given.slides) and not workspace().choices.get("weights"):
        return download_notice(model.card.recipe.encoder)
    return None


def read_slide(model: Model, given: Given) -> Reading:
    """Once a whole slide is encoded, its bag serves any region, and any model of the same recipe.

    A region that is drawn earlier limits what is encoded.
    """
    space = workspace()
    source = (model.card.recipe, stamp(*given.slides), given.mpp, given.encoder)
    key = (source, given.region, model)
    whole = {other: job for other, job in space.readings.items() if other[:2] == (source, None) and job.result}
    encoded = next((job.result for job in whole.values()), None)
    encodes = _unencoded(given.slides) and not (encoded and len(given.slides) == 1)

    def work(job: Job[SlideInput]) -> SlideInput:
        WORKSPACES.make_room()
        paths = given.slides
        with ExitStack() as stack:
            if encoded and _unencoded(paths) and not encodes:
                stack.enter_context(writing(space.folder))
                space.make_folder(space.folder)
                paths = [*paths, stack.enter_context(Scratch(space.folder)) / f"{slide_name(paths[0])}.h5"]
                write_bag(encoded.bags[0], paths[1])
            slide = read_slides(model.checkpoint, paths, given.mpp, given.region, given.encoder, job.report, job.offer)
        WORKSPACES.hold(slide.bags)
        return slide

    if key not in space.readings:
        for job in space.readings.values():
            job.cancel()
        space.readings = whole | {key: Job("Opening the slide", work, "encoding" if encodes else "bags")}
        space.readings[key].wait(_QUICK_SECONDS)
    job = space.readings[key]
    running, partial = job.running, job.partial
    if job.error:
        raise job.error.with_traceback(None)
    return Reading(job, running, partial, partial if running else job.result)


def _unencoded(paths: list[Path]) -> bool:
    bags = {path.stem for path in paths if is_bag(path)}
    return any(not bag_stems(path) & bags for path in paths)


def read_sample(model: Model, given: Given, place: DeltaGenerator) -> GeneInput | None:
    """Of several samples, the one named after the patient or the slide; otherwise the user chooses."""
    key = (model, tuple(given.genes.items()), stamp(given.genes["path"]) if given.patient else None)
    with st.spinner("Reading the genes"):
        read = partial(read_genes, model.checkpoint, **given.genes)
        samples = workspace().remembered("genes", key, read, of_cohort=bool(given.patient))
    if given.patient:
        return pick_sample(samples, [given.patient])
    if len(samples) == 1:
        return samples[0]
    by_name = {genes.sample: genes for genes in samples}
    suggested = pick_sample(samples, [slide_name(path) for path in given.slides]) if given.slides else samples[0]
    with place:
        name = kept(
            st.selectbox, "Gene sample", "genes.sample", suggested and suggested.sample, options=by_name, index=None
        )
    if name is None:
        raise FlowSurvError(f"The gene file has {len(samples)} samples. Choose this patient's in the sidebar.")
    return by_name[name]
