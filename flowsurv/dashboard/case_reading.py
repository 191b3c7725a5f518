"""From what the user gave to a case. Slides are encoded in the background, and each file is read once."""

from dataclasses import dataclass, replace
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from flowsurv.api import Model
from flowsurv.dashboard.case_inputs import Given
from flowsurv.dashboard.session import kept, stamp, workspace
from flowsurv.dropout import within
from flowsurv.errors import FlowSurvError
from flowsurv.intake.case import pick_sample
from flowsurv.intake.genes import GeneInput, read_genes
from flowsurv.intake.slides import SlideInput, read_slides
from flowsurv.jobs import Job
from flowsurv.slides.bags import BAG_SUFFIXES

_QUICK_SECONDS = 0.7
"""A reading that ends within this shows no progress bar."""


@dataclass(frozen=True)
class Reading:
    """A slide's job as it stood when the page was drawn."""

    job: Job[SlideInput]
    running: bool
    partial: SlideInput | None
    slide: SlideInput | None


def read_slide(model: Model, given: Given) -> Reading:
    """A region of an encoded slide is cut from its bag. Drawn earlier, it limits what is encoded."""
    space, card = workspace(), model.card
    bags = {path.stem for path in given.slides if path.suffix.lower() in BAG_SUFFIXES}
    pictures = {p.stem: p for p in given.slides if p.stem in bags and p.suffix.lower() not in BAG_SUFFIXES}
    paths = [path for path in given.slides if path not in pictures.values()]
    whole = (card.recipe, card.layout.tile_features, card.cohort.tumour_tiles_only, stamp(*given.slides))
    whole += (given.mpp, given.encoder)
    encoded = bool(bags) or (whole in space.readings and space.readings[whole].result is not None)
    region = None if encoded and len(paths) == 1 else given.region
    key = (whole, region) if region else whole

    def work(job: Job[SlideInput]) -> SlideInput:
        return _with_pictures(
            read_slides(model.checkpoint, paths, given.mpp, region, given.encoder, job.report), pictures
        )

    if key not in space.readings:
        for job in space.readings.values():
            job.cancel()
        finished = [(other, job) for other, job in space.readings.items() if job.result is not None]
        space.readings = {**dict(finished[-2:]), key: Job("Finding the tissue", work)}
        space.readings[key].wait(_QUICK_SECONDS)
    job = space.readings[key]
    running, partial = job.running, job.partial
    if job.error:
        raise job.error
    slide = partial if running else job.result
    if slide and (cut := given.region) and not region:
        uncut = slide
        slide = space.remembered("region", (uncut, cut), lambda: within(uncut, cut))
    return Reading(job, running, partial, slide)


def _with_pictures(slide: SlideInput, pictures: dict[str, Path]) -> SlideInput:
    """A bag that knows where its tiles lie is shown on the slide of the same name."""
    bags = [
        replace(bag, source=pictures[bag.source.stem])
        if bag.source and bag.source.stem in pictures and bag.side
        else bag
        for bag in slide.bags
    ]
    return replace(slide, bags=bags)


def read_sample(model: Model, given: Given, place: DeltaGenerator) -> GeneInput | None:
    """Of several samples, the one named after the patient or the slide; otherwise the user chooses."""
    key = (model, stamp(*given.genes))
    with st.spinner("Reading the genes"):
        name = "cohort genes" if given.patient else "genes"
        samples = workspace().remembered(name, key, lambda: read_genes(model.checkpoint, given.genes[0]))
    if given.patient:
        return pick_sample(samples, [given.patient])
    if len(samples) == 1:
        return samples[0]
    by_name = {genes.sample: genes for genes in samples}
    suggested = pick_sample(samples, [path.stem for path in given.slides]) if given.slides else samples[0]
    with place:
        name = kept(
            st.selectbox, "Gene sample", "genes.sample", suggested and suggested.sample, options=by_name, index=None
        )
    if name is None:
        raise FlowSurvError(f"The gene file has {len(samples)} samples. Choose this patient's in the sidebar.")
    return by_name[name]
