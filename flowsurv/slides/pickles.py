"""Read a file from `torch.save`, allowing tensors, numeric NumPy arrays and plain data, and nothing that runs."""

import argparse
import math
import pickletools
import re
import threading
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from flowsurv.files.size_limits import check_expansion, check_zip, starts_as_zip

MAX_BYTES = 8_000_000_000
_STEPS = {"REDUCE": "call", "NEWOBJ": "call", "BUILD": "set", "EMPTY_TUPLE": "none", "BINGET": "again"}
_STEPS["LONG_BINGET"] = "again"
_ONE_ARRAY = re.compile(
    r"(_rebuild_parameter )?_rebuild_tensor_v2 \w+Storage OrderedDict none call call(?(1) again none call call)"
    r"|_reconstruct ndarray encode call call dtype call set again again call set"
)
"""The steps in which `torch.save` writes a tensor, or a NumPy array."""
_MAX_OPERATIONS = 200
_OLD_PARTS = 5
"""Before PyTorch 1.6, a file was this many pickles in a row."""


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


def load_saved(path: Path, mapped: bool = False) -> Any:
    """NumPy values inside other objects, such as a checkpoint's learning rates, are left as placeholders.

    With `mapped`, a tensor is read from the file only when it is used, so copy those that you keep.
    """
    with _lock, torch.serialization.safe_globals(_ALLOWED), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected pickle protocol")
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped and starts_as_zip(path))
    return saved.array() if isinstance(saved, _Recorded) else saved


def load_array(path: Path) -> np.ndarray:
    """The one tensor or array in a file from anywhere, as float32.

    Among the calls that torch allows are some, such as `bytearray(n)`, with which a few bytes can ask for any amount
    of memory. So the file's steps are read first, and must be just those that build one array.
    """
    if starts_as_zip(path):
        with zipfile.ZipFile(path) as archive:
            check_zip(path, archive, MAX_BYTES)
            (entry,) = (entry for entry in archive.infolist() if entry.filename.lower().endswith("data.pkl"))
            with archive.open(entry) as file:
                steps = [*_steps(file)]
    else:
        with path.open("rb") as file:
            steps = [step for _ in range(_OLD_PARTS) for step in _steps(file)]
    if not _ONE_ARRAY.fullmatch(" ".join(steps)):
        raise TypeError("not an array of features")
    saved = load_saved(path)
    check_expansion(path, 4 * math.prod(saved.shape), MAX_BYTES)  # One stored value can stand for any number.
    return torch.as_tensor(saved).detach().float().numpy()


def _steps(file: IO[bytes]) -> Iterator[str]:
    """What one pickle names, calls and uses again. Nothing is built."""
    operations = pickletools.genops(file)
    for operation, argument, _ in islice(operations, _MAX_OPERATIONS):
        if operation.name == "GLOBAL":
            yield str(argument).rpartition(" ")[2]
        elif operation.name in _STEPS:
            yield _STEPS[operation.name]
    if next(operations, None):
        raise ValueError("too many steps for one array")
