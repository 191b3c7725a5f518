"""Where the shipped files and the download cache are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent

# A wheel carries app.py, pages/ and checkpoints/ inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent
CHECKPOINTS = ROOT / "checkpoints"
SLIDES_VARIABLE = "FLOWSURV_SLIDES"
EXAMPLE = _PACKAGE / "example"


def cache_folder() -> Path:
    """`FLOWSURV_CACHE`, or the platform's cache folder for this user."""
    return Path(os.environ.get("FLOWSURV_CACHE") or platformdirs.user_cache_dir("flowsurv"))
