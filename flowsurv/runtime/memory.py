"""Running out of memory, which is one refusal wherever it happens."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from flowsurv.errors import FlowSurvError, Option

OUT_OF_MEMORY = "out-of-memory"
# PyTorch raises a plain RuntimeError for most failed allocations, so only its words tell them from other faults.
_ON_GPU = ("out of memory", "_ALLOC_FAILED")
_ON_CPU = ("allocate memory", "not enough memory", "bad_alloc")


def gpu_is_full(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and any(words in str(error) for words in _ON_GPU)


def _computer_is_full(error: BaseException) -> bool:
    if isinstance(error, RuntimeError):
        return any(words in str(error) for words in _ON_CPU)
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)


@contextmanager
def enough_memory() -> Iterator[None]:
    """Refuse when memory runs out, even if code inside took that for something else, such as a damaged file."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not (gpu_is_full(cause) or _computer_is_full(cause)):
            cause = cause.__cause__
        if cause is None:
            raise
        if gpu_is_full(cause):
            raise FlowSurvError(
                "The GPU ran out of memory. Stop other programs that use it, or use a larger one.",
                kind=OUT_OF_MEMORY,
                option=Option("device"),
                remedy="To compute without it, choose cpu with {option}.",
            ) from cause
        raise FlowSurvError(
            "The computer ran out of memory. Close other programs, use fewer workers, or use a larger machine.",
            kind=OUT_OF_MEMORY,
        ) from cause
