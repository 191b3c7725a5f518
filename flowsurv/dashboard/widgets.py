"""Pieces that several pages are built from."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from flowsurv.dashboard.resources import Make
from flowsurv.dashboard.routes import STATIC
from flowsurv.dashboard.session import workspace
from flowsurv.dashboard.wording import NO_CONTROLS, without_upload_folder
from flowsurv.errors import FlowSurvError, Note, Wording
from flowsurv.files.tables import as_text
from flowsurv.reporting.figures.html import part
from flowsurv.runtime.jobs import Job

RNA_UNITS = ("z-scores", "counts", "tpm", "fpkm", "log2-counts", "log2-tpm", "log2-fpkm")


def plain(text: str) -> str:
    """A user's text, escaped so that Markdown shows it as it is."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def show_refusal(error: FlowSurvError, wording: Wording = NO_CONTROLS) -> None:
    st.error(plain(without_upload_folder(error.note.worded(wording))), icon=":material/error:")


@contextmanager
def refusals(wording: Wording = NO_CONTROLS) -> Iterator[None]:
    """Ends its block with the refusal's one message; the rest of the page goes on."""
    try:
        yield
    except FlowSurvError as error:
        show_refusal(error, wording)


def show_notes(notes: Iterable[Note], wording: Wording = NO_CONTROLS) -> None:
    show_part("remarks", list(notes), wording)


def show_part(name: str, *arguments: Any) -> None:
    if (body := part(name, *arguments)).strip():
        st.html(body)


@cache
def component(name: str) -> Callable[..., Any]:
    """`static/NAME.html`, run by the module `static/NAME.js`."""
    html = (STATIC / f"{name}.html").read_text(encoding="utf-8")
    js = f"export default async (it) =>\n(await import(`${{location.origin}}/api/static/{name}.js`)).default(it);"
    return st.components.v2.component(f"flowsurv_{name}", html=html, js=js, isolate_styles=False)


def upload_box(slot: str, label: str, hint: str, several: bool = False) -> None:
    """Its files go straight to that slot of the workspace, or of its case."""
    space = workspace()
    holder = space.holder(slot)
    names, batch = [path.name for path in holder.files(slot)], holder.uploads.get(slot)
    files = ", ".join(names) if len(names) <= 3 else f"{len(names)} files"
    # A failed upload's message is shown for as long as this stays the same.
    about = f"{space.case.identity} {space.model} {batch and batch.parent.name}"

    def remove() -> None:
        if holder.uploads.get(slot) == batch:  # Another tab may have put other files there.
            holder.empty(slot)

    component("upload")(
        key=f"upload-{slot}",
        data={"slot": slot, "label": label, "hint": hint, "several": several, "files": files, "about": about},
        on_arrived_change=lambda: None,
        on_removed_change=remove,
    )


@st.fragment(run_every=1)
def show_progress(job: Job, shown: object = None) -> None:
    """A live bar with a Cancel button. The page reruns when the job ends, or has a newer partial result."""
    if not job.running or job.partial is not shown:
        st.rerun()
    words = f"{job.task}: {job.done:,} of {job.total:,}" if job.total else job.task
    if left := job.seconds_left:
        words += f", about {left / 60:.0f} min left" if left > 90 else f", about {max(1, left):.0f} s left"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(min(1, job.done / (job.total or 1)), plain(words))
        # A callback, since the rerun above would drop a click that comes together with a newer partial result.
        st.button("Cancel", key=f"cancel-{id(job)}", icon=":material/close:", on_click=job.cancel)


def download(label: str, name: str, make: Make, type: str = "tertiary", holder: dict[str, Any] | None = None) -> None:
    """The file is made on the click, and only this browser gets it. `make` gives its content, or a file to stream.

    Its address answers for as long as `holder` keeps it, by default while this tab is open.
    """
    space, key, held = workspace(), f"download-{name}", st.session_state if holder is None else holder
    if (resource := held.get(f"file of {key}")) and resource.token in space.resources:
        resource.renew(make)
    else:
        name = re.sub(r"[^\w.+-]+", "_", name).lstrip(".")
        resource = held[f"file of {key}"] = space.publish(make, "application/octet-stream", name)
    data = {"label": label, "url": resource.url, "type": type}
    component("download")(key=re.sub("__+", "-", key), data=data, width="content")


def csv(table: pd.DataFrame) -> str:
    return table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell).to_csv(index=False)


def show_chart(figure: go.Figure, key: str, **options: Any) -> None:
    options = {"height": figure.layout.height} | options
    st.plotly_chart(figure, key=key, theme=None, config={"displayModeBar": False}, **options)
