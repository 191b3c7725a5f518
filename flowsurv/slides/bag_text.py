"""The attributes and names in an `.h5` bag, read by a helper process that is ended if it takes too long.

HDF5 keeps text in a heap that has no checksum. One changed bit there can send it into an endless loop while it holds
Python's global lock, which no thread can interrupt. Numbers do not pass through that heap, so the caller reads them.

The helper runs this file as a script, and so it imports nothing from FlowSurv. It serves one file after another.
"""

import atexit
import faulthandler
import json
import os
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

MAX_SECONDS = 3
"""Of the processor's time where the system counts that, so that a slow disk or a busy machine refuses no sound bag."""
MAX_NAMES = 1_000_000
_NODES = ("/", "features", "feats", "coords", "windows")
_idle: defaultdict[int, list[subprocess.Popen[str]]] = defaultdict(list)
"""Waiting helpers, by the process that started them. A forked process must not share its parent's."""


def read_text_parts(path: Path) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The attributes of the root (`/`) and of each array, and the tiles' names. A damaged file raises ValueError."""
    idle = _idle[os.getpid()]
    helper = _waiting(idle) or _start()
    answer = ""
    try:
        if helper.stdin and helper.stdout:
            print(json.dumps(str(path.absolute())), file=helper.stdin, flush=True)
            answer = helper.stdout.readline()
    finally:
        idle.append(helper) if answer else _stop(helper)
    if not answer or (parts := json.loads(answer)) is None:
        raise ValueError("the file's text cannot be read")
    return parts["attributes"], parts["names"]


def own_dataset(file: h5py.File, name: str) -> h5py.Dataset:
    if not isinstance(file.get(name, getlink=True), h5py.HardLink) or file[name].external or file[name].is_virtual:
        raise ValueError("the data are in other files")
    return file[name]


def _waiting(idle: list[subprocess.Popen[str]]) -> subprocess.Popen[str] | None:
    with suppress(IndexError):
        while (helper := idle.pop()).poll() is not None:
            _stop(helper)
        return helper
    return None


def _start() -> subprocess.Popen[str]:
    """Not by `multiprocessing`, which would run the user's script again, and import torch with it."""
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    pipe, line = subprocess.PIPE, [sys.executable, "-P", __file__]
    return subprocess.Popen(line, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, encoding="utf-8", env=settings)


def _stop(helper: subprocess.Popen[str]) -> None:
    with suppress(OSError), helper:
        helper.kill()


@atexit.register
def _stop_idle() -> None:
    for helper in _idle.pop(os.getpid(), []):
        _stop(helper)


def _read(path: str) -> dict[str, Any]:
    with h5py.File(path, "r") as file:
        nodes = {name: file if name == "/" else own_dataset(file, name) for name in _NODES if name in file}
        for name in nodes.keys() - {"/"}:
            nodes[name].id.get_storage_size()  # Walks the index of its chunks, which may be damaged as well.
        attributes = {
            name: {key: np.asarray(value).tolist() for key, value in node.attrs.items()} for name, node in nodes.items()
        }
        if "tile_names" not in file:
            return {"attributes": attributes, "names": []}
        if (names := own_dataset(file, "tile_names")).size > MAX_NAMES or names.dtype.itemsize > 1024:
            raise ValueError("too many names")
        return {"attributes": attributes, "names": names.asstr()[()].tolist()}


def _end_after(seconds: float) -> None:
    """End this process unless it is called with 0 in time. Neither way needs Python's global lock."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(3 * seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _serve() -> None:
    for line in sys.stdin:
        _end_after(MAX_SECONDS)
        answer = "null"
        with suppress(Exception):
            answer = json.dumps(_read(json.loads(line)), default=_as_text)
        _end_after(0)
        print(answer, flush=True)


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


if __name__ == "__main__":
    _serve()
