"""Starts the dashboard: `streamlit run app.py`."""

import os
import sys
from pathlib import Path

import streamlit as st

from flowsurv.dashboard.guard import MIDDLEWARE
from flowsurv.dashboard.routes import HANDLERS, ROUTES
from flowsurv.dashboard.server import lifespan, show, show_fault

# Without its settings, Streamlit serves every interface and sends usage statistics.
if not st.get_option("server.address"):
    sys.exit("Streamlit has not read the .streamlit folder that belongs beside app.py. Start with `flowsurv app`.")

# Training runs in a process of its own, which must also find a checkout that is not installed.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))

app = st.App(
    show,
    routes=ROUTES,
    middleware=MIDDLEWARE,
    exception_handlers=HANDLERS,
    lifespan=lifespan,
    on_script_error=show_fault,
)
