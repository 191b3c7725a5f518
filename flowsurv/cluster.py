"""Run one function over many items: here, in local worker processes, or on a Dask cluster."""

import logging
import os
import socket
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import torch

from flowsurv.errors import FlowSurvError
from flowsurv.runtime.device import in_use, log, use_device, wanted_device
from flowsurv.runtime.memory import enough_memory

Item = TypeVar("Item")
Result = TypeVar("Result")
Place = tuple[str, frozenset[int]]
"""A machine, and the cores of it to which a process is bound."""
_LOOPBACK = "127.0.0.1"


def run_all(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None, scheduler: str | None = None
) -> Iterator[tuple[Item, Result | Exception]]:
    """Yield (item, its result or the exception that it raised) as each one finishes.

    With neither `workers` nor a `scheduler` address, the items run in this process, in order. Otherwise the function
    and items must be picklable, and the function safe to repeat: when a worker dies, its item goes to another.
    """
    if workers is not None and (scheduler or workers < 1):
        raise FlowSurvError("Give either a number of workers, at least 1, or a scheduler's address.")
    waiting = deque(items)
    if not (workers or scheduler) or not waiting:
        yield from ((item, _attempt(function, item)) for item in waiting)
        return
    with _connect(workers and min(workers, len(waiting)), scheduler) as client:
        try:
            yield from _distribute(client, function, waiting)
        except (OSError, CancelledError) as error:
            raise _lost() from error


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | Exception:
    try:
        with enough_memory():
            return function(item)
    except Exception as error:  # noqa: BLE001 - handed to the caller, so that one item cannot stop the others
        return error


def _place() -> Place:
    return socket.gethostname(), frozenset(getattr(os, "sched_getaffinity", lambda _: ())(0))


def _sharing(client: Any, threads: dict[str, int]) -> Counter[Place]:
    """How many items can run at once on each set of cores."""
    places = client.run(_place, on_error="ignore")
    return Counter(place for worker, place in places.items() for _ in range(threads.get(worker, 1)))


def _on_worker(
    function: Callable[[Item], Result], item: Item, device: str, sharing: Counter[Place]
) -> tuple[str, Result | Exception]:
    """Dask sets the thread variables of its workers to 1, so a worker counts the cores that it may use instead."""
    from dask.system import cpu_count

    if sharers := sharing[_place()]:
        torch.set_num_threads(max(1, cpu_count() // sharers))
    if device != "auto":
        use_device(device)
    return f"A worker on {socket.gethostname()}: {in_use()}", _attempt(function, item)


def _distribute(
    client: Any, function: Callable[[Item], Result], waiting: deque[Item]
) -> Iterator[tuple[Item, Result | Exception]]:
    """Submit no more items than can run. Dask blames a worker's death on all that was queued there."""
    from distributed import KilledWorker, wait

    running: dict[Any, Item] = {}
    idle, known, sharing = False, dict[str, int](), Counter[Place]()
    while waiting or running:
        if client.status != "running":
            raise _lost()
        workers = client.nthreads()
        if workers != known and client.cluster is None:
            known, sharing = workers, _sharing(client, workers)
        threads = sum(workers.values())
        if not threads and not idle and client.cluster is None:
            logging.getLogger(__name__).warning("The scheduler has no workers. Waiting for one to join.")
        idle = not threads
        while waiting and len(running) < max(threads, 1):
            item = waiting.popleft()  # Bound to the function, or Dask would read a tuple in it as a task.
            running[client.submit(partial(_on_worker, function, item, wanted_device(), sharing), pure=False)] = item
        try:
            wait(list(running), timeout=2, return_when="FIRST_COMPLETED")
        except TimeoutError:
            continue
        for future in [future for future in running if future.done()]:
            if future.cancelled():
                raise _lost()
            if (result := future.exception()) is None:
                device, result = future.result()
                log.info(device)
            elif isinstance(result, KilledWorker):
                result = FlowSurvError("Every worker that tried this died: it crashes them, or needs more memory.")
            yield running.pop(future), result


def _lost() -> FlowSurvError:
    return FlowSurvError("The connection to the Dask scheduler was lost. Start it, and run the command again.")


@contextmanager
def _connect(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    import dask
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # Dask logs tracebacks for what is reported here.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}))
        address = stack.enter_context(_local_cluster(workers)) if workers else scheduler
        try:
            client = stack.enter_context(Client(address, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise FlowSurvError(
                f"No Dask scheduler answers at {scheduler}. Give the address that `dask scheduler` printed."
            ) from error
        stack.enter_context(client.as_current())
        yield client


@contextmanager
def _local_cluster(count: int) -> Iterator[Any]:
    """Workers share out the GPUs and cores. Throwaway certificates keep the machine's other users from joining."""
    import dask
    from distributed import Nanny, Scheduler, Security, SpecCluster

    security = Security.temporary()
    shared = {"host": _LOOPBACK, "protocol": "tls", "security": security, "dashboard_address": f"{_LOOPBACK}:0"}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else list(map(str, range(torch.cuda.device_count())))
    threads = str(max(1, torch.get_num_threads() // count))

    def worker(number: int) -> dict[str, Any]:
        env = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        env |= {"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus and ":" not in wanted_device() else {}
        options = {"nthreads": 1, "memory_limit": 0, "env": env, "silence_logs": logging.CRITICAL}
        return {"cls": Nanny, "options": shared | options}

    settings: dict[str, Any] = {
        "distributed.nanny.pre-spawn-environ": {},
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    with (
        dask.config.set(settings),
        SpecCluster(
            {number: worker(number) for number in range(count)},
            {"cls": Scheduler, "options": shared | {"port": 0, "dashboard": False}},
            security=security,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
