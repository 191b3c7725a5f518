"""Run a network over many images, in the way that suits the device."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor

from flowsurv.runtime.memory import enough_memory, gpu_is_full

CPU_BATCH = 4
"""The activations of a few tiles stay in a core's cache. Larger batches are slower."""
GPU_BATCH = 128
APPLE_BATCH = 16
"""Apple's GPU shares the computer's memory, and swaps long before it reports that it is full."""
_starting, _gpu = threading.Lock(), threading.Lock()


class Batched:
    """`function` over the rows of an array, `size` at a time. Any number of threads may call it."""

    def __init__(self, function: Callable[[Tensor], Tensor], device: torch.device, cpu_size: int = CPU_BATCH) -> None:
        self._function, self._device = torch.inference_mode()(function), device
        self.size = {"cpu": cpu_size, "mps": APPLE_BATCH}.get(device.type, GPU_BATCH)

    @enough_memory()
    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self._device.type != "cpu":
            return self._shrinking(torch.from_numpy(rows)).numpy()
        with _starting:
            cores = _cores(os.getpid(), torch.get_num_threads())
        return torch.cat(list(cores.map(self._function, torch.from_numpy(rows).split(self.size)))).numpy()

    def _shrinking(self, rows: Tensor) -> Tensor:
        """One batch after another. When the GPU's memory runs out, this and all later batches are halved."""
        with _gpu:
            while True:
                try:
                    return torch.cat([self._function(part.to(self._device)) for part in rows.split(self.size)]).cpu()
                except RuntimeError as error:
                    if self.size == 1 or not gpu_is_full(error):
                        raise
                    self.size //= 2


@cache
def _cores(process: int, count: int) -> ThreadPoolExecutor:
    """A thread a core, each computing alone. Threads that share one batch would wait for each other at every layer.

    A forked process has none of its parent's threads, so it gets a pool of its own.
    """
    ready = threading.Barrier(count + 1)

    def compute_alone() -> None:
        torch.get_num_threads()  # A thread takes up the process's setting on first use, and then keeps its own.
        torch.set_num_threads(1)
        ready.wait()

    pool = ThreadPoolExecutor(count, "core")
    for _ in range(count):
        pool.submit(compute_alone)
    ready.wait()
    torch.set_num_threads(count)
    return pool
