"""Where the shipped files, the download cache and the user's own models and cohorts are."""

import os
import re
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parents[1]

# A wheel carries app.py, pages/ and checkpoints/ inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent
CHECKPOINTS = ROOT / "checkpoints"
SLIDES_VARIABLE = "FLOWSURV_SLIDES"
COHORTS_VARIABLE = "FLOWSURV_COHORTS"
CLUTTER = (".DS_Store", "Thumbs.db", "desktop.ini")
EXAMPLE = _PACKAGE / "example"


def cache_folder() -> Path:
    """`FLOWSURV_CACHE`, or the platform's cache folder for this user."""
    return Path(os.environ.get("FLOWSURV_CACHE") or platformdirs.user_cache_dir("flowsurv")).expanduser()


def data_folder() -> Path:
    """`FLOWSURV_DATA`, or the platform's data folder for this user: what the dashboard trains and downloads."""
    return Path(os.environ.get("FLOWSURV_DATA") or platformdirs.user_data_dir("flowsurv")).expanduser()


def names_a_device(name: str) -> bool:
    """On Windows, a file or folder cannot have such a name."""
    return bool(re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", name))
