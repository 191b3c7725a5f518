"""Starts the dashboard: `streamlit run app.py`."""

import streamlit as st

from flowsurv.dashboard.guard import MIDDLEWARE
from flowsurv.dashboard.routes import HANDLERS, ROUTES
from flowsurv.dashboard.server import lifespan, show, show_fault

app = st.App(
    show,
    routes=ROUTES,
    middleware=MIDDLEWARE,
    exception_handlers=HANDLERS,
    lifespan=lifespan,
    on_script_error=show_fault,
)
