"""What every page shares: navigation, the choice of model, and refusals shown as one sentence."""

import streamlit as st

from flowsurv.card import INTENDED_USE
from flowsurv.dashboard.models import choose_model
from flowsurv.dashboard.text import plain
from flowsurv.errors import FlowSurvError
from flowsurv.paths import ROOT


def show() -> None:
    st.set_page_config(page_title="FlowSurv", page_icon="🔬", layout="wide")
    st.html("<style>.stMainBlockContainer {padding: 4rem 2rem 2rem}</style>")
    pages = [
        st.Page(ROOT / "pages" / "case.py", title="Case", icon=":material/person:", default=True),
        st.Page(ROOT / "pages" / "cohort.py", title="Cohort", icon=":material/groups:"),
    ]
    page = st.navigation(pages, position="top")
    st.sidebar.title("FlowSurv")
    st.sidebar.caption(INTENDED_USE)
    try:
        choose_model()
        page.run()
    except FlowSurvError as error:
        st.error(plain(str(error)), icon=":material/error:")
