"""The `flowsurv` command under the rules of Windows that Linux can mimic. It ends with an error if one was broken."""

import os
import sys
import warnings
from pathlib import Path

import psutil

from flowsurv.cli.main import main

POSIX_ONLY = {"os.fork", "os.link", "os.symlink", "os.chown", "os.killpg"}
broken = []


def watch(event, arguments):
    if event in POSIX_ONLY:
        broken.append(f"{event}{arguments}")
    if event in ("os.rename", "os.remove", "shutil.rmtree"):
        process = psutil.Process()
        paths = [Path(os.fsdecode(path)).resolve() for path in arguments[: 2 if event == "os.rename" else 1]]
        in_use = [Path(file.path) for file in (*process.open_files(), *process.memory_maps())]
        broken.extend(f"{event} while {file} is open" for file in in_use if any(map(file.is_relative_to, paths)))


if __name__ == "__main__":
    sys.addaudithook(watch)
    warnings.filterwarnings("error", category=EncodingWarning, module=r"flowsurv\.")
    os.linesep = "\r\n"
    try:
        main()
    finally:
        if broken:
            sys.exit("\n".join(broken))
