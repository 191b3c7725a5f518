"""Pieces that the pages about cohorts and models share."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, Self, TypeVar

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from flowsurv.cohorts.endpoints import Endpoint
from flowsurv.dashboard.session import kept, page_file, workspace
from flowsurv.dashboard.widgets import component, csv, download, show_chart, show_progress, show_refusal
from flowsurv.dashboard.wording import NO_CONTROLS
from flowsurv.errors import FlowSurvError, Wording
from flowsurv.reporting.figures.html import document
from flowsurv.reporting.figures.marks import titled
from flowsurv.runtime.jobs import Job
from flowsurv.runtime.progress import Progress

Result = TypeVar("Result")
TRAINING = "train"
"""The name of the Train page's job."""
_QUICK_SECONDS = 1.5
"""Work that ends within this shows no progress bar."""
_ROW_HEIGHT = 35
_SIGNS = str.maketrans({"<": "under", "≥": "from", "–": "-"})


@dataclass(frozen=True)
class Scope:
    """What the figures and tables on a page are about. Every download says so, in its name and in its content."""

    title: str
    simulated: bool
    outcome: Endpoint
    choices: tuple[tuple[str, str], ...] = ()

    def within(self, **choices: str) -> Self:
        """Narrowed to these inputs, this subgroup or the like."""
        return replace(self, choices=(*self.choices, *choices.items()))

    def file_name(self, name: str) -> str:
        words = ["simulated"] * self.simulated + [name, *(value for _, value in self.choices)]
        return "-".join(" ".join(words).translate(_SIGNS).replace(" + ", "+").lower().split())

    def fates(self, events: pd.Series) -> pd.Series:
        """What became of each patient, in words."""
        return events.astype(bool).map({True: self.outcome.happened.capitalize(), False: "Censored"})

    def offer_table(self, label: str, name: str, data: pd.DataFrame) -> None:
        added = {column: value for column, value in self.choices if column not in data}
        download(label, f"{self.file_name(name)}.csv", partial(csv, data.assign(**added)))

    def show_figure(self, figure: go.Figure, name: str, data: pd.DataFrame) -> None:
        """A chart, with itself as SVG and PNG and its data as CSV to download."""
        from flowsurv.reporting.figures.static import render

        show_chart(titled(figure, ". ".join([self.title, *(value for _, value in self.choices)])), name)
        with st.container(horizontal=True, horizontal_alignment="right", key=f"files-{name}"):
            for kind in ("svg", "png"):
                download(kind.upper(), f"{self.file_name(name)}.{kind}", partial(render, figure, kind))
            self.offer_table("CSV", name, data)


def go_to(page: str, model: str | None = None, **choices: object) -> NoReturn:
    """Open a page with this model and these choices. A `_` in a choice's name stands for a point."""
    space = workspace()
    space.choices.update({name.replace("_", "."): value for name, value in choices.items()})
    if model:  # The sidebar's box then starts again from the workspace's choice.
        space.model = model
        del st.session_state["model"]
    st.switch_page(page_file(page))


def forget_choices(*prefixes: str) -> None:
    choices = workspace().choices
    for name in [name for name in choices if name.startswith(prefixes)]:
        del choices[name]


def ask_name(label: str, name: str, usual: str) -> str:
    """`usual` is only suggested in the empty box, so it never takes the place of what the user types."""
    return kept(st.text_input, label, name, "", placeholder=usual, width=340).strip() or usual


def show_question(error: FlowSurvError, wording: Wording) -> None:
    """A refusal. Where it asks for a column, the answer on a page is always a drop-down."""
    if (note := error.note).kind == "which-column":
        error = FlowSurvError(note.text, option=note.option, remedy="Choose the right column under {option}.")
    show_refusal(error, wording)


def show_job(name: str, wording: Wording = NO_CONTROLS) -> bool:
    """The progress of the workspace's job of that name, or why it ended without a result. Returns whether it runs."""
    job = workspace().jobs.get(name)
    if job and job.running:
        show_progress(job)
        return True
    if job and job.cancelled:
        st.info("Cancelled. Nothing was saved.")
    elif job and job.error:
        show_question(job.error, wording)
    return False


def forget_job(name: str) -> None:
    """Drop what a finished job left to show, once the choices that it was about have changed."""
    jobs = workspace().jobs
    if name in jobs and not jobs[name].running:
        del jobs[name]


def offer_for_training(cohort: str | None, parent: str | None = None) -> None:
    """Set up the Train page from another. Nothing of an earlier training stays, and one that runs keeps the page."""
    space = workspace()
    forget_job(TRAINING)
    if TRAINING not in space.jobs:
        space.choices |= {"train.cohort": cohort, "train.parent": parent} | ({"train.preset": ""} if parent else {})


def computed(
    name: str, key: Hashable, task: str, work: Callable[[Progress], Result], wording: Wording = NO_CONTROLS
) -> Result | None:
    """The result of background work, which is done again when `key` changes. Until there is one, the page says why."""
    space = workspace()

    def start() -> Job[Result]:
        if old := space.jobs.get(name):
            old.cancel()
        space.jobs[name] = job = Job(task, lambda job: work(job.report), name)
        return job

    def forget() -> None:
        space.memory.pop(name, None)

    job = space.remembered(name, key, start)
    with st.spinner(task):
        job.wait(0 if job.total else _QUICK_SECONDS)
    if job.running:
        show_progress(job)
    elif job.cancelled:
        st.button("Cancelled. Start again", f"again-{name}", on_click=forget)
    elif job.error:
        show_question(job.error, wording)
    else:
        return job.result
    return None


def lazy_tabs(key: str, tabs: Mapping[str, Callable[[], None]]) -> None:
    """Only the open tab is computed."""
    for tab, draw in zip(st.tabs(list(tabs), key=f"tabs-{key}", on_change="rerun"), tabs.values(), strict=True):
        if tab.open:
            with tab:
                draw()


def clickable_table(template: str, **values: Any) -> tuple[str, str] | tuple[None, None]:
    """A table from a template. Returns the `data-row` and `data-action` that were just clicked, if any."""
    data = {"html": document(f"{template}.html", **values)}
    clicked = component("rows")(key=template, data=data, on_clicked_change=lambda: None).clicked
    return (clicked["row"], clicked["action"]) if clicked else (None, None)


def chosen_row(table: pd.DataFrame, height: int, **options: Any) -> int | None:
    """A table that the user can sort. Returns the position of the row that was clicked."""
    # A selection is a row number, so it must not outlive the list that it was made in.
    key = f"patients-{hash(tuple(table.iloc[:, 0]))}"
    options["height"] = height if _ROW_HEIGHT * (len(table) + 1) > height else "content"
    chosen = st.dataframe(table, hide_index=True, key=key, on_select="rerun", selection_mode="single-cell", **options)
    return chosen.selection.cells[0][0] if chosen.selection.cells else None
