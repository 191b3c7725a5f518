"""The steps that turn a user's files into a kept cohort: the files, the columns, the slides, the check-up, the name."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from flowsurv.cohorts.cohort_bags import bag_files
from flowsurv.cohorts.patients import read_patients
from flowsurv.dashboard import cohort_draft, library, library_edits
from flowsurv.dashboard.cohort_columns import CONTROLS, choose_columns, choose_inputs
from flowsurv.dashboard.cohort_draft import CHECK, DRAFT, ENCODE
from flowsurv.dashboard.cohort_files import KINDS, UNUSED, kind_of
from flowsurv.dashboard.session import card_of, cohorts, kept, model_title, models, stamp, workspace
from flowsurv.dashboard.study_widgets import ask_name, computed, forget_job, show_job, show_question
from flowsurv.dashboard.weights import agreed_to_weights, ask_for_weights
from flowsurv.dashboard.widgets import plain, refusals, show_notes
from flowsurv.errors import FlowSurvError, counted
from flowsurv.genes.profiles import name_after, some
from flowsurv.runtime.jobs import Job
from flowsurv.slides.recipe import Recipe
from flowsurv.slides.slide import GIVEN_MPP
from flowsurv.slides.sources import bag_stems

_LISTED_APART = 4
"""More files of one kind than this share a row."""
_READY = ("both", "genes", "mutations", "copy_number", "bags")
"""The kinds of file that a model takes without encoding."""


def show_draft(paths: list[Path]) -> Path | None:
    """Returns the cohort's folder once it is saved."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("1. What each file holds", anchor=False)
        st.button("Start again", icon=":material/delete:", on_click=cohort_draft.discard, args=(workspace(),))
    files = _choose_kinds(paths)
    st.subheader("2. How to read them", anchor=False)
    question = st.container()  # It stands above the drop-downs, which may fill the screen.
    try:
        reading = _choose_reading(files)
    except FlowSurvError as error:
        with question:
            show_question(error, CONTROLS)
        return None
    with refusals(CONTROLS):
        if (slides := _encoded_slides(files)) is not None:
            if not (slides or any(files[kind] for kind in _READY)):
                raise FlowSurvError("None of the slides could be encoded, so there is no cohort to save.")
            st.subheader("3. Check the cohort and save it", anchor=False)
            return _check_and_save(files | {"bags": [*files["bags"], *slides]}, reading)
    return None


def _choose_kinds(paths: list[Path]) -> dict[str, list[Path]]:
    space, alike = workspace(), defaultdict(list)
    with st.spinner("Looking at the files"):
        for path in paths:
            alike[space.remembered(f"{DRAFT} kind of {path}", stamp(path), partial(kind_of, path))].append(path)
    chosen: dict[str, list[Path]] = {kind: [] for kind in KINDS}
    with st.container(key="draft-files"):
        for (kind, reason), same in sorted(alike.items(), key=lambda item: list(KINDS).index(item[0][0])):
            for group in [same] if len(same) > _LISTED_APART else [[path] for path in same]:
                chosen[_choose_kind(group, kind, reason)] += group
    return chosen


def _choose_kind(group: list[Path], usual: str, reason: str) -> str:
    names = [path.relative_to(workspace().uploads[DRAFT]).as_posix() for path in group]
    label = names[0] if len(group) == 1 else f"{len(group)} files: {some(names, 2)}"
    name = f"{DRAFT}.kind of {names[0] if len(group) == 1 else usual}"
    look: dict[str, Any] = {"format_func": KINDS.get, "label_visibility": "collapsed", "width": 240}
    with st.container(horizontal=True, vertical_alignment="center"):
        kind = kept(st.selectbox, label, name, usual, options=list(KINDS), **look)
        st.markdown(f":red[{plain(reason)}]" if reason and kind == UNUSED else plain(label))
    return kind


def _choose_reading(files: dict[str, list[Path]]) -> dict[str, Any]:
    """The clinical tables are read at once, so that no slide is encoded for a cohort that would be refused."""
    if tables := [*files["clinical"], *files["both"]]:
        reading = choose_columns(tables, DRAFT)
    else:
        st.info("There is no clinical table, so these patients can only be scored. Add one to give their outcomes.")
        reading = {"outcomes": False}
    with st.container(horizontal=True):
        inputs = choose_inputs(DRAFT, bool(files["genes"] or files["both"]), bool(files["bags"]))
    if tables:
        workspace().remembered(
            f"{DRAFT} table", (stamp(*tables), repr(reading)), lambda: read_patients(tables, **reading).notes
        )
    if not any(files[kind] for kind in (*_READY, "slides")):
        raise FlowSurvError(
            "A cohort also needs genes, slides or both. Add their files above. If the genes are in the clinical table, "
            f"choose “{KINDS['both']}” for it."
        )
    return reading | inputs


def _encoded_slides(files: dict[str, list[Path]]) -> list[Path] | None:
    """The bags of the slides that came without one. None until they are encoded."""
    space, bags = workspace(), {path.stem for path in files["bags"]}
    if not (slides := [path for path in files["slides"] if not bag_stems(path) & bags]):
        return []
    job = space.jobs.get(ENCODE)
    options: dict[str, Any] = {"disabled": bool(job and job.running), "on_change": partial(forget_job, ENCODE)}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        recipe = _choose_recipe(**options)
        bounds: dict[str, Any] = {
            "min_value": GIVEN_MPP[0],
            "max_value": GIVEN_MPP[1],
            "step": 0.05,
            "format": "%.3f",
            "value": None,
        }
        look: dict[str, Any] = {"placeholder": "As the files say", "width": 190}
        mpp = kept(st.number_input, "Microns per pixel", f"{DRAFT}.mpp", **bounds, **look, **options)
    if recipe is None:
        return None
    order = cohort_draft.encoding_order(space, recipe, mpp)
    if job and job.result and job.result[0] == (order, stamp(*slides)):
        show_notes(job.result[1], CONTROLS)
        return [path for path in bag_files(order.out) if path in set(map(order.target, slides))]
    if job and job.error and job.error.note.kind == "hipt-weights":
        ask_for_weights(partial(forget_job, ENCODE))
    elif not show_job(ENCODE, CONTROLS) and agreed_to_weights(recipe.encoder):
        st.caption("A whole slide takes minutes. The work goes on if you leave the page, and resumes after a cancel.")
        if st.button(f"Encode {counted(len(slides), 'slide')}", type="primary"):
            asked = (order, stamp(*slides))
            space.jobs[ENCODE] = Job(
                "Encoding", lambda job: (asked, cohort_draft.encode(slides, order, job.report)), "encoding"
            )
            st.rerun()
    return None


def _choose_recipe(**options: Any) -> Recipe | None:
    """A model can only score slides that were encoded as its own were."""
    recipes, found = {}, models()
    for name, folder in found.items():
        with suppress(FlowSurvError):
            if (recipe := card_of(folder).recipe) and recipe.complete:
                recipes[name] = recipe
    used = st.session_state["model"]
    usual = used if used in recipes and not card_of(found[used]).cohort.simulated else None
    look: dict[str, Any] = {
        "format_func": lambda name: f"{model_title(found[name])} ({recipes[name].encoder})",
        "width": 480,
    }
    look |= {"placeholder": "Choose the model", "help": "Every model with the same encoder can then score them."}
    name = kept(
        st.selectbox, "Encode the slides for", f"{DRAFT}.model", usual, options=recipes, index=None, **look, **options
    )
    return recipes.get(name)


def _check_and_save(files: dict[str, list[Path]], reading: dict[str, Any]) -> Path | None:
    space = workspace()
    key = (tuple((kind, stamp(*paths)) for kind, paths in files.items()), repr(reading))
    work = partial(cohort_draft.check, space.uploads[DRAFT], files, reading)
    if not (result := computed(CHECK, key, "Checking the cohort", work, CONTROLS)):
        return None
    folder, checked = result
    checked.show(CONTROLS)
    tables = [*files["clinical"], *files["both"]]
    wish = library.free_name(name_after(tables[0]).replace("_", " ") if tables else "My cohort", cohorts())
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = ask_name("Name of the cohort", f"{DRAFT}.name", wish)
        save = st.button("Save the cohort", type="primary", icon=":material/check:")
    st.caption(
        "The chosen columns are kept as patients.csv and the genes as genes.csv, with the slides and the bags. They "
        "stay on this server until you delete the cohort, and are listed for this browser only."
    )
    if not save:
        return None
    with st.spinner("Saving"):
        saved = library_edits.keep_cohort(folder, files["slides"], name, space.name)
    cohort_draft.discard(space)
    return saved
