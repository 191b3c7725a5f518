"""Which device and number format to compute with."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

FLOAT32_VARIABLE = "FLOWSURV_FLOAT32"


def best_device() -> torch.device:
    """CUDA when there is one, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the processor computes it natively; emulated, it is slower than float32."""
    if os.environ.get(FLOAT32_VARIABLE) == "1":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        offered = torch.cpu.get_capabilities()
        native = bool(offered.get("avx512_bf16") or offered.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


@contextmanager
def one_thread() -> Iterator[None]:
    """For many tiny operations. More threads gain little on them, and on a busy machine wait for one another."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
