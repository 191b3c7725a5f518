"""Read a file from `torch.save`, allowing tensors, numeric NumPy arrays and plain data, and nothing that runs."""

import argparse
import threading
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from flowsurv.files.size_limits import check_zip, starts_as_zip

MAX_BYTES = 8_000_000_000


class _Recorded:
    """Takes the place of a NumPy object and notes how it would be built. NumPy trusts that state with its memory."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> np.ndarray:
        _, shape, dtype, fortran, content = self.state
        numbers = np.frombuffer(content, np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1]))
        return numbers.reshape(shape, order="F" if fortran else "C").astype(dtype.arguments[0])


_NUMPY = ["ndarray", "dtype", *(f"{c}.multiarray.{f}" for c in ("core", "_core") for f in ("_reconstruct", "scalar"))]
_ALLOWED: list[Any] = [argparse.Namespace, *((_Recorded, f"numpy.{name}") for name in _NUMPY)]
_lock = threading.Lock()
"""torch keeps one allow-list for the whole process."""


def load_saved(path: Path) -> Any:
    """NumPy values inside other objects, such as a checkpoint's learning rates, are left as placeholders."""
    if starts_as_zip(path):
        with zipfile.ZipFile(path) as archive:
            check_zip(path, archive, MAX_BYTES)
    with _lock, torch.serialization.safe_globals(_ALLOWED), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected pickle protocol")
        saved = torch.load(path, map_location="cpu", weights_only=True)
    return saved.array() if isinstance(saved, _Recorded) else saved
