"""Work on a large table a block at a time, so that its intermediate results never take the table's size."""

from collections.abc import Callable, Sequence

import numpy as np

_VALUES_A_BLOCK = 1_000_000


def blocks(count: int, size: int) -> list[slice]:
    """Slices that divide `count` rows, or columns, of `size` values each. There is always one."""
    step = max(1, _VALUES_A_BLOCK // max(1, size))
    return [slice(start, start + step) for start in range(0, max(1, count), step)]


def by_rows(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """`function(values)`, if it keeps the shape and treats each row alone. It computes in float64; float32 is kept."""
    result = np.empty_like(values, np.result_type(values, np.float32))
    for rows in blocks(*values.shape):
        result[rows] = function(values[rows].astype(float))
    return result


def by_columns(summarise: Callable[[np.ndarray], Sequence[np.ndarray]], values: np.ndarray) -> np.ndarray:
    """[figures, columns], from a function that gives several figures for each column alone. It is given float64."""
    return np.hstack([np.stack(summarise(values[:, part].astype(float))) for part in blocks(*values.shape[::-1])])
