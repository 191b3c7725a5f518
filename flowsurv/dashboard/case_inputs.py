"""The Case page's sidebar: gather a user's files, and read each of them once."""

import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import streamlit as st

from flowsurv.api import Model
from flowsurv.dashboard.uploads import upload
from flowsurv.errors import FlowSurvError
from flowsurv.intake.case import Case, make_case, pick_sample
from flowsurv.intake.genes import GeneInput, read_genes
from flowsurv.intake.slides import SlideInput, read_slides
from flowsurv.paths import EXAMPLE, SLIDES_VARIABLE

Value = TypeVar("Value")


def remembered(slot: str, key: Hashable, compute: Callable[[], Value]) -> Value:
    """This user's last result in a slot, for as long as the key stays the same."""
    memory = st.session_state.setdefault("memory", {})
    if slot not in memory or memory[slot][0] != key:
        memory[slot] = (key, compute())
    return memory[slot][1]


def gather_case(model: Model) -> Case | None:
    """The user's case; the example if they gave nothing and the model is the simulated one."""
    with st.sidebar:
        slide_path = region = gene_path = mpp = encoder = None
        if recipe := model.card.recipe:
            slide_path = upload("slide", "Slide", "An H&E slide (SVS, NDPI, TIFF, PNG, JPEG) or a bag (.h5, .pt).")
            slide_path = slide_path or _pick_slide()
        if model.card.layout.genes:
            gene_path = upload(
                "genes", "Gene profile", "A CSV or TSV table of z-scores, with genes as rows or columns."
            )
        if slide_path and recipe:
            with st.expander("Slide options", expanded=model.card.cohort.tumour_tiles_only):
                region = upload("region", "Tumour region", "An annotation exported from QuPath as GeoJSON.")
                mpp = st.number_input(
                    "Microns per pixel",
                    0.05,
                    10.0,
                    None,
                    0.05,
                    "%.3f",
                    f"mpp-{slide_path}",
                    placeholder="From the file",
                    persist_state="session",
                )
                if st.checkbox(
                    f"This bag was made with {recipe.encoder}", key=f"named-{slide_path}", persist_state="session"
                ):
                    encoder = recipe.encoder
    if not (slide_path or gene_path):
        return (
            remembered("example", model, lambda: _example(model)) if st.session_state["model"] == "simulated" else None
        )

    samples = (
        remembered("genes", (model, gene_path), lambda: read_genes(model.checkpoint, gene_path)) if gene_path else []
    )
    slide = _read_slide(model, slide_path, mpp, region, encoder) if slide_path else None
    genes = _choose_sample(samples, slide) if samples else None
    return remembered("case", (model, slide, genes), lambda: make_case(model.checkpoint, slide, genes))


def _pick_slide() -> Path | None:
    if not (folder := os.environ.get(SLIDES_VARIABLE)):
        return None
    names = sorted(path.name for path in Path(folder).glob("[!.]*"))
    name = st.selectbox("Or pick a slide", names, index=None, key="picked", persist_state="session")
    return Path(folder) / name if name in names else None


def _read_slide(model: Model, path: Path, mpp: float | None, region: Path | None, encoder: str | None) -> SlideInput:
    bar = st.empty()

    def report(task: str, done: int, total: int) -> None:
        bar.progress(done / total, f"{task}: {done} of {total}")

    def read() -> SlideInput:
        bar.progress(0.0, "Finding the tissue")
        return read_slides(model.checkpoint, [path], mpp, region, encoder, report)

    try:
        return remembered("slide", (model, path, mpp, region, encoder), read)
    finally:
        bar.empty()


def _choose_sample(samples: list[GeneInput], slide: SlideInput | None) -> GeneInput:
    if len(samples) == 1:
        return samples[0]
    by_name = {genes.sample: genes for genes in samples}
    suggested = pick_sample(samples, slide.names) if slide else samples[0]
    index = samples.index(suggested) if suggested else None
    name = st.sidebar.selectbox(
        "Gene sample", list(by_name), index=index, key=f"sample-{id(samples)}-{index}", persist_state="session"
    )
    if name is None:
        raise FlowSurvError(f"The gene file has {len(samples)} samples. Choose this slide's patient in the sidebar.")
    return by_name[name]


def _example(model: Model) -> Case:
    slide = read_slides(model.checkpoint, [EXAMPLE / "simulated.h5"])
    slide = replace(slide, bags=[replace(slide.bags[0], source=EXAMPLE / "simulated.tiff")])
    return make_case(model.checkpoint, slide, read_genes(model.checkpoint, EXAMPLE / "simulated.csv")[0])
