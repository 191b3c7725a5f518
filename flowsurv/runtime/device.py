"""Which device and number format to compute with."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from flowsurv.errors import FlowSurvError, Option, counted

DEVICE_VARIABLE = "FLOWSURV_DEVICE"
FLOAT32_VARIABLE = "FLOWSURV_FLOAT32"
CPU = torch.device("cpu")
log = logging.getLogger(__name__)
"""Long work says here where it runs. The command prints that."""


def use_device(device: str) -> None:
    """Choose `cpu`, `cuda`, `cuda:N`, `mps` or `auto` for the models and encoders that are loaded from now on.

    The choice is kept in the environment, so that processes which are started from this one follow it.
    """
    os.environ[DEVICE_VARIABLE] = _checked(str(device))


def wanted_device() -> str:
    return _checked(os.environ.get(DEVICE_VARIABLE) or "auto")


def _checked(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", name.lower()):
        raise FlowSurvError(
            f"There is no device '{name}'. Choose auto, cpu, cuda, mps, or one card such as cuda:1.",
            option=Option("device"),
        )
    return name.lower()


def encoder_device() -> torch.device:
    """The device that the user chose. Otherwise it is a GPU that works, or else the CPU."""
    return _working(wanted_device())


def best_device() -> torch.device:
    """Where models train and predict. Apple's GPU is left to the encoders, because it has no double precision."""
    device = encoder_device()
    return CPU if device.type == "mps" else device


@cache
def _working(wanted: str) -> torch.device:
    """A card that is listed may still be full, be reserved, or be too old for this build of PyTorch."""
    name = wanted
    if wanted == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        if name != "cpu":
            _try_out(name)
    except (RuntimeError, AssertionError) as error:
        first_sentence = re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")
        fault = f"The device {name} cannot be used ({first_sentence})."
        if wanted != "auto":
            raise FlowSurvError(
                fault, kind="unusable-device", option=Option("device"), remedy="Choose another with {option}."
            ) from error
        log.warning("%s The CPU is used instead.", fault)
        return CPU
    return torch.device(name)


def _try_out(name: str) -> None:
    square = torch.ones(8, 8, device=name)
    (square @ square).sum().item()


def in_use() -> str:
    """A sentence that names the device."""
    device, threads = encoder_device(), torch.get_num_threads()
    if device.type == "cuda":
        return f"Computing on the GPU {torch.cuda.get_device_name(device)} ({device})."
    if device.type == "mps":
        return "Computing on Apple's GPU for slides, and on the CPU for everything else."
    return f"Computing on the CPU, with {counted(threads, 'core')}."


def free_gpu_memory(device: torch.device) -> int:
    """In bytes, with what PyTorch keeps for reuse. Only a CUDA card has memory of its own."""
    if device.type != "cuda":
        return 0
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def fast_dtype(device: torch.device, on_gpu: torch.dtype = torch.bfloat16) -> torch.dtype:
    """The number format for an encoder's products. Emulated bfloat16 is slow, so only the native kind is used."""
    if os.environ.get(FLOAT32_VARIABLE) == "1":
        return torch.float32
    if device.type == "cpu":
        offered = torch.cpu.get_capabilities()
        return torch.bfloat16 if offered.get("avx512_bf16") or offered.get("amx_bf16") else torch.float32
    native = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.float16 if on_gpu == torch.bfloat16 and not native else on_gpu


@contextmanager
def one_thread() -> Iterator[None]:
    """For many tiny operations. More threads gain little on them, and on a busy machine wait for one another."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
