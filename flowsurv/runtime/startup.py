"""Settings for a process that FlowSurv owns: the command's, or the dashboard's. They must come before torch loads."""

import atexit
import gc
import os


def prepare() -> None:
    # Idle OpenMP threads spin for milliseconds. When another program wants the cores, they spin on the core that their
    # partner needs, and a prediction takes a hundred times as long.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # Importing torch makes many objects that live for good. Collecting among them at exit would only delay it.
    atexit.register(gc.freeze)
