"""What every page needs of the present user: their workspace, their model, and widgets that keep their values."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from flowsurv.api import Model, load
from flowsurv.checkpoint.card import Card
from flowsurv.checkpoint.store import CARD, load_card
from flowsurv.cohorts.description import CohortDescription
from flowsurv.cohorts.folder import read_outcomes
from flowsurv.dashboard import library
from flowsurv.dashboard.guard import COOKIE
from flowsurv.dashboard.slots import Slots
from flowsurv.dashboard.workspace import Workspace
from flowsurv.dashboard.workspaces import WORKSPACES
from flowsurv.errors import FlowSurvError
from flowsurv.runtime.paths import CHECKPOINTS, ROOT


def workspace() -> Workspace:
    if not (owner := st.context.cookies.get(COOKIE)):
        raise FlowSurvError("FlowSurv keeps your files apart by a cookie. Allow cookies for this address and reload.")
    return WORKSPACES.of(owner)


def page_file(name: str) -> Path:
    return ROOT / "pages" / f"{name}.py"


@contextmanager
def drawing() -> Iterator[None]:
    """Around a whole page. After one that was interrupted, it is not known which widgets the browser still has."""
    state = st.session_state
    state["on screen"], state["drawn"] = state.pop("finished", set()), set()
    yield
    state["on screen"] = state["finished"] = state["drawn"]


def _show(key: str, value: object) -> None:
    """Send a widget its value, since a browser that has missed it shows a default in its place.

    That would undo what is being typed, so only a switch gets it every time.
    """
    state = st.session_state
    if isinstance(value, bool) or key not in state["on screen"] or key not in state or state[key] != value:
        state[key] = value
    state["drawn"].add(key)


def kept(
    widget: Callable[..., Any],
    label: str,
    name: str,
    default: object = None,
    within: Slots | None = None,
    **options: Any,
) -> Any:
    """A widget whose value survives a reload. It is kept in the workspace, or `within` the case that it belongs to."""
    choices, key = (within or workspace()).choices, name.replace(".", "-")
    value = choices.get(name, default)
    if "options" in options and value is not None and value not in options["options"]:
        value = default
    _show(key, value)
    after = options.pop("on_change", lambda: None)

    def store() -> None:
        choices[name] = st.session_state[key]
        after()

    return widget(label, key=key, on_change=store, **options)


def stamp(*paths: Path) -> Hashable:
    """Changes when any of these files or folders does."""
    return tuple((path, path.stat().st_mtime_ns) for path in paths if path.exists())


@st.cache_resource(show_spinner=False, max_entries=12)
def _load(folder: Path, written: int) -> Model:
    return load(folder)


@st.cache_resource(show_spinner=False, max_entries=200)
def _card(folder: Path, written: int) -> Card:
    return load_card(folder)


def models() -> dict[str, Path]:
    return library.models(workspace().name)


def card_of(folder: Path) -> Card:
    return _card(folder, (folder / CARD).stat().st_mtime_ns)


def model_title(folder: Path) -> str:
    """Every page lists every model, so one that cannot be read must still have a title."""
    if folder.parent != CHECKPOINTS:
        return folder.name
    try:
        return card_of(folder).cohort.title
    except FlowSurvError:
        return folder.name


def use_model(name: str) -> None:
    """For a callback, which runs before the model's widget is drawn."""
    st.session_state["model"] = name


def choose_model() -> None:
    """A new tab starts from `?model=`, or else from this browser's last choice."""
    found, space = models(), workspace()
    if st.session_state.get("model") not in found:
        wanted = (st.query_params.pop("model", None), space.model, "simulated", *found)
        use_model(next(name for name in wanted if name in found))
    _show("model", st.session_state["model"])
    space.model = st.sidebar.selectbox("Model", found, key="model", format_func=lambda name: model_title(found[name]))


def model_folder() -> Path:
    return models()[st.session_state["model"]]


def current_model() -> Model:
    folder = model_folder()
    return _load(folder, (folder / CARD).stat().st_mtime_ns)


def cohorts() -> dict[str, Path]:
    """This user's own, and those that everyone is offered."""
    return library.cohorts(workspace().name)


def cohort_stamp(folder: Path) -> Hashable:
    return stamp(*sorted(folder.iterdir()))


def patients_of(folder: Path, model: Model) -> tuple[CohortDescription, pd.DataFrame]:
    """A cohort's description and its patients by id, with the endpoint and the covariates that this model takes."""
    key = (stamp(*sorted(folder.glob("*.*"))), model)
    return workspace().remembered(f"patients {folder}", key, lambda: read_outcomes(folder, model.card.cohort)[:2])


def cohort_of(model: Model) -> str | None:
    """The cohort at hand that this model was trained on."""
    for name, folder in cohorts().items():
        with suppress(FlowSurvError):
            rows = patients_of(folder, model)[1]
            if "event" in rows and model.checkpoint.learned_from(rows):
                return name
    return None
