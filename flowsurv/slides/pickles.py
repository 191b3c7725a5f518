"""Read a file from `torch.save`, allowing tensors, numeric NumPy arrays and plain data, and nothing that runs."""

import argparse
import pickle
import struct
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

UNREADABLE = (OSError, RuntimeError, EOFError, ValueError, TypeError, LookupError, pickle.UnpicklingError, struct.error)
_BUILDERS: list[Any] = [np.zeros(1).__reduce__()[0], np.float64().__reduce__()[0]]
_ALLOWED: list[Any] = [
    argparse.Namespace,
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
    *_BUILDERS,
    *((builder, f"numpy.core.multiarray.{builder.__name__}") for builder in _BUILDERS),  # As NumPy 1 named them.
]
_lock = threading.Lock()
"""torch keeps one allow-list for the whole process."""


def load_saved(path: Path) -> Any:
    with _lock, torch.serialization.safe_globals(_ALLOWED), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected pickle protocol")
        return torch.load(path, map_location="cpu", weights_only=True)
