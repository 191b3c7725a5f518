"""What every page shares: style, navigation, the choice of model, and refusals shown as one sentence."""

import streamlit as st

from flowsurv.checkpoint.card import INTENDED_USE
from flowsurv.dashboard.routes import STATIC
from flowsurv.dashboard.session import choose_model, drawing, model_folder, model_title, page_file
from flowsurv.dashboard.widgets import plain, refusals
from flowsurv.reporting.figures.html import TEMPLATES
from flowsurv.runtime.device import in_use

_PAGES = {
    "case": ("Case", "person"),
    "cohort": ("Cohort", "groups"),
    "missing": ("Missing modalities", "join_left"),
    "data": ("Your data", "upload"),
    "train": ("Train", "model_training"),
    "models": ("Models", "inventory_2"),
}
_TITLE_FITS = 33
"""Characters in the box that shows the model, which cannot wrap."""
_STYLE = "".join(
    path.read_text(encoding="utf-8") for path in (STATIC / "page.css", TEMPLATES / "parts.css", STATIC / "studies.css")
)


def show() -> None:
    st.set_page_config("FlowSurv", str(STATIC / "icon.svg"), layout="wide", initial_sidebar_state=280)
    st.logo(str(STATIC / "logo.svg"), size="large")
    st.html(f"<style>{_STYLE}</style>")
    pages = [
        st.Page(page_file(name), title=title, icon=f":material/{icon}:", default=name == "case")
        for name, (title, icon) in _PAGES.items()
    ]
    page = st.navigation(pages, position="top")
    st.sidebar.caption(INTENDED_USE, help=in_use())
    with drawing(), refusals():
        choose_model()
        if len(title := model_title(model_folder())) > _TITLE_FITS:
            st.sidebar.caption(plain(title))
        page.run()
