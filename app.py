"""Starts the dashboard: `streamlit run app.py`."""

import streamlit as st

from flowsurv.dashboard.shell import show

app = st.App(show)
